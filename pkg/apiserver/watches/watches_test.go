package watches

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOpenWatchesAreLimitedForEachUser(t *testing.T) {
	limits := NewLimits()
	var last func()
	for i := range maxOpenPerUser {
		_, done, err := limits.Admit(t.Context(), fmt.Sprint("system:serviceaccount:shop:account-", i), false)
		if err != nil {
			t.Fatal(err)
		}
		last = done
	}
	if _, _, err := limits.Admit(t.Context(), "system:serviceaccount:shop:another", false); !apierrors.IsTooManyRequests(err) {
		t.Errorf("another account of the same namespace got %v", err)
	}
	if _, _, err := limits.Admit(t.Context(), "alice", false); err != nil {
		t.Errorf("another user got %v", err)
	}
	last()
	if _, _, err := limits.Admit(t.Context(), "system:serviceaccount:shop:another", false); err != nil {
		t.Errorf("after one watch had ended, the next got %v", err)
	}
}

// counting is a transformer that changes nothing, and counts the values that are read.
type counting struct {
	value.Transformer
	reads atomic.Int32
}

func (c *counting) TransformFromStorage(_ context.Context, stored []byte, _ value.Context) ([]byte, bool, error) {
	c.reads.Add(1)
	return stored, false, nil
}

// rig is a relay, and a stand-in for the generic storage below it.
type rig struct {
	*relay
	t           *testing.T
	source      *watch.FakeWatcher
	transformer *counting
	done        func()
}

func newRig(t *testing.T, limits *Limits, user string, metadataOnly bool) *rig {
	ctx, done, err := limits.Admit(t.Context(), user, metadataOnly)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, source: watch.NewFake(), transformer: &counting{}, done: done}
	codec := runtime.NoopEncoder{Decoder: scheme.Codecs.UniversalDeserializer()}
	r.relay = newRelay(ctx, ticketOf(ctx), &packer{Transformer: r.transformer, codec: codec, headers: lru.New(1)},
		maxBacklog)
	go r.collect(r.source, clock.RealClock{}.NewTimer(quietTime), func() {})
	go r.send()
	return r
}

// store has the storage report a Bundle with a manifest of some size.
func (r *rig) store(version, size int) {
	stored := fmt.Sprintf(`{"apiVersion":%q,"kind":"Bundle","metadata":{"name":"a"},"spec":{"resources":[{"a":%q}]}}`,
		v1alpha1.SchemeGroupVersion, strings.Repeat("x", size))
	data, _, err := r.packer.TransformFromStorage(r.ctx, []byte(stored), value.DefaultContext("/a"))
	if err != nil {
		r.t.Fatal(err)
	}
	object, err := runtime.Decode(packedCodec{}, data)
	if err != nil {
		r.t.Fatal(err)
	}
	object.(*packed).ResourceVersion = fmt.Sprint(version)
	r.source.Modify(object)
	synctest.Wait()
}

func TestAWatchThatFallsBehindDecodesOneEventAheadAndEndsWithoutAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, NewLimits(), "alice", false)
		stored := 0
		for !r.source.IsStopped() {
			stored++
			r.store(stored, 1<<20)
		}
		reads := r.transformer.reads.Load()
		if stored != maxBacklog>>20 || reads != 1 {
			t.Errorf("the watch ended after %d events, of which it had decoded %d", stored, reads)
		}
		received := 0
		for event := range r.ResultChan() {
			received++
			if version := event.Object.(*v1alpha1.Bundle).ResourceVersion; version != fmt.Sprint(received) {
				t.Fatalf("event %d has the version %s", received, version)
			}
		}
		if received != stored-1 {
			t.Errorf("got %d events, want %d", received, stored-1)
		}
	})
}

func TestTheLargestEventsOfAUsersWatchesAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := NewLimits()
		const large = maxBytesPerUser * 2 / 5
		open := func(user string, metadataOnly bool, size int) (*rig, error) {
			r := newRig(t, limits, user, metadataOnly)
			r.store(1, size)
			if event := <-r.ResultChan(); event.Type == watch.Error {
				return r, apierrors.FromObject(event.Object)
			}
			return r, nil
		}
		passes := func(what, user string, metadataOnly bool, size int) *rig {
			r, err := open(user, metadataOnly, size)
			if err != nil {
				t.Errorf("%s: %v", what, err)
			}
			return r
		}
		first := passes("the first", "alice", false, large)
		passes("the second", "alice", false, large)
		if _, err := open("alice", false, large); !apierrors.IsTooManyRequests(err) {
			t.Errorf("the third got %v", err)
		}
		passes("a small one", "alice", false, 100)
		passes("one of metadata", "alice", true, large)
		passes("another user's", "bob", false, large)
		first.done()
		passes("one in place of the first", "alice", false, large)
	})
}
