package apply

import (
	"context"
	"sync"
	"unique"

	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// scope is what all parts of one Sync or Preview share: the input, the member, and what is remembered of it.
type scope struct {
	Input
	cluster *member.Cluster
	memory  *Memory
	// retrying is true if what failed earlier is due to be tried again.
	retrying bool

	// mu guards events, and memory.gained.
	mu     sync.Mutex
	events []assignment.Event
}

func (s *scope) begin(cluster *member.Cluster, in Input, memory *Memory) {
	s.Input = in
	s.cluster = cluster
	s.memory = memory
	s.retrying = memory.retryIsDue(in.now())
	if id := unique.Make(cluster.ID()); memory.cluster != id {
		// The member was replaced by another cluster, of which nothing is known.
		*memory = Memory{cluster: id}
	}
}

func (s *scope) marks() manifest.Marks { return manifest.Marks{Hub: s.cluster.Hub(), Owner: s.Owner} }

func (s *scope) newTask(resource *member.Resource, id manifest.ID) *task {
	return &task{Handle: member.Handle{Client: s.cluster.Client, Resource: resource, ID: id, User: s.User()}}
}

// mayWrite is asked before every request that changes something.
func (s *scope) mayWrite() error {
	if s.Halt != "" {
		return haltError(s.Halt)
	}
	if s.Superseded != nil && s.Superseded() {
		return haltError(v1alpha1.ReasonApplying)
	}
	return nil
}

// each works on tasks in parallel. It leaves a quarter of the member's concurrent requests to other Bundles.
func (s *scope) each(tasks []*task, work func(*task)) {
	if len(tasks) <= 1 {
		// That is the usual case, and it needs no goroutine.
		for _, t := range tasks {
			work(t)
		}
		return
	}
	workers := s.cluster.Inflight() - s.cluster.Inflight()/4
	// The work is never cut short, because each task needs an outcome.
	workqueue.ParallelizeUntil(context.Background(), workers, len(tasks), func(i int) { work(tasks[i]) })
}

// tell adds an Event about an object.
func (s *scope) tell(reason string, id manifest.ID, text string) {
	s.addEvent(assignment.Event{Reason: reason, Message: message.Shorten(id.String() + ": " + text)})
}

// warn adds a warning about an object.
func (s *scope) warn(reason string, id manifest.ID, text string) {
	s.addEvent(assignment.Event{Warning: true, Reason: reason, Message: message.Shorten(id.String() + ": " + text)})
}

func (s *scope) addEvent(event assignment.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event)
}
