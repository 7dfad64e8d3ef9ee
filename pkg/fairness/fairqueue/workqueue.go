package fairqueue

import (
	"sync"

	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Shares say how many of a workqueue's workers one namespace may occupy.
type Shares struct {
	// Routine is for the Bundles that IsRoutine reports true of, and Changes for the others.
	// The two take turns, so that an edit does not wait behind the checks that follow a restart.
	Changes, Routine int
	IsRoutine        func(manifest.Owner) bool
}

// NewWorkqueue returns a workqueue of Bundles in which namespaces take turns. The name labels its metrics.
// A worker must call Get again after Done, because no other is woken for the item that Done makes room for.
func NewWorkqueue(name string, shares Shares) workqueue.TypedDelayingInterface[manifest.Owner] {
	b := &bundles{shares: shares, running: map[manifest.Owner]bundleFlow{}}
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[manifest.Owner]{Name: name, Queue: b})
	return workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[manifest.Owner]{Name: name, Queue: releasing{queue, b}})
}

// releasing tells the flows when an item is done, which a workqueue does not.
type releasing struct {
	workqueue.TypedInterface[manifest.Owner]
	bundles *bundles
}

func (r releasing) Done(owner manifest.Owner) {
	r.bundles.done(owner)
	r.TypedInterface.Done(owner)
}

type bundleFlow struct {
	namespace string
	routine   bool
}

// bundles implements workqueue.Queue.
type bundles struct {
	shares Shares

	mu      sync.Mutex
	queue   Queue[bundleFlow, manifest.Owner]
	running map[manifest.Owner]bundleFlow
}

// Touch leaves a Bundle that is added again in its place.
func (*bundles) Touch(manifest.Owner) {}

// Push puts a Bundle at the end of its flow.
func (b *bundles) Push(owner manifest.Owner) {
	flow, share := bundleFlow{owner.Namespace, b.shares.IsRoutine(owner)}, b.shares.Changes
	if flow.routine {
		share = b.shares.Routine
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue.Push(flow, share, owner)
}

// Len is zero while no flow has room, which makes the workers wait.
func (b *bundles) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.queue.Ready() {
		return 0
	}
	return b.queue.Len()
}

// Pop takes the Bundle whose turn it is.
func (b *bundles) Pop() manifest.Owner {
	b.mu.Lock()
	defer b.mu.Unlock()
	flow, owner := b.queue.Pop()
	b.running[owner] = flow
	return owner
}

func (b *bundles) done(owner manifest.Owner) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue.Done(b.running[owner])
	delete(b.running, owner)
}
