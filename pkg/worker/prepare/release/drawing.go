package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/draws"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// rendering is one call of Render. A chart may have to be rendered several times before each call has the right draw.
type rendering struct {
	*Renderer
	in      *template.ChartInput
	was     record.Chart
	release *Release
	// request and output are those of the latest render.
	request *chart.Request
	output  *chart.Output
	// layout is nil unless it has been needed, and could be found.
	layout *chart.Layout
}

func (r *rendering) render(ctx context.Context) (err error) {
	r.output, err = r.renderDiscreetly(ctx, r.in, r.request, r.release)
	return err
}

// renderWith renders again with other draws.
func (r *rendering) renderWith(ctx context.Context, bySite map[string]chart.Draw, byKey chart.Draws) error {
	r.request.Assigned = bySite
	r.request.Draws = byKey
	return r.render(ctx)
}

// beginsEvent reports whether this render is the first of an install, an upgrade or a rollback.
func (r *rendering) beginsEvent() bool { return r.release.State.Begun != r.was.Begun }

// isReseeded reports whether the chart is to give up the values that it has in the member.
func (r *rendering) isReseeded() bool {
	return r.release.State.Reseed != r.was.Reseed && r.was.Namespace != ""
}

// settleDraws follows a render whose calls took their draws by key. It renders again if some belong to other places,
// and gives the release's state its draws.
func (r *rendering) settleDraws(ctx context.Context) error {
	state := &r.release.State
	had := r.was.Draws
	if r.isReseeded() {
		had = draws.Reseeded(had)
		if err := r.forgetOwnSecrets(ctx); err != nil {
			return err
		}
	}
	changed := state.Input != r.was.Input || r.beginsEvent() || r.output.Drew()
	hasNone := len(r.output.Calls)+len(r.was.Draws) == 0
	if hasNone || r.was.Located && !changed {
		return nil
	}
	if err := r.findLayout(ctx); err != nil {
		return err
	}
	if changed && !r.isReseeded() && len(r.output.Calls) > 0 {
		if err := r.matchDraws(ctx); err != nil {
			return err
		}
	}
	isSecret := func(label string) bool { return quotes(label, r.output.Documents) }
	*state = state.Drew(draws.WithHomes(had, r.asRendered(), isSecret), keysOf(r.output.Calls))
	if !r.was.Located {
		r.deferCertificates()
	}
	state.Located = true
	return nil
}

func keysOf(calls []chart.Call) []string {
	keys := make([]string, len(calls))
	for i, call := range calls {
		keys[i] = call.Key
	}
	slices.Sort(keys)
	return keys
}

// forgetOwnSecrets has the chart find none of the Secrets that it renders itself. Otherwise a chart that looks up
// its password would keep that through a reseed.
func (r *rendering) forgetOwnSecrets(ctx context.Context) error {
	own := map[manifest.ID]bool{}
	for at := range secretValues(r.output.Documents, r.in.Namespace) {
		own[at.secret] = !r.in.Omitted.Has(at.secret)
	}
	answers := maps.Clone(r.release.State.Answers)
	for _, q := range r.output.Questions {
		if own[manifest.ID{Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}] {
			answers[q.Key()] = nothing
		}
	}
	if maps.EqualFunc(answers, r.release.State.Answers, sameJSON) {
		return nil
	}
	r.release.State.Answers = answers
	return r.render(ctx)
}

func (r *rendering) findLayout(ctx context.Context) error {
	if len(r.output.Calls) == 0 {
		return nil
	}
	// Nothing that the member has drawn is in this request, so members share its output.
	request := *r.request
	request.FindLayout = true
	request.SkipSchemaValidation = true
	request.Draws = nil
	request.Originals = nil
	request.Reseed = ""
	found, err := r.Runner.Render(ctx, r.Turn, r.in.Archive, &request)
	if err != nil {
		return err
	}
	r.layout = found.Layout
	return nil
}

func (r *rendering) asRendered() draws.Render {
	secrets := map[string]string{}
	for at, value := range secretValues(r.output.Documents, r.in.Namespace) {
		secrets[at.place(r.in.Namespace)] = value
	}
	return draws.Render{Calls: r.output.Calls, Layout: r.layout, Secrets: secrets}
}

// matchDraws gives each call the value of its place.
func (r *rendering) matchDraws(ctx context.Context) error {
	live, err := r.readSecrets(ctx, r.in, r.output.Documents)
	if err != nil {
		return err
	}
	byPlace := map[string]draws.Live{}
	for at, value := range live {
		byPlace[at.place(r.in.Namespace)] = value
	}
	assignment, doubt := draws.Match(draws.Change{
		Render: r.asRendered(), Had: r.was.Draws, Live: byPlace, Upgrade: r.beginsEvent(),
		Keep: r.KeepDraws, New: r.NewDraws,
	})
	if doubt != nil {
		return r.refusalOf(doubt)
	}
	if !assignment.Fits(r.output.Calls) {
		if err := r.renderWith(ctx, assignment.BySite, assignment.ByKey); err != nil {
			return err
		}
	}
	return (&guard{rendering: r, assigned: assignment.BySite, live: live}).check(ctx)
}

func (r *rendering) refusalOf(doubt *draws.Doubt) error {
	gained := doubt.Gained
	if quotes(gained, r.output.Documents) {
		gained = "another place"
	}
	text := fmt.Sprintf("%s would get a random value, and that of %s would be lost. ",
		gained, cmp.Or(doubt.Lost, "an earlier place"))
	if doubt.Unclear {
		return wouldReplace(text + "It cannot be told which value is to go where; " +
			"make one change at a time, or supply the values with valuesFrom")
	}
	return wouldReplace(text + fmt.Sprintf(
		"If it is only renamed, run `flotilla approve %s --draws keep`, and otherwise `--draws new`", r.Turn.Owner.Args()))
}

func wouldReplace(message string) error {
	return &Refusal{v1alpha1.StateFailed, v1alpha1.ReasonWouldReplaceSecret, message}
}
