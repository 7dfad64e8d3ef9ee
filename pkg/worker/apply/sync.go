package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Sync makes the member match the assignment as far as it can. It sends one request
// for each object that must change and none for the others. It prunes only once
// every assigned object is applied. Calls that share a Memory must not overlap.
func Sync(ctx context.Context, cluster *member.Cluster, in Input, memory *Memory) Output {
	s := newSyncer(cluster, in, memory)
	if out, stopped := s.begin(ctx); stopped {
		return out
	}
	for _, at := range s.steps() {
		if s.enter(at.wave); at.chart != nil {
			s.stepHooks(ctx, at)
			continue
		}
		tasks := s.prepare(ctx, at.objects)
		due := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return s.mustWait(t) || s.unchanged(t) })
		s.each(due, func(t *task) { s.attempt(ctx, t, s.deliver) })
		s.awaitSettling(ctx, tasks)
		s.awaitWorkloads(ctx)
		s.noteRuns(ctx, tasks)
	}
	s.explain(ctx)
	applied := !slices.ContainsFunc(s.tasks, func(t *task) bool { return !t.outcome.applied() })
	leftovers := s.prune(ctx, applied)
	defer memory.shrink(cluster.Lookup)
	return s.output(applied, leftovers, s.overruledAutoscalers(ctx))
}

// begin sees to it that a crash at any later point loses track of nothing: the hub has the kinds, and the member the record.
func (s *syncer) begin(ctx context.Context) (out Output, stopped bool) {
	if kinds := s.ChartKinds(); !s.HasKinds(kinds) {
		out = s.stop(outcome{state: v1alpha1.StatePending, reason: v1alpha1.ReasonApplying})
		out.Kinds = kinds
		return out, true
	}
	wrote, err := s.Record.Flush(ctx, s.mayWrite)
	if _, halted := errors.AsType[haltError](err); err != nil && !halted {
		return s.stop(outcomeOfError(manifest.ID{}, err)), true
	}
	for _, c := range s.Charts {
		if wrote && c.FromHelm {
			s.events = append(s.events, assignment.Event{Reason: "AdoptedRelease", Message: describeAdoption(c)})
		}
	}
	return Output{}, false
}

func describeAdoption(c prepare.Chart) string {
	return fmt.Sprintf("chart %s takes over from Helm, whose record of the release is left. `helm uninstall` would delete the objects; "+
		"to retire only the record, run `kubectl delete secret -n %s -l %s` in the member", c.Name, c.State.Namespace, release.HelmSelector(c.Name))
}

// explain completes the outcomes of the assigned objects with their causes.
func (s *syncer) explain(ctx context.Context) {
	s.diagnose(ctx, s.tasks)
	for _, t := range s.tasks {
		if t.want.Hook() != nil && t.waitsFor == nil {
			t.explainHook()
		}
	}
	s.explainWaits()
}

// syncer is the state of one call of Sync or Preview.
type syncer struct {
	Input
	cluster *member.Cluster
	memory  *Memory
	health  *health.Checks
	// retrying is true if what failed earlier is due to be tried again.
	retrying bool
	// tasks are the assigned objects of the steps so far, and the hooks that have not passed. wanted has the former by their identity in this member.
	tasks  []*task
	wanted map[manifest.ID]*task
	// definitions are the tasks of CRDs.
	definitions []*task
	// wave is that of the present step, and unready an object of an earlier one that is not Ready.
	wave    int32
	unready *task
	// hooksBefore has, for each chart whose objects must wait, the hook that they wait for.
	hooksBefore map[string]*task

	// hold is that of maxPrunes, as this sync leaves it.
	hold *v1alpha1.PruneHold

	// hookKinds are those of the hooks that stay until their chart goes, which may no longer render them.
	hookKinds []schema.GroupKind

	paced  sync.Once
	mu     sync.Mutex
	events []assignment.Event
}

// task is the work on one object.
type task struct {
	member.Handle
	// want is nil for an object that is to go.
	want    *manifest.Object
	memory  *objectMemory
	outcome outcome
	// waitsFor is the object whose outcome keeps this one from being written.
	waitsFor *task
	hookOf   hookStage
	// wrote is true once this sync has applied the object.
	wrote bool
	// uncounted is true if maxPrunes was checked on the assumption that the object is not deleted.
	uncounted bool
	// kept is what controllers keep of the state of the object that was last compared or written over.
	kept drift.Kept
	// latest is the state of the object that this sync last examined.
	latest *member.Object
	// refusal is the error of a write that the member refused. noWay is that too, if dry runs found no way around it.
	refusal, noWay error

	podsOnce sync.Once
	podList  []pod
	podsErr  error
}

func newSyncer(cluster *member.Cluster, in Input, memory *Memory) *syncer {
	s := &syncer{
		Input: in, cluster: cluster, memory: memory, hold: in.PruneHold,
		retrying: memory.retry == nil || !in.now().Before(memory.retry.at),
		wanted:   make(map[manifest.ID]*task, len(in.Objects)),
	}
	if id := unique.Make(cluster.ID()); memory.cluster != id {
		// The member was replaced by another cluster, of which nothing is known.
		*memory = Memory{cluster: id}
	}
	s.health = in.healthChecks()
	return s
}

func (s *syncer) newTask(resource *member.Resource, id manifest.ID) *task {
	return &task{Handle: member.Handle{Client: s.cluster.Client, Resource: resource, ID: id, User: s.User()}}
}

// prepare makes tasks of a step's objects, and returns those that can go ahead.
func (s *syncer) prepare(ctx context.Context, objects []*manifest.Object) []*task {
	var tasks []*task
	synced := map[*member.Resource]func(context.Context) error{}
	for _, want := range objects {
		t := s.locate(ctx, want)
		if s.wanted[t.ID] == nil {
			s.wanted[t.ID] = t
		} else if t.outcome.ok() {
			t.outcome = outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonRefused, message: "is listed twice: its kind has no namespaces in this member"}
		}
		if s.tasks = append(s.tasks, t); want.ID.GroupKind() == manifest.CRD {
			s.definitions = append(s.definitions, t)
		}
		if t.outcome.state == v1alpha1.StatePending {
			// Its kind may be one that an earlier wave, or a hook, is yet to bring.
			s.mustWait(t)
		} else if t.outcome.ok() {
			tasks = append(tasks, t)
			if synced[t.Resource] == nil {
				synced[t.Resource] = s.cluster.Watch(t.Resource)
			}
		}
	}
	return slices.DeleteFunc(tasks, func(t *task) bool {
		if err := synced[t.Resource](ctx); err != nil {
			t.outcome = pending(v1alpha1.ReasonRequestFailed, err.Error())
			return true
		}
		t.memory = s.memory.of(t.ID)
		return false
	})
}

// locate finds out how the member serves an object, and whether the owner may deliver it.
func (s *syncer) locate(ctx context.Context, want *manifest.Object) *task {
	kind := want.ID.GroupKind()
	resource, err := s.cluster.Resolve(ctx, kind, want.Version)
	t := s.newTask(resource, want.ID)
	t.want = want
	if err == nil && !resource.Namespaced {
		t.ID.Namespace = ""
	}
	switch {
	case errors.Is(err, member.ErrNotServed) && s.definition(t) != nil:
		t.outcome = pending(v1alpha1.ReasonWaitingForObject, "waiting for "+s.definition(t).ID.String()+" to serve "+want.Version)
	case err != nil:
		t.outcome = outcomeOfError(t.ID, fmt.Errorf("%s in version %s: %w", kind, want.Version, err))
	case s.Owner.Namespaced() && t.ID.Namespace != s.Owner.Namespace:
		t.outcome = outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonOutsideNamespace,
			message: "is not in namespace " + s.Owner.Namespace + "; only a ClusterBundle can deliver it"}
	case s.Owner.Namespaced() && s.cluster.Reserved(t.ID.Namespace):
		t.outcome = outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonOutsideNamespace,
			message: "the namespace is reserved in this member; only a ClusterBundle can deliver to it"}
	}
	return t
}

// definition returns the task of the assigned CRD that defines the object's kind, or nil.
func (s *syncer) definition(t *task) *task {
	for _, earlier := range s.definitions {
		if earlier.want.Defines == t.ID.GroupKind() {
			return earlier
		}
	}
	return nil
}

// prerequisite returns an assigned object that must be applied before this one is created, or nil.
func (s *syncer) prerequisite(t *task) *task {
	lacking := func(other *task) bool {
		return other != nil && !other.outcome.applied() &&
			(other.outcome.state == v1alpha1.StatePending || other.outcome.state == v1alpha1.StateFailed)
	}
	// A namespace that is created only because an object needs it has no labels, and those may be its security policy.
	if namespace := s.wanted[manifest.ID{Kind: manifest.Namespace.Kind, Name: t.ID.Namespace}]; lacking(namespace) {
		return namespace
	}
	if manifest.PhaseOf(t.ID.GroupKind()) != manifest.PhaseInterceptors {
		return nil
	}
	// A webhook that fails closed could keep its own backend from ever being created.
	for _, other := range s.tasks {
		if (other.ID.Group == "" || other.ID.Group == "apps") && slices.Contains(t.want.Backends, other.ID.Namespace) && lacking(other) {
			return other
		}
	}
	return nil
}

// each works on tasks in parallel. It leaves a quarter of the member's concurrent requests to other Bundles.
func (s *syncer) each(tasks []*task, work func(*task)) {
	if len(tasks) <= 1 {
		// That is the usual case, and it needs none of what follows.
		for _, t := range tasks {
			work(t)
		}
		return
	}
	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	run := func() {
		for i := next.Add(1); i <= int64(len(tasks)); i = next.Add(1) {
			work(tasks[i-1])
		}
	}
	for range min(len(tasks), s.cluster.Inflight()-s.cluster.Inflight()/4) - 1 {
		workers.Go(run)
	}
	run()
	workers.Wait()
}

// mayWrite is asked before every request that changes something.
func (s *syncer) mayWrite() error {
	if s.Halt != "" {
		return haltError(s.Halt)
	}
	if s.Superseded != nil && s.Superseded() {
		return haltError(v1alpha1.ReasonApplying)
	}
	return nil
}

func (s *syncer) event(warning bool, reason string, id manifest.ID, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, assignment.Event{Warning: warning, Reason: reason, Message: message.Shorten(id.String() + ": " + text)})
}

// askHandOver asks whether this Bundle may go ahead with an object that is marked with the owner.
func (s *syncer) askHandOver(owner manifest.Owner, id manifest.ID) handover.Verdict {
	return s.HandOver(handover.Case{Object: id, Owner: owner, Asker: s.Owner, DecidedAt: s.DecidedAt})
}

func (s *syncer) claimant(t *task) claimant {
	c := claimant{hub: s.cluster.Hub(), owner: s.Owner, adoption: s.Adoption, uid: t.memory.uid}
	if t.want != nil {
		c.hash = t.want.Hash
	}
	return c
}
