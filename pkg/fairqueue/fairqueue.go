// Package fairqueue orders work so that no namespace can starve another.
package fairqueue

import (
	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Queue holds items in flows. The items of a flow come out in order, and the flows
// take turns. The zero value is empty. It is not safe for concurrent use.
type Queue[Flow comparable, Item any] struct {
	flows  map[Flow][]Item
	turns  []Flow
	length int
}

// Len returns the number of items in all flows.
func (q *Queue[Flow, Item]) Len() int { return q.length }

// Push puts an item at the end of a flow.
func (q *Queue[Flow, Item]) Push(flow Flow, item Item) {
	if q.flows == nil {
		q.flows = map[Flow][]Item{}
	}
	if len(q.flows[flow]) == 0 {
		q.turns = append(q.turns, flow)
	}
	q.flows[flow] = append(q.flows[flow], item)
	q.length++
}

// Pop takes the first item of the flow whose turn it is. The queue must not be empty.
func (q *Queue[Flow, Item]) Pop() Item {
	flow := q.turns[0]
	items := q.flows[flow]
	if q.turns = q.turns[1:]; len(items) > 1 {
		q.flows[flow], q.turns = items[1:], append(q.turns, flow)
	} else {
		delete(q.flows, flow)
	}
	if q.length--; q.length == 0 {
		// Each of thousands of members has a queue, so an empty one gives its memory back.
		*q = Queue[Flow, Item]{}
	}
	return items[0]
}

// NewWorkqueue returns a workqueue of Bundles in which namespaces take turns. Within a
// namespace, the Bundles that routine reports true of take turns with the others, so that
// an edit does not wait behind the checks that follow a restart. The name labels its metrics.
func NewWorkqueue(name string, routine func(manifest.Owner) bool) workqueue.TypedDelayingInterface[manifest.Owner] {
	return workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[manifest.Owner]{
		Name:  name,
		Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[manifest.Owner]{Name: name, Queue: &bundles{routine: routine}}),
	})
}

type bundleFlow struct {
	namespace string
	routine   bool
}

// bundles implements workqueue.Queue.
type bundles struct {
	Queue[bundleFlow, manifest.Owner]
	routine func(manifest.Owner) bool
}

// Touch leaves a Bundle that is added again in its place.
func (*bundles) Touch(manifest.Owner) {}

// Push puts a Bundle at the end of its flow.
func (b *bundles) Push(owner manifest.Owner) {
	b.Queue.Push(bundleFlow{owner.Namespace, b.routine(owner)}, owner)
}
