package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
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
	}
	if err := r.hideReseededSecrets(ctx); err != nil {
		return err
	}
	isSecret := func(label string) bool { return quotes(label, r.output.Documents) }
	copies := r.copies(isSecret)
	changed := state.Input != r.was.Input || r.beginsEvent() || r.output.Drew()
	hasNone := len(r.output.Calls)+len(r.was.Draws)+len(copies) == 0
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
	had = draws.WithCopies(had, copies)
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

func (r *rendering) findLayout(ctx context.Context) error {
	if len(r.output.Calls) == 0 {
		return nil
	}
	// The member's draws are left out, so that members share the output unless their lookups differ.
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
	for i, label := range doubt.Gained {
		if quotes(label, r.output.Documents) {
			doubt.Gained[i] = ""
		}
	}
	text := fmt.Sprintf("a random value would be drawn for %s, and lost for %s. ",
		describePlaces(doubt.Gained), describePlaces(doubt.Lost))
	if doubt.Unclear {
		return wouldReplace(text + "It cannot be told which value is to go where; " +
			"make one change at a time, or supply the values with valuesFrom")
	}
	return wouldReplace(text + fmt.Sprintf(
		"If that is only a rename, run `flotilla approve %s --draws keep`, and otherwise `--draws new`",
		r.Turn.Owner.Args()))
}

// describePlaces names the first few places, and counts the others. An empty label is that of a secret name.
func describePlaces(labels []string) string {
	const mostNamed = 3
	named := slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return label == "" })
	named = named[:min(len(named), mostNamed)]
	switch others := len(labels) - len(named); {
	case len(named) == 0 && others == 1:
		return "one place"
	case len(named) == 0:
		return fmt.Sprintf("%d places", others)
	case others > 0:
		named = append(named, fmt.Sprintf("%d more", others))
	}
	return strings.Join(named, " and ")
}

func wouldReplace(message string) error {
	return &Refusal{v1alpha1.StateFailed, v1alpha1.ReasonWouldReplaceSecret, message}
}
