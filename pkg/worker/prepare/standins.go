package prepare

import (
	"context"
	"errors"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// WithStandInsOnly returns a renderer for charts that nobody has reviewed. They are given nothing secret,
// so what they render can be shown, and must never be applied.
func (r *Renderer) WithStandInsOnly() *Renderer {
	limited := *r
	limited.standInsOnly = true
	return &limited
}

// generateWithStandIns is generate for such a renderer.
func (r *Renderer) generateWithStandIns(ctx context.Context, cluster *member.Cluster, rendering *Rendering) error {
	a := rendering.of
	tasks, err := r.tasksOf(ctx, rendering)
	if err != nil {
		return err
	}
	stored := rendering.Record.Get()
	releases := &release.Renderer{
		Runner: r.runner, Turn: sandbox.Turn{Owner: a.Owner}, Cluster: cluster, User: a.User(),
		Revision: a.Revision, Recovered: stored.Recovered,
		Adopts: a.Adoption == v1alpha1.AdoptionAlways || a.Adoption == v1alpha1.AdoptionIfIdentical,
	}
	renderChart := func(ctx context.Context, in *template.ChartInput) (documents, shown []chart.Document, _ error) {
		rendered, err := releases.RenderWithStandIns(ctx, in, stored.Charts[in.Spec.Name])
		if _, refused := errors.AsType[*release.Refusal](err); refused {
			return nil, nil, release.About(in.Spec.Name, err)
		}
		if err != nil {
			return nil, nil, Interrupted{release.About(in.Spec.Name, err)}
		}
		rendering.Charts = append(rendering.Charts, Chart{Release: rendered})
		return rendered.Documents, rendered.Shown, nil
	}
	rendering.outputs, err = template.RunTasks(ctx, tasks, renderChart)
	return err
}
