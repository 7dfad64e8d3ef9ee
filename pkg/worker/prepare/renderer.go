// Package prepare works out what an assignment comes to in its member: the objects, the hooks
// of its charts, and the record that goes with them. Delivery and preview both start from that.
package prepare

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// inUseBytes bounds the objects that have been rendered for a namespace and are on their way to members.
// Those of a member that does not answer stay for long, so there is no total that they could fill.
const inUseBytes = 64 << 20

// Renderer renders assignments within their namespace's share of CPU and memory.
type Renderer struct {
	// Clock tells when certificates are due. It may be replaced before the first render.
	Clock clock.PassiveClock

	turns, inUse *budget.Gate
	runner       *sandbox.Runner
	standInsOnly bool
}

// NewRenderer returns a renderer whose heavy work takes turns at a gate.
func NewRenderer(turns *budget.Gate, charts *sandbox.Runner) *Renderer {
	inUse := budget.NewGate(inUseBytes, math.MaxInt64)
	return &Renderer{Clock: clock.RealClock{}, turns: turns, inUse: inUse, runner: charts}
}

// Rendering is what an assignment renders to.
type Rendering struct {
	// Objects are all that the member is to have, hooks aside.
	Objects []*manifest.Object
	Charts  []Chart
	// Configuration has, for each workload that restartOnChange rolls, the objects that make it roll.
	Configuration map[manifest.ID][]manifest.ID
	// RestartsForHeld are the workloads that restartOnChange may roll for something that the assignment holds.
	RestartsForHeld sets.Set[manifest.ID]
	// Record is nil if the Bundle has never needed one.
	Record *RecordFile
	// RenewAt, unless zero, is when the rendering ends, because a certificate of a chart is due.
	RenewAt time.Time
	// Bytes is how much memory all this takes beyond the assignment's template.
	Bytes int

	// The rest is set if Record is. of is the assignment, compiled its template, and bound that with the outputs.
	of              *assignment.Assignment
	compiled, bound *template.Template
	outputs         []template.Output
}

// Generated reports whether some of the objects come from generators, so that the controller cannot know them.
func (r *Rendering) Generated() bool { return len(r.outputs) > 0 }

// HoldsFor reports whether a rendering that has a record may be used again, which saves reading that.
func (r *Rendering) HoldsFor(cluster *member.Cluster, a *assignment.Assignment, now time.Time) bool {
	expired := !r.RenewAt.IsZero() && !now.Before(r.RenewAt)
	return r.of != nil && !expired && r.Record.usableWith(cluster) && r.of.RendersLike(a)
}

// earliestRenewal returns the first time after now at which one of the charts must be rendered again, or zero.
func (r *Rendering) earliestRenewal(now time.Time) (earliest time.Time) {
	for _, c := range r.Charts {
		if c.RenewAt.After(now) && (earliest.IsZero() || c.RenewAt.Before(earliest)) {
			earliest = c.RenewAt
		}
	}
	return earliest
}

// ChartKinds returns the kinds of all objects and hooks, if some are generated.
func (r *Rendering) ChartKinds() []schema.GroupKind {
	if !r.Generated() {
		return nil
	}
	return r.bound.Kinds()
}

// GeneratedObjects returns how many objects the outputs count as, in the way of Template.Delivered.
func (r *Rendering) GeneratedObjects() int {
	if !r.Generated() {
		return 0
	}
	return r.bound.Delivered() - r.compiled.Delivered()
}

// UnusedImages returns the entries of spec.images that match nothing which the member's charts have rendered.
func (r *Rendering) UnusedImages() []string { return r.bound.UnusedImages() }

// Chart returns the chart of a name, or nil.
func (r *Rendering) Chart(name string) *Chart {
	if i := slices.IndexFunc(r.Charts, func(c Chart) bool { return c.Name == name }); i >= 0 {
		return &r.Charts[i]
	}
	return nil
}

// NewMeter returns a meter that takes turns with the namespace's renders.
func (r *Renderer) NewMeter(ctx context.Context, namespace string) *budget.Meter {
	return budget.NewMeter(ctx, r.turns, namespace)
}

// NeedsMember reports whether an assignment cannot be rendered from its template without a connection.
func NeedsMember(a *assignment.Assignment, compiled *template.Template) bool {
	if a.Remove {
		// Orphan is the way past whatever blocks a removal, a record that cannot be read included.
		return a.Recorded && !a.Orphan
	}
	return a.Recorded || compiled.NeedsRecord()
}

// Render renders an assignment from the template that it names, and writes nothing. It waits for memory until ctx
// ends, and done must be called once the rendering is no longer in use.
// An error must never be taken to mean that the member is to have nothing. With one, only Record may be set.
func (r *Renderer) Render(
	ctx context.Context, cluster *member.Cluster, a *assignment.Assignment, compiled *template.Template,
) (_ Rendering, done func(), _ error) {
	return r.RenderKeeping(ctx, cluster, a, compiled, &Keeper{})
}

// RenderKeeping is Render for a worker, whose keeper stands in for a record that the member has lost.
func (r *Renderer) RenderKeeping(
	ctx context.Context, cluster *member.Cluster, a *assignment.Assignment, compiled *template.Template, keeper *Keeper,
) (_ Rendering, done func(), _ error) {
	if compiled == nil && !a.Remove {
		missing := fmt.Errorf("the template of revision %d is not available", a.Revision)
		return Rendering{}, func() {}, Interrupted{missing}
	}
	namespace := a.Owner.Namespace
	rendering, err := r.render(ctx, cluster, a, compiled, keeper)
	if err != nil || rendering.Bytes <= budget.Light {
		return rendering, func() {}, err
	}
	done = r.inUse.TryEnter(namespace, int64(rendering.Bytes))
	if done != nil {
		return rendering, done, nil
	}
	// The size is known only now. The objects are let go of during the wait, and rendered again after it.
	done, err = r.inUse.Enter(ctx, namespace, int64(rendering.Bytes))
	if err != nil {
		return Rendering{}, func() {}, err
	}
	rendering, err = r.render(ctx, cluster, a, compiled, keeper)
	return rendering, done, err
}

func (r *Renderer) render(
	ctx context.Context, cluster *member.Cluster, a *assignment.Assignment, compiled *template.Template, keeper *Keeper,
) (Rendering, error) {
	if NeedsMember(a, compiled) {
		return r.renderWithRecord(ctx, cluster, a, compiled, keeper)
	}
	if a.Remove {
		return Rendering{}, nil
	}
	meter := r.NewMeter(ctx, a.Owner.Namespace)
	defer meter.Close()
	division := a.Divided()
	objects, err := compiled.Render(meter, a.Variables(), division.Shares, division.Scale)
	if err != nil {
		return Rendering{}, err
	}
	rendering := Rendering{Bytes: compiled.VariantBytes(objects)}
	rendering.Objects, err = withOwnIgnore(meter, a, compiled, objects)
	return rendering, err
}

// withOwnIgnore gives rendered objects the ignored fields of the assignment, if those are not the template's.
func withOwnIgnore(
	meter *budget.Meter, a *assignment.Assignment, compiled *template.Template, objects []*manifest.Object,
) ([]*manifest.Object, error) {
	if a.Ignore == nil {
		return objects, nil
	}
	return compiled.WithIgnore(meter, objects, a.Ignore.Rules)
}

func (r *Renderer) renderWithRecord(
	ctx context.Context, cluster *member.Cluster, a *assignment.Assignment, compiled *template.Template, keeper *Keeper,
) (Rendering, error) {
	file, err := readRecord(ctx, cluster, a, keeper, !a.Remove && compiled.NeedsRecord())
	if err != nil {
		return Rendering{}, err
	}
	rendering := Rendering{Record: file, of: a, compiled: compiled, bound: compiled}
	if a.Remove {
		rendering.Bytes = file.size
		return rendering, nil
	}
	if err := r.fill(ctx, cluster, &rendering); err != nil {
		// The record is returned all the same, because a lost one is put back even if nothing can be rendered.
		file.dirty = file.dirty && file.forRefusal
		return Rendering{Record: file}, err
	}
	return rendering, nil
}

// fill gives a rendering that has its record all the rest.
func (r *Renderer) fill(ctx context.Context, cluster *member.Cluster, rendering *Rendering) error {
	earlier := rendering.Record.Get()
	began := r.Clock.Now()
	generate := r.generate
	if r.standInsOnly {
		generate = r.generateWithStandIns
	}
	if err := generate(ctx, cluster, rendering); err != nil {
		return err
	}
	rendering.RenewAt = rendering.earliestRenewal(began)
	helmReleases, err := rendering.readHelmReleases(ctx, cluster)
	if err != nil {
		return err
	}
	// The meter comes only now, because it would keep its namespace's turn while the member is asked.
	meter := r.NewMeter(ctx, rendering.of.Owner.Namespace)
	defer meter.Close()
	if err := rendering.build(meter); err != nil {
		return err
	}
	if err := rendering.proposeInterrupted(earlier); err != nil {
		return err
	}
	return rendering.proposeLeftByHelm(meter, helmReleases)
}

// build makes the objects of the generators' outputs, and proposes the record that goes with them.
func (r *Rendering) build(meter *budget.Meter) error {
	bound, all, err := r.objectsOf(meter, r.outputs)
	if err != nil {
		return r.withoutSecrets(meter, err)
	}
	r.bound = bound
	r.Bytes = bound.VariantBytes(all)
	all, err = withOwnIgnore(meter, r.of, bound, all)
	if err != nil {
		return err
	}
	r.Objects = r.takeHooks(all)
	if r.Generated() {
		r.Bytes += bound.Size()
		if i, err := manifest.CheckOrder(r.Objects); err != nil {
			return r.withoutSecrets(meter, &template.Error{ID: r.Objects[i].ID, Err: err})
		}
	}
	if err := r.markWorkloads(meter); err != nil {
		return err
	}
	if err := r.proposeRecord(); err != nil {
		return err
	}
	r.Bytes += r.Record.size
	return nil
}

// WillPass reports whether the error of a render is likely to be gone at the next try.
func WillPass(err error) bool {
	if failure, ok := errors.AsType[*RecordError](err); ok {
		return !failure.Lasting
	}
	_, interrupted := errors.AsType[Interrupted](err)
	return interrupted || errors.Is(err, context.Canceled)
}
