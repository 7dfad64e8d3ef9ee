// Package fairqueue orders a workqueue so that no flow of work can starve another.
package fairqueue

import (
	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// flow is a line of Bundles that are served in order. Flows take turns.
type flow struct {
	namespace string
	routine   bool
}

// New returns a queue in which namespaces take turns. Within a namespace, work
// that routine reports true of takes turns with the rest, so that a change does
// not wait behind the checks that follow a restart. An empty name exports no metrics.
func New(name string, routine func(manifest.Owner) bool) workqueue.TypedDelayingInterface[manifest.Owner] {
	return workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[manifest.Owner]{
		Name: name,
		Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[manifest.Owner]{
			Name:  name,
			Queue: &turns{routine: routine, lines: map[flow][]manifest.Owner{}},
		}),
	})
}

// turns implements workqueue.Queue.
type turns struct {
	routine func(manifest.Owner) bool
	lines   map[flow][]manifest.Owner
	next    []flow
	length  int
}

// Touch leaves an item that is added again in its place.
func (*turns) Touch(manifest.Owner) {}

// Len returns the number of items in all flows.
func (t *turns) Len() int { return t.length }

// Push puts an item at the end of its flow.
func (t *turns) Push(owner manifest.Owner) {
	f := flow{owner.Namespace, t.routine(owner)}
	if len(t.lines[f]) == 0 {
		t.next = append(t.next, f)
	}
	t.lines[f] = append(t.lines[f], owner)
	t.length++
}

// Pop takes the first item of the flow whose turn it is.
func (t *turns) Pop() manifest.Owner {
	f := t.next[0]
	line := t.lines[f]
	if t.next = t.next[1:]; len(line) > 1 {
		t.lines[f], t.next = line[1:], append(t.next, f)
	} else {
		delete(t.lines, f)
	}
	t.length--
	return line[0]
}
