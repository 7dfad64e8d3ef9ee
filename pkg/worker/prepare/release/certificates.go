package release

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/worker/draws"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// certificate is one that the chart drew, and that its objects have.
type certificate struct {
	draws.Term
	key    string
	draw   chart.Draw
	issuer chart.Certificate
}

// describe names a certificate by its place. Its subject may be made from a secret value.
func (c certificate) describe(release *Release) string {
	switch {
	case c.draw.Home.Label != "":
		return "the certificate in " + c.draw.Home.Label
	case release.SawSecrets:
		return "a certificate"
	}
	return fmt.Sprintf("the certificate for %q", c.Subject)
}

// certificates returns those that a call has, and those that the chart copies from a Secret that it looks up.
func (r *rendering) certificates() (all []certificate) {
	state := &r.release.State
	for _, key := range slices.Sorted(maps.Keys(state.Draws)) {
		c := certificate{key: key, draw: state.Draws[key]}
		var lasts bool
		c.Term, lasts = draws.TermOf(c.draw)
		if !lasts {
			continue
		}
		i := slices.IndexFunc(r.output.Calls, func(call chart.Call) bool { return call.Key == key })
		if i >= 0 {
			c.issuer = r.output.Calls[i].Issuer
		}
		if i >= 0 && !c.draw.Home.Nowhere || i < 0 && r.isLookedUp(c.draw) {
			all = append(all, c)
		}
	}
	return all
}

func (r *rendering) isLookedUp(draw chart.Draw) bool {
	for _, value := range r.ownAnswers() {
		if _, found := draws.Refresh(value, draw); found {
			return true
		}
	}
	return false
}

// refreshAnswers puts the renewed certificates in the Secrets that the chart has looked up, and reports whether
// that changes any. They may be older than the record, if a renewal has not reached the member yet.
func (r *rendering) refreshAnswers() (changed bool) {
	state := &r.release.State
	for _, c := range r.certificates() {
		for at, value := range r.ownAnswers() {
			refreshed, _ := draws.Refresh(value, c.draw)
			if refreshed == value {
				continue
			}
			question := questionFor(at.secret)
			// The map is shared with the record as it is stored.
			state.Answers = maps.Clone(state.Answers)
			answer := state.Answers[question]
			state.Answers[question] = bytes.ReplaceAll(answer, inSecretData(value), inSecretData(refreshed))
			changed = true
		}
	}
	return changed
}

// inSecretData returns a text as it stands in the JSON of a Secret.
func inSecretData(text string) []byte {
	return fmt.Appendf(nil, "%q", base64.StdEncoding.EncodeToString([]byte(text)))
}

// deferCertificates marks those that an earlier release has let become due. Renewing them at once would make
// the upgrade of the hub write to members.
func (r *rendering) deferCertificates() {
	for _, c := range r.certificates() {
		if !r.Now.Before(c.Due) {
			c.draw.Deferred = true
			r.release.State.Draws[c.key] = c.draw
		}
	}
}

// renewCertificates renews those that are due, renders again with them, and says when to look next.
func (r *rendering) renewCertificates(ctx context.Context) error {
	event := ""
	if r.beginsEvent() {
		event = string(r.release.State.Event)
	}
	due := map[string]chart.Certificate{}
	for _, c := range r.certificates() {
		if at, possible := draws.RenewalTime(c.draw, c.Term, event); possible && !r.Now.Before(at) {
			due[c.key] = c.issuer
		}
	}
	if len(due) > 0 {
		if err := r.renew(ctx, due); err != nil {
			return err
		}
	}
	if r.refreshAnswers() || len(r.release.Renewed) > 0 {
		r.request.Originals = r.release.State.Draws.Originals()
		if err := r.renderWith(ctx, nil, r.release.State.Draws); err != nil {
			return err
		}
	}
	for _, c := range r.certificates() {
		next := c.Due
		if !r.Now.Before(c.Due) {
			next = r.remarkOnCertificate(c)
		}
		if next.After(r.Now) && (r.release.RenewAt.IsZero() || next.Before(r.release.RenewAt)) {
			r.release.RenewAt = next
		}
	}
	return nil
}

func (r *rendering) renew(ctx context.Context, issuers map[string]chart.Certificate) error {
	state := &r.release.State
	request := &chart.Request{Draws: state.Draws, Renewal: &chart.Renewal{Issuers: issuers, Now: r.Now}}
	output, err := r.Runner.Render(ctx, r.Turn, r.in.Archive, request)
	if err != nil || len(output.Renewed) == 0 {
		return err
	}
	all := r.certificates()
	// The map is shared with the record as it is stored.
	state.Draws = maps.Clone(state.Draws)
	for _, c := range all {
		renewed := output.Renewed[c.key]
		if renewed == "" {
			continue
		}
		c.draw.Renewed = renewed
		c.draw.Deferred = false
		state.Draws[c.key] = c.draw
		term, _ := draws.TermOf(c.draw)
		r.release.Renewed = append(r.release.Renewed,
			c.describe(r.release)+" is renewed until "+term.End.UTC().Format(time.RFC3339))
	}
	return nil
}

// remarkOnCertificate has status tell of one that is due. It returns when that will be renewed, if it will be.
func (r *rendering) remarkOnCertificate(c certificate) time.Time {
	at, possible := draws.RenewalTime(c.draw, c.Term, "")
	advice := "It cannot be renewed with the same issuer; change the chart's reseed"
	switch {
	case c.draw.Home.Hook != "":
		advice = "It is in a hook, so it is renewed only by an upgrade that runs that hook"
	case possible && at.After(r.Now):
		advice = "It is renewed at the chart's next upgrade, or else on " + at.UTC().Format(time.DateOnly)
	}
	r.release.Remark = Remark{v1alpha1.ReasonCertificateDue, fmt.Sprintf("chart %s: %s is valid until %s. %s",
		r.release.Name, c.describe(r.release), c.End.UTC().Format(time.RFC3339), advice)}
	return at
}
