package assignment

import (
	"context"
	"math"

	"github.com/flotilla-dev/flotilla/pkg/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// inUseBytes bounds the objects that have been rendered for a namespace and are on their way to members.
// Those of a member that does not answer stay for long, so there is no total that they could fill.
const inUseBytes = 64 << 20

// Renderer renders assignments within their namespace's share of CPU and memory.
type Renderer struct {
	turns, inUse *budget.Gate
}

// NewRenderer returns a renderer whose heavy work takes turns at a gate.
func NewRenderer(turns *budget.Gate) *Renderer {
	return &Renderer{turns: turns, inUse: budget.NewGate(inUseBytes, math.MaxInt64)}
}

// Rendered is what an assignment renders to.
type Rendered struct {
	Objects []*manifest.Object
	// Bytes is how much memory the objects take beyond those of the template.
	Bytes int
	// Done must be called once the objects are no longer in use.
	Done func()
}

// NewMeter returns a meter that takes turns with the namespace's renders.
func (r *Renderer) NewMeter(ctx context.Context, namespace string) *budget.Meter {
	return budget.NewMeter(ctx, r.turns, namespace)
}

// Render is Assignment.Render. It waits for room until ctx ends.
func (r *Renderer) Render(ctx context.Context, a *Assignment) (Rendered, error) {
	namespace := a.Owner.Namespace
	render := func() (rendered Rendered, err error) {
		meter := r.NewMeter(ctx, namespace)
		defer meter.Close()
		if rendered.Objects, err = a.Render(meter); err == nil && !a.Remove {
			rendered.Bytes = a.Template.VariantBytes(rendered.Objects)
		}
		return rendered, err
	}
	rendered, err := render()
	if rendered.Done = func() {}; err != nil || rendered.Bytes <= budget.Light {
		return rendered, err
	}
	if rendered.Done = r.inUse.TryEnter(namespace, int64(rendered.Bytes)); rendered.Done != nil {
		return rendered, nil
	}
	// The size is known only now. The objects are let go of during the wait, and rendered again after it.
	leave, err := r.inUse.Enter(ctx, namespace, int64(rendered.Bytes))
	if err != nil {
		return Rendered{}, err
	}
	if rendered, err = render(); err != nil {
		leave()
	}
	rendered.Done = leave
	return rendered, err
}
