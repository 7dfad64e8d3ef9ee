package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/worker/apply"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// PreviewProposal is Preview for a Bundle that reads a pull request, whose author is not trusted.
// Its charts get stand-ins only. The fields in the answer are those in which it renders differently from the stored
// Bundle, so they hold no value of a member. stored is nil if there is no such Bundle.
func (p *Previewer) PreviewProposal(ctx context.Context, b, stored *v1alpha1.Bundle) (*v1alpha1.Preview, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	limited := *p
	limited.renderer = p.renderer.WithStandInsOnly()

	proposed := &proposal{trial: limited.newTrial(ctx, *b), before: map[string]*assignment.Assignment{}}
	proposed.hideHost = true
	decided, err := proposed.decide()
	if err != nil {
		return nil, err
	}
	if proposed.loadErr != nil {
		return nil, apierrors.NewBadRequest("it would stall: " + message.Shorten(proposed.loadErr.Error()))
	}
	if stored != nil {
		proposed.base = limited.newTrial(ctx, *stored)
		if err := proposed.decideBase(); err != nil {
			return nil, err
		}
	}
	result := proposed.report(decided, proposed.examine)
	result.Bundles = proposed.bundles
	return result, nil
}

// proposal is the trial of a Bundle at a ref, beside that of the stored one.
type proposal struct {
	*trial
	// base is nil if the Bundle is new. before has its assignments, by member.
	base   *trial
	before map[string]*assignment.Assignment

	// bundles are those that the proposal would create or change in the hub's host.
	mu      sync.Mutex
	bundles []runtime.RawExtension
}

func (p *proposal) decideBase() error {
	decided, err := p.base.decide()
	if err != nil {
		return err
	}
	for _, a := range decided.Assignments {
		was := *a
		was.Remove = !was.Placed
		p.before[a.Member.Name] = &was
	}
	// An object that the proposal takes from elsewhere may have come from the host until now.
	p.host = p.host.Union(p.base.host)
	return nil
}

// examine fills in what the proposal would change in one member.
func (p *proposal) examine(
	result *v1alpha1.ClusterPreview, a assignment.Assignment, status *v1alpha1.BundleStatus,
) error {
	a.Remove = !a.Placed
	was := p.before[result.Name]
	if a.Idle() {
		return errors.New(plan.Entry(status, result.Name).Message)
	}
	if was != nil && was.RendersLike(&a) {
		result.Change = v1alpha1.PlacementKeep
		return nil
	}
	cluster, err := p.connections[result.Name].get()
	if err != nil {
		return err
	}
	defer p.connections[result.Name].close()
	namespaceOf := p.namespaceOf(result.Name)
	before := p.renderBase(cluster, was, namespaceOf)

	onlyIfIdentical := a.Adoption == v1alpha1.AdoptionIfIdentical
	if onlyIfIdentical {
		// Whether an object is identical would tell the author if a guess at its content is right.
		a.Bundle = new(*a.Bundle)
		a.Adoption = v1alpha1.AdoptionAlways
	}
	in := apply.Input{Assignment: &a, HandOver: p.handOverIn(a.Variables()), NewMeter: p.newMeter}
	in.Template = p.templates.Find(a.Owner, a.TemplateDigest)
	rendering, done, err := p.renderer.Render(p.ctx, cluster, &a, in.Template)
	defer done()
	if err != nil {
		return p.judgeRender(err)
	}
	in.Rendering = rendering
	in.Objects = withOwnKindsAsBefore(rendering.Objects, before, namespaceOf)
	if p.search || a.MayBeAhead {
		// A kind that cannot be searched is not pruned either, so the preview is right without it.
		_ = cluster.Search(p.ctx, sets.New[schema.GroupKind]())
	}
	tried, _ := apply.Preview(p.ctx, cluster, in)
	if err := p.timedOut(); err != nil {
		return err
	}
	after := objectsOf(&rendering, namespaceOf)
	meter := p.newMeter()
	result.Objects, result.Unchanged, err = comparison{before, after, rendering.Configuration}.differences(meter, tried)
	meter.Close()
	if err != nil {
		return err
	}
	if onlyIfIdentical {
		qualifyAdoptions(result.Objects)
	}
	hideValues(result.Objects, p.isHidden)
	return p.noteBundles(cluster, result.Objects, after)
}

// renderBase returns what the stored Bundle renders to in a member. It returns nothing if that fails,
// because the proposal may be the fix. was may be nil.
func (p *proposal) renderBase(
	cluster *member.Cluster, was *assignment.Assignment, namespaceOf func(*manifest.Object) string,
) objectsByID {
	if was == nil || was.Remove || was.Idle() {
		return nil
	}
	rendering, done, err := p.renderer.Render(p.ctx, cluster, was, p.base.templates.Find(was.Owner, was.TemplateDigest))
	defer done()
	if err != nil {
		return nil
	}
	return objectsOf(&rendering, namespaceOf)
}

// objectsOf returns the objects and the hooks of a rendering, under the names that they get in the member.
func objectsOf(rendering *prepare.Rendering, namespaceOf func(*manifest.Object) string) objectsByID {
	var all []*manifest.Object
	for _, c := range rendering.Charts {
		all = append(all, c.Hooks...)
	}
	byID := objectsByID{}
	for _, object := range append(all, rendering.Objects...) {
		id := object.ID
		id.Namespace = namespaceOf(object)
		byID[id] = object
	}
	return byID
}

// withOwnKindsAsBefore keeps what a proposal does to Flotilla's own kinds out of the dry runs. A hub's dry run of
// a Bundle fetches its sources and renders its charts with real secrets, and would do so with the rights of this hub.
func withOwnKindsAsBefore(
	objects []*manifest.Object, before objectsByID, namespaceOf func(*manifest.Object) string,
) (kept []*manifest.Object) {
	for _, object := range objects {
		if manifest.OwnKind(object.ID.GroupKind()) {
			id := object.ID
			id.Namespace = namespaceOf(object)
			object = before[id]
		}
		if object != nil {
			kept = append(kept, object)
		}
	}
	return kept
}

func qualifyAdoptions(objects []v1alpha1.ObjectPreview) {
	for i := range objects {
		if objects[i].Action == v1alpha1.ActionAdopt {
			objects[i].Message = "it exists, and unless a Bundle hands it over it is taken only if it is identical"
		}
	}
}

// noteBundles keeps the manifests of the Bundles that would be written to a member, if that is the hub's own host.
func (p *proposal) noteBundles(cluster *member.Cluster, changes []v1alpha1.ObjectPreview, after objectsByID) error {
	var written []runtime.RawExtension
	for _, change := range changes {
		id := manifest.ID(change.ObjectReference)
		isWritten := after[id] != nil && change.Action != v1alpha1.ActionFail && change.Action != v1alpha1.ActionConflict
		if !isWritten || !manifest.IsBundle(id.GroupKind()) || p.isHidden(id) {
			continue
		}
		content := after[id].Content()
		manifest.Map(content, "metadata")["namespace"] = id.Namespace
		raw, _ := json.Marshal(content) // What was decoded from JSON always encodes.
		written = append(written, runtime.RawExtension{Raw: raw})
	}
	if len(written) == 0 {
		return nil
	}
	system, err := p.clients.Host.CoreV1().Namespaces().Get(p.ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("finding out whether the member is the host: %w", err)
	}
	if string(system.UID) == cluster.ID() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.bundles = written
	}
	return nil
}
