package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/simulated"
)

const (
	// batchLabel is on every object and Bundle, and tells which measurement it belongs to.
	batchLabel = "batch"
	// drifted is the value of a ConfigMap that has yet to be repaired.
	drifted = "drifted"
)

// arrivals notes which objects the members have been seen to get.
type arrivals struct {
	// expected maps the value of batchLabel to an *expectation.
	expected sync.Map
	// reached has the names of the members that got anything.
	reached sync.Map
}

// expectation waits for a number of distinct pairs of member and object.
type expectation struct {
	count int
	done  chan struct{}

	mu   sync.Mutex
	seen map[[4]string]struct{}
	last time.Time
}

func (a *arrivals) expect(batch string, count int) *expectation {
	e := &expectation{count: count, done: make(chan struct{}), seen: map[[4]string]struct{}{}}
	a.expected.Store(batch, e)
	return e
}

func (a *arrivals) saw(arrival simulated.Arrival) {
	a.reached.LoadOrStore(arrival.Member, true)
	found, ok := a.expected.Load(arrival.Labels[batchLabel])
	if !ok {
		return
	}
	e := found.(*expectation)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.seen == nil {
		return
	}
	e.seen[[4]string{arrival.Member, arrival.Resource, arrival.Namespace, arrival.Name}] = struct{}{}
	if len(e.seen) == e.count {
		e.seen = nil
		e.last = time.Now()
		close(e.done)
	}
}

// members returns the members that got anything, in no order.
func (a *arrivals) members() (names []string) {
	for name := range a.reached.Range {
		names = append(names, name.(string))
	}
	return names
}

// wait returns when the last of the objects arrived.
func (e *expectation) wait(ctx context.Context) (time.Time, error) {
	select {
	case <-e.done:
		return e.last, nil
	case <-ctx.Done():
		e.mu.Lock()
		defer e.mu.Unlock()
		return time.Time{}, fmt.Errorf(
			"%w, with %d of %d objects in the members", context.Cause(ctx), len(e.seen), e.count,
		)
	}
}

// follow watches the ConfigMaps of a real member until ctx ends.
func (a *arrivals) follow(ctx context.Context, member *fleet.Cluster, fail func(error)) error {
	configMaps := member.Client.CoreV1().ConfigMaps(namespace)
	list, err := configMaps.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	source := &cache.ListWatch{WatchFuncWithContext: configMaps.Watch}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, source)
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			object, ok := event.Object.(*corev1.ConfigMap)
			if ok && event.Type != watch.Deleted && object.Data["value"] != drifted {
				a.saw(simulated.Arrival{Member: member.Name, Name: object.Name, Labels: object.Labels})
			}
		}
		fail(fmt.Errorf("the watch on %s ended", member.Name))
	}()
	return nil
}
