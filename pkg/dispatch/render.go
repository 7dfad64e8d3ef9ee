package dispatch

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/budget"
	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// keptBytes bounds the rendered objects that a namespace's deliveries keep from one sync to the next.
const keptBytes = 32 << 20

// renderAndSync does not need the lock. Rendering, and all that the sync computes, ends with wanted.
// The requests do not, because it would then be unknown what the member has done.
func (w *worker) renderAndSync(wanted context.Context, cluster *member.Cluster, d *deliveryState, in delivery.Input) delivery.Output {
	namespace := in.Owner.Namespace
	rendered, err := w.dispatcher.renderer.Render(wanted, in.Assignment)
	if err != nil {
		w.dispatcher.keep(d, namespace, assignment.Rendered{})
		return delivery.RenderFailed(in.Assignment, err)
	}
	defer rendered.Done()
	w.dispatcher.keep(d, namespace, rendered)
	in.Objects, in.Pace = rendered.Objects, w.dispatcher.paceOf(rendered.Objects)
	in.NewMeter = func() *budget.Meter { return w.dispatcher.renderer.NewMeter(wanted, namespace) }
	return delivery.Sync(cluster.Context(), cluster, in, &d.memory)
}

// keep holds on to a delivery's rendered objects if its namespace has room, so that its next sync
// and members with the same content find them. Otherwise they are rendered again.
func (d *Dispatcher) keep(state *deliveryState, namespace string, rendered assignment.Rendered) {
	if rendered.Bytes == 0 && state.objects == nil {
		return
	}
	if state.objects = nil; d.kept.Set(namespace, state, int64(rendered.Bytes)) && rendered.Bytes > 0 {
		state.objects = rendered.Objects
	} else {
		d.kept.Set(namespace, state, 0)
	}
}
