package watches

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxBacklog is how far a watch may fall behind, in stored bytes and beyond its initial events.
	maxBacklog = 32 << 20
	// eventOverhead is what an event counts for besides its stored value.
	eventOverhead = 512
	// After quietTime with no event, the initial events are taken to be over. Not every watch is told when they are.
	quietTime = 250 * time.Millisecond
)

// relay is a user's watch. One goroutine collects the events, and another decodes and sends them one at a time.
type relay struct {
	ctx    context.Context
	stop   context.CancelFunc
	ticket *ticket
	packer *packer

	queue *workqueue.Typed[*queued]
	// backlog is the weight of the events in the queue.
	backlog    atomic.Int64
	maxBacklog int64
	results    chan watch.Event
}

// queued is an event that waits for its client.
type queued struct {
	watch.Event
	weight int64
	// sent is closed once the client has the event. It is nil if nobody waits for that.
	sent chan struct{}
}

func newRelay(ctx context.Context, t *ticket, p *packer, maxBacklog int64) *relay {
	ctx, stop := context.WithCancel(ctx)
	return &relay{
		ctx: ctx, stop: stop, ticket: t, packer: p,
		queue: workqueue.NewTyped[*queued](), maxBacklog: maxBacklog, results: make(chan watch.Event),
	}
}

// ResultChan implements watch.Interface.
func (r *relay) ResultChan() <-chan watch.Event { return r.results }

// Stop implements watch.Interface.
func (r *relay) Stop() { r.stop() }

// collect takes events from the storage as they come, because etcd's client would buffer them without a limit.
// It calls started when the initial events are over.
func (r *relay) collect(source watch.Interface, quiet clock.Timer, started func()) {
	defer r.queue.ShutDown()
	defer source.Stop()
	defer quiet.Stop()
	defer started()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-quiet.C():
			started()
		case event, open := <-source.ResultChan():
			if !open || !r.enqueue(event) {
				return
			}
			// All initial events are additions.
			if event.Type != watch.Added {
				started()
			}
			quiet.Reset(quietTime)
		}
	}
}

// enqueue reports whether the watch goes on. One that has fallen behind ends, and its client resumes where it was.
func (r *relay) enqueue(event watch.Event) bool {
	next := &queued{Event: event, weight: eventOverhead}
	if object, isPacked := event.Object.(*packed); isPacked {
		// The selectors have been applied.
		object.Labels = nil
		next.weight += int64(len(object.stored.Value()))
	} else if event.Type != watch.Bookmark {
		// This event comes decoded from a watch cache, which has a bounded buffer of its own. Waiting until it is
		// sent makes the later events wait there.
		next.sent = make(chan struct{})
	}
	if r.backlog.Add(next.weight) > r.maxBacklog {
		return false
	}
	r.queue.Add(next)
	if next.sent != nil {
		select {
		case <-next.sent:
		case <-r.ctx.Done():
		}
	}
	return true
}

// send passes the queued events on until the queue is shut down and empty, or an event cannot be sent.
func (r *relay) send() {
	defer close(r.results)
	defer r.stop()
	for {
		next, ended := r.queue.Get()
		if ended {
			return
		}
		event := r.prepare(next.Event)
		if r.ctx.Err() != nil {
			return
		}
		select {
		case r.results <- event:
		case <-r.ctx.Done():
			return
		}
		r.queue.Done(next)
		r.backlog.Add(-next.weight)
		if next.sent != nil {
			close(next.sent)
		}
		if event.Type == watch.Error {
			return
		}
	}
}

// prepare returns an event with its object decoded, or an error event if that would exceed the user's limit.
func (r *relay) prepare(event watch.Event) watch.Event {
	if event.Type == watch.Bookmark || event.Type == watch.Error {
		return event
	}
	object, err := r.objectOf(event)
	if err != nil {
		return errorEvent(apierrors.NewInternalError(err))
	}
	content := manifest.ContentOf(object)
	if content != nil && r.ticket.metadataOnly {
		*content = v1alpha1.Content{}
	}
	// Every kind of the API has a protobuf form, and so a size.
	size := object.(interface{ Size() int }).Size()
	if !r.ticket.reserve(int64(size)) {
		return errorEvent(tooMany(
			"the largest events of a user's watches may take %d MiB together, and those of all users %d MiB",
			maxBytesPerUser>>20, maxBytes>>20))
	}
	return watch.Event{Type: event.Type, Object: object}
}

// objectOf returns the object of an event, which nobody else holds.
func (r *relay) objectOf(event watch.Event) (runtime.Object, error) {
	done, err := r.ticket.takeTurn(r.ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	switch object := event.Object.(type) {
	case *packed:
		return r.packer.unpack(r.ctx, object)
	case runtime.CacheableObject:
		return object.GetObject(), nil
	}
	return event.Object, nil
}

func errorEvent(err *apierrors.StatusError) watch.Event {
	return watch.Event{Type: watch.Error, Object: &err.ErrStatus}
}
