// Package preview says what a Bundle would change in the members. It reads all
// that it needs itself, so it works on a replica that runs no controllers.
package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/fetchers"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/apply"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// timeLimit leaves time to answer with what there is, before the request itself times out.
	timeLimit = 25 * time.Second
	// maxExamined members get a dry run, parallelMembers at a time.
	maxExamined     = 100
	parallelMembers = 8
)

// Previewer answers the preview subresource.
type Previewer struct {
	clients  hub.Clients
	members  member.Options
	renderer *prepare.Renderer
	charts   *sandbox.Runner
	fetcher  artifact.Fetcher
	sources  *sources.OnDemand
	checks   *budget.Gate
}

// New returns a Previewer. It sends no request.
func New(config hub.Config) (*Previewer, error) {
	clients, err := config.Clients()
	if err != nil {
		return nil, err
	}
	previewer := &Previewer{
		clients: clients, members: config.Members, renderer: prepare.NewRenderer(config.Turns, config.Charts),
		charts: config.Charts,
		fetcher: fetchers.New(clients.Hub.FederationV1alpha1().Integrations(),
			clients.Host.CoreV1(), config.Members.HubNamespace, false),
		checks: budget.NewGate(checksPerNamespace, checksInAll),
	}
	directory := sources.Live{
		Integrations: clients.Hub.FederationV1alpha1().Integrations(),
		Host:         clients.Host.CoreV1(), Namespace: config.Members.HubNamespace,
	}
	reader := sources.NewReader(config.Charts, previewer.fetcher)
	previewer.sources = sources.NewOnDemand(reader, directory, clock.RealClock{})
	return previewer, nil
}

// Preview returns what would change once the Bundle, as a dry run of its create or
// update returned it, had reached all its members. It writes nothing anywhere.
func (p *Previewer) Preview(ctx context.Context, b *v1alpha1.Bundle, hideHost bool) (*v1alpha1.Preview, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	metadata, status := b.ObjectMeta, b.Status
	if metadata.Annotations[v1alpha1.AnnotationPreviewDeletion] == "true" {
		metadata.DeletionTimestamp = new(metav1.Now())
	}
	t := p.newTrial(ctx, v1alpha1.Bundle{ObjectMeta: metadata, Spec: b.Spec, Status: status})
	t.hideHost = hideHost
	decided, err := t.decide()
	if err != nil {
		return nil, err
	}
	return t.report(decided, t.examine), nil
}

// examiner fills in what would happen in one member. It is given the status that the Bundle would have.
type examiner func(*v1alpha1.ClusterPreview, assignment.Assignment, *v1alpha1.BundleStatus) error

// report examines the members of a decision, and puts the answer together.
func (t *trial) report(decided *plan.Plan, examine examiner) *v1alpha1.Preview {
	metadata, status := &t.bundle.ObjectMeta, &t.bundle.Status
	result := &v1alpha1.Preview{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metadata.Namespace, Name: metadata.Name,
		}, Excluded: decided.Status.Excluded,
	}
	result.Warnings = warningsOf(decided)
	only := metadata.Annotations[v1alpha1.AnnotationPreviewMember]
	assignments := slices.DeleteFunc(decided.Assignments, func(a *assignment.Assignment) bool {
		return only != "" && a.Member.Name != only
	})
	if only != "" && len(assignments) == 0 {
		result.Warnings = append(result.Warnings, "the Bundle would not be placed on "+only)
	}

	result.Clusters = make([]v1alpha1.ClusterPreview, len(assignments))
	room := answerRoom{left: maxBytes}
	var group errgroup.Group
	group.SetLimit(parallelMembers)
	for i, a := range assignments {
		cluster := &result.Clusters[i]
		cluster.Name, cluster.Change = a.Member.Name, change(plan.Entry(status, a.Member.Name), a)
		if i >= maxExamined {
			cluster.Error = fmt.Sprintf("not examined: a preview looks into %d members at most", maxExamined)
			continue
		}
		group.Go(func() error {
			if err := examine(cluster, *a, &decided.Status); err != nil {
				cluster.Error = describe(err)
			}
			room.fit(cluster)
			return nil
		})
	}
	_ = group.Wait() // Each member's error is in its entry.
	result.Truncated = room.exceeded
	return result
}

// describe begins a failure of the Bundle with its reason, so that clients can tell it from a member that is down.
func describe(err error) string {
	if isRenderFailure(err) {
		return v1alpha1.ReasonRenderFailed + ": " + message.Shorten(err.Error())
	}
	return message.Shorten(err.Error())
}

func change(was *v1alpha1.ClusterStatus, a *assignment.Assignment) v1alpha1.PlacementChange {
	switch {
	case !a.Placed:
		return v1alpha1.PlacementLose
	case was == nil || was.Revision == 0 || was.Placement == v1alpha1.PlacementWithdrawn:
		return v1alpha1.PlacementGain
	}
	return v1alpha1.PlacementKeep
}

// trial is one preview. Its connections end with its context.
type trial struct {
	*Previewer
	ctx    context.Context
	bundle *v1alpha1.Bundle
	// search is true if the Bundle's inventory may be incomplete, as after a restore.
	search bool
	// hasDependencies is true if the Bundle, as it was given, waits for others.
	hasDependencies bool

	// hideHost is true if the caller may not read the host objects, which host names.
	hideHost bool
	host     sets.Set[manifest.ID]
	// loadErr is why the latest revision cannot be resolved or compiled, if it cannot.
	loadErr error
	// templates has those that the assignments name. All are of the latest revision.
	templates   template.Store
	others      func() others
	connections map[string]*connection
}

func (p *Previewer) newTrial(ctx context.Context, b v1alpha1.Bundle) *trial {
	t := &trial{
		Previewer: p, ctx: ctx, bundle: &b,
		search: b.Spec.Suspend || len(b.Status.Clusters) == 0, hasDependencies: len(b.Spec.DependsOn) > 0,
	}
	t.others = sync.OnceValue(t.listOthers)
	// What only delays a change has no bearing on what it is.
	b.Spec.Rollout = nil
	b.Spec.DependsOn = nil
	b.Spec.Suspend = false
	return t
}

func (t *trial) owner() manifest.Owner { return plan.OwnerOf(t.bundle) }

// examine fills in what would happen in one member.
func (t *trial) examine(
	result *v1alpha1.ClusterPreview, a assignment.Assignment, status *v1alpha1.BundleStatus,
) (err error) {
	rendered := t.bundle.Annotations[v1alpha1.AnnotationPreviewMember] != ""
	a.Remove = !a.Placed
	if a.Idle() {
		return errors.New(plan.Entry(status, result.Name).Message)
	}
	in := apply.Input{Assignment: &a, HandOver: t.handOverIn(a.Variables())}
	in.NewMeter = t.newMeter
	in.Template = t.templates.Find(a.Owner, a.TemplateDigest)
	cluster, unreachable := t.connections[result.Name].get()
	if unreachable == nil && !rendered {
		// Its watches hold the hub's objects in that member, and there may be a hundred members.
		defer t.connections[result.Name].close()
	}
	if unreachable != nil && prepare.NeedsMember(&a, in.Template) {
		return unreachable
	}
	var done func()
	in.Rendering, done, err = t.renderer.Render(t.ctx, cluster, &a, in.Template)
	defer done()
	if err != nil {
		return t.judgeRender(err)
	}
	if rendered {
		// A Bundle with no record needs nothing of the member to be rendered, so that works while it is down.
		meter := t.newMeter()
		shown, err := in.Shown(meter)
		meter.Close()
		if err != nil {
			return err
		}
		result.Rendered = show(shown, t.namespaceOf(result.Name), t.isHidden)
		result.Notes = notesOf(in.Charts)
	}
	if unreachable != nil {
		return unreachable
	}
	if t.search || a.MayBeAhead {
		// A kind that cannot be searched is not pruned either, so the preview is right without it.
		_ = cluster.Search(t.ctx, sets.New[schema.GroupKind]())
	}
	result.Objects, result.Unchanged = apply.Preview(t.ctx, cluster, in)
	secretTextsOf(&in.Rendering).conceal(result.Objects)
	hideValues(result.Objects, t.isHidden)
	if t.ctx.Err() != nil {
		result.Objects = nil
		result.Unchanged = 0
	}
	return t.timedOut()
}

// isHidden reports whether an object is one of the host that the caller may not read.
func (t *trial) isHidden(id manifest.ID) bool { return t.hideHost && t.host.Has(id) }

func (t *trial) timedOut() error {
	if t.ctx.Err() != nil {
		return fmt.Errorf("not examined within the %s that a preview may take", timeLimit)
	}
	return nil
}

func (t *trial) newMeter() *budget.Meter { return t.renderer.NewMeter(t.ctx, t.bundle.Namespace) }

// namespaceOf returns a function that tells which namespace an object gets in a member.
func (t *trial) namespaceOf(name string) func(*manifest.Object) string {
	cluster, err := t.connections[name].get()
	return func(object *manifest.Object) string {
		if err == nil {
			if resource, err := cluster.Resolve(t.ctx, object.ID.GroupKind(), ""); err == nil && !resource.Namespaced {
				return ""
			}
		}
		return object.ID.Namespace
	}
}
