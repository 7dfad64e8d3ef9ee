package fairqueue

import (
	"sync"

	"k8s.io/client-go/util/workqueue"
)

// Lane is a flow of a workqueue. Items with equal lanes wait in one line.
type Lane struct {
	Namespace string
	// Routine gives a namespace a second lane, so that an edit does not wait behind the checks that follow a restart.
	Routine bool
	// Share is how many workers the lane may occupy.
	Share int
}

// NewTyped returns a workqueue whose lanes take turns. The name labels its metrics.
// A worker must call Get again after Done, because no other is woken for the item that Done makes room for.
func NewTyped[Item comparable](name string, laneOf func(Item) Lane) workqueue.TypedDelayingInterface[Item] {
	order := &lanes[Item]{laneOf: laneOf, running: map[Item]Lane{}}
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[Item]{Name: name, Queue: order})
	return workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[Item]{
		Name:  name,
		Queue: releasing[Item]{queue, order},
	})
}

// releasing tells the lanes when an item is done, which a workqueue does not.
type releasing[Item comparable] struct {
	workqueue.TypedInterface[Item]
	lanes *lanes[Item]
}

func (r releasing[Item]) Done(item Item) {
	r.lanes.done(item)
	r.TypedInterface.Done(item)
}

// lanes implements workqueue.Queue.
type lanes[Item comparable] struct {
	laneOf func(Item) Lane

	mu      sync.Mutex
	queue   Queue[Lane, Item]
	running map[Item]Lane
}

// Touch leaves an item that is added again in its place.
func (*lanes[Item]) Touch(Item) {}

// Push puts an item at the end of its lane.
func (l *lanes[Item]) Push(item Item) {
	lane := l.laneOf(item)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue.Push(lane, lane.Share, item)
}

// Len is zero while no lane has room, which makes the workers wait.
func (l *lanes[Item]) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.queue.Ready() {
		return 0
	}
	return l.queue.Len()
}

// Pop takes the item whose turn it is.
func (l *lanes[Item]) Pop() Item {
	l.mu.Lock()
	defer l.mu.Unlock()
	lane, item := l.queue.Pop()
	l.running[item] = lane
	return item
}

func (l *lanes[Item]) done(item Item) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue.Done(l.running[item])
	delete(l.running, item)
}
