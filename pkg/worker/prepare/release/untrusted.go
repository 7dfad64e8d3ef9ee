package release

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
)

// RenderWithStandIns is Render for a chart that must learn nothing secret, such as one of a pull request.
// Even a render that is never shown could tell of a secret, by failing or by the objects that it has.
func (r *Renderer) RenderWithStandIns(
	ctx context.Context, in *template.ChartInput, was record.Chart,
) (*Release, error) {
	release := &Release{Name: in.Spec.Name, Values: in.StandInValues}
	if err := r.advance(ctx, in, was, release); err != nil {
		return nil, err
	}
	state := &release.State
	request := &chart.Request{
		Name: in.Spec.Name, Namespace: in.Namespace, Revision: state.Number, Upgrade: state.Event != record.Install,
		Integers: in.Integers, Capabilities: state.Capabilities, Packed: len(in.Spec.Archive) > 0,
		SkipSchemaValidation: in.Spec.SkipSchemaValidation, SkipCRDs: in.Spec.SkipCRDs,
	}
	output, err := r.renderShown(ctx, in, request, r.standInsFor(state.Answers))
	if err != nil {
		return nil, err
	}
	if output.Failure != nil {
		return nil, failed("%s", output.Failure.Message)
	}
	release.Documents = output.Documents
	release.Shown = output.Documents
	return release, r.checkKinds(ctx, output.Documents)
}
