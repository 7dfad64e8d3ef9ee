package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Sync makes the member match the order as far as it can. It sends one request
// for each object that must change and none for the others. It prunes only once
// every ordered object is applied. Calls that share a Memory must not overlap.
func Sync(ctx context.Context, cluster *member.Cluster, order *Order, memory *Memory) Result {
	p := newPass(cluster, order, memory)
	for wave := range manifest.Waves {
		tasks := p.prepare(ctx, wave)
		p.each(slices.DeleteFunc(tasks, p.settled), func(t *task) { p.deliver(ctx, t) })
	}
	p.diagnose(ctx)
	var leftovers []finding
	applied := !slices.ContainsFunc(p.tasks, func(t *task) bool { return !t.outcome.applied() })
	if applied {
		leftovers = p.prune(ctx)
	}
	return p.result(applied, leftovers)
}

// pass is one run over a Bundle's objects in one member.
type pass struct {
	*Order
	cluster *member.Cluster
	memory  *Memory
	// retrying is true if what failed earlier is due to be tried again.
	retrying bool
	// tasks are the ordered objects of the waves so far, and wanted their identities in this member.
	tasks  []*task
	wanted map[manifest.ID]*task

	paced sync.Once
	mu    sync.Mutex
	notes []Note
}

// task is the work on one object.
type task struct {
	member.Handle
	// want is nil for an object that is to go.
	want    *manifest.Object
	memo    *memo
	outcome outcome
	// wrote is true once this pass has applied the object.
	wrote bool
}

func newPass(cluster *member.Cluster, order *Order, memory *Memory) *pass {
	return &pass{
		Order: order, cluster: cluster, memory: memory,
		retrying: !time.Now().Before(memory.retryAt),
		wanted:   make(map[manifest.ID]*task, len(order.Objects)),
	}
}

func (p *pass) newTask(resource *member.Resource, id manifest.ID) *task {
	t := &task{Handle: member.Handle{Client: p.cluster.Client, Resource: resource, ID: id}}
	if p.ServiceAccount != "" {
		t.User = serviceaccount.MakeUsername(p.Owner.Namespace, p.ServiceAccount)
	}
	return t
}

// prepare makes tasks of a wave's objects, and returns those that can go ahead.
func (p *pass) prepare(ctx context.Context, wave manifest.Wave) []*task {
	var tasks []*task
	synced := map[*member.Resource]func(context.Context) error{}
	for _, want := range p.Objects {
		if manifest.WaveOf(want.ID.GroupKind()) != wave {
			continue
		}
		t := p.resolve(ctx, want)
		p.tasks = append(p.tasks, t)
		if t.outcome.ready() {
			tasks = append(tasks, t)
			if synced[t.Resource] == nil {
				synced[t.Resource] = p.cluster.Watch(t.Resource)
			}
		}
	}
	return slices.DeleteFunc(tasks, func(t *task) bool {
		if err := synced[t.Resource](ctx); err != nil {
			t.outcome = pending(v1alpha1.ReasonRequestFailed, err.Error())
			return true
		}
		t.memo = p.memory.of(t.ID)
		return false
	})
}

// resolve finds out how the member serves an object, and whether the owner may deliver it.
func (p *pass) resolve(ctx context.Context, want *manifest.Object) *task {
	kind := want.ID.GroupKind()
	resource, err := p.cluster.Resolve(ctx, kind, want.Version)
	t := p.newTask(resource, want.ID)
	t.want = want
	if err == nil && !resource.Namespaced {
		t.ID.Namespace = ""
	}
	switch {
	case errors.Is(err, member.ErrNotServed) && p.definition(t) != nil:
		t.outcome = pending(v1alpha1.ReasonWaitingForObject, "waiting for "+p.definition(t).ID.String()+" to serve "+want.Version)
	case err != nil:
		t.outcome = outcomeOfError(t.ID, fmt.Errorf("%s in version %s: %w", kind, want.Version, err))
	case p.Owner.Namespaced() && t.ID.Namespace != p.Owner.Namespace:
		t.outcome = outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonOutsideNamespace,
			message: "is not in namespace " + p.Owner.Namespace + "; only a ClusterBundle can deliver it"}
	case p.Owner.Namespaced() && p.cluster.Reserved(t.ID.Namespace):
		t.outcome = outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonOutsideNamespace,
			message: "the namespace is reserved in this member; only a ClusterBundle can deliver to it"}
	case p.wanted[t.ID] != nil:
		t.outcome = outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonRefused,
			message: "is listed twice: its kind has no namespaces in this member"}
	}
	if p.wanted[t.ID] == nil {
		p.wanted[t.ID] = t
	}
	return t
}

// definition returns the task of the ordered CRD that defines the object's kind, or nil.
func (p *pass) definition(t *task) *task {
	for _, earlier := range p.tasks {
		if manifest.WaveOf(earlier.ID.GroupKind()) != manifest.WaveFoundations {
			break
		}
		if earlier.want.Defines == t.ID.GroupKind() {
			return earlier
		}
	}
	return nil
}

// prerequisite returns an ordered object that must be applied before this one is created, or nil.
func (p *pass) prerequisite(t *task) *task {
	lacking := func(other *task) bool {
		return other != nil && !other.outcome.applied() &&
			(other.outcome.state == v1alpha1.StatePending || other.outcome.state == v1alpha1.StateFailed)
	}
	// Creating the namespace in its stead would leave out its labels, which may be its policy.
	if namespace := p.wanted[manifest.ID{Kind: manifest.Namespace.Kind, Name: t.ID.Namespace}]; lacking(namespace) {
		return namespace
	}
	if manifest.WaveOf(t.ID.GroupKind()) != manifest.WaveInterceptors {
		return nil
	}
	// A webhook that fails closed could keep its own backend from ever being created.
	for _, other := range p.tasks {
		if (other.ID.Group == "" || other.ID.Group == "apps") && slices.Contains(t.want.Backends, other.ID.Namespace) && lacking(other) {
			return other
		}
	}
	return nil
}

// each works on tasks in parallel. It leaves a part of the member's requests to other Bundles.
func (p *pass) each(tasks []*task, work func(*task)) {
	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	run := func() {
		for i := next.Add(1); i <= int64(len(tasks)); i = next.Add(1) {
			work(tasks[i-1])
		}
	}
	for range min(len(tasks), p.cluster.Inflight()-p.cluster.Inflight()/4) - 1 {
		workers.Go(run)
	}
	run()
	workers.Wait()
}

// mayWrite is asked before every request that changes something.
func (p *pass) mayWrite() error {
	if p.Halt != "" {
		return haltError(p.Halt)
	}
	if p.Superseded != nil && p.Superseded() {
		return haltError(v1alpha1.ReasonApplying)
	}
	return nil
}

func (p *pass) note(warning bool, reason string, id manifest.ID, message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notes = append(p.notes, Note{Warning: warning, Reason: reason, Message: Shorten(id.String() + ": " + message)})
}

func (p *pass) claimant(t *task) claimant {
	c := claimant{hub: p.cluster.Hub(), owner: p.Owner, adoption: p.Adoption, uid: t.memo.uid}
	if t.want != nil {
		c.hash = t.want.Hash
	}
	return c
}

func (p *pass) result(applied bool, leftovers []finding) Result {
	findings, running := slices.Clone(leftovers), applied
	for _, t := range p.tasks {
		if !t.outcome.ready() {
			findings = append(findings, finding{t.ID, t.outcome})
			running = running && t.outcome.state == v1alpha1.StateDrifted && outcomeOf(t.memo.examined.verdict).ready()
		}
	}
	result := Result{Notes: p.notes, RetryAt: p.scheduleRetry(findings)}
	if len(p.Objects) > 0 {
		// The heir may be waiting for this Bundle to be Ready.
		findings = slices.DeleteFunc(findings, func(f finding) bool { return f.reason == v1alpha1.ReasonAwaitingHandover })
	}
	result.Report = summarize(findings)
	result.Running, result.Exact, result.Jobs = running, applied && len(leftovers) == 0, p.jobs()
	return result
}

func (p *pass) scheduleRetry(findings []finding) time.Time {
	m := p.memory
	if !slices.ContainsFunc(findings, func(f finding) bool { return f.retry }) {
		m.Hurry()
	} else if p.retrying {
		m.retryAt = time.Now().Add(doubled(firstRetry, m.failures, lastRetry))
		m.failures++
	}
	earliest := m.retryAt
	for _, f := range findings {
		if !f.retryAt.IsZero() && (earliest.IsZero() || f.retryAt.Before(earliest)) {
			earliest = f.retryAt
		}
	}
	return earliest
}
