package worker

import (
	"context"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/apply"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// keptBytes bounds the rendered objects that a namespace's deliveries keep from one sync to the next.
const keptBytes = 32 << 20

// renderAndSync does not need the lock. Rendering, and all that the sync computes, ends with wanted.
// The requests do not, because it would then be unknown what the member has done.
func (w *worker) renderAndSync(
	wanted context.Context, cluster *member.Cluster, d *deliveryState, in apply.Input,
) apply.Output {
	namespace, renderer := in.Owner.Namespace, w.dispatcher.renderer
	var err error
	if d.kept != nil && d.kept.HoldsFor(cluster, in.Assignment, w.dispatcher.clock.Now()) {
		in.Rendering = *d.kept
	} else {
		var done func()
		in.Rendering, done, err = renderer.RenderKeeping(wanted, cluster, in.Assignment, in.Template, d.keeper)
		defer done()
		if err == nil {
			err = w.dispatcher.countChartObjects(d, namespace, in.GeneratedObjects())
		}
		if err != nil {
			w.dispatcher.keep(d, namespace, prepare.Rendering{})
			if in.Generated() {
				in.Rendering = prepare.Rendering{}
			}
			w.noteRenderFailure(d, in.Assignment, err)
			return apply.RenderFailed(cluster.Context(), cluster, in, &d.memory, err)
		}
		w.dispatcher.keep(d, namespace, in.Rendering)
		w.noteGenerated(d, in.Assignment, &in.Rendering)
	}
	in.Pace = w.dispatcher.paceOf(in.Objects)
	in.NewMeter = func() *budget.Meter { return renderer.NewMeter(wanted, namespace) }
	out := apply.Sync(cluster.Context(), cluster, in, &d.memory)
	if unused := in.UnusedImages(); len(unused) > 0 && out.Result != nil {
		result := *out.Result
		result.UnusedImages = unused
		out.Result = &result
	}
	return out
}

// renderChartsAgain ends the kept renderings that have charts, so that those can tell what they would now render.
func (w *worker) renderChartsAgain() {
	for _, d := range w.deliveries {
		if d.generated != nil {
			d.renderAgain = true
			w.enqueue(d, check)
		}
	}
}

// keep holds on to a delivery's rendering if its namespace has room, so that its next sync
// and members with the same content find the objects. Otherwise they are rendered again.
func (d *Dispatcher) keep(state *deliveryState, namespace string, r prepare.Rendering) {
	if r.Bytes == 0 && r.Record == nil && state.kept == nil {
		return
	}
	state.kept = nil
	worthKeeping := r.Bytes > 0 || r.Record != nil
	if worthKeeping && d.kept.Set(namespace, state, int64(r.Bytes)) {
		state.kept = new(r)
	} else {
		d.kept.Set(namespace, state, 0)
	}
}

// countChartObjects takes room for what the server keeps of the objects that a delivery's charts render.
func (d *Dispatcher) countChartObjects(state *deliveryState, namespace string, objects int) error {
	if objects == 0 && !state.counted {
		return nil
	}
	if !d.chartObjects.Set(namespace, state, int64(objects)) {
		text := fmt.Sprintf(
			"with this member's %d, the charts of namespace %s would have more than %d objects in all members; "+
				"place the Bundle on fewer members, or have --namespace-delivered-objects raised",
			objects, namespace, d.options.DeliveredObjects)
		return &release.Refusal{State: v1alpha1.StatePending, Reason: v1alpha1.ReasonLimitExceeded, Message: text}
	}
	state.counted = objects > 0
	return nil
}
