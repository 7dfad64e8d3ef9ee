package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// Write is one change that a cluster has stored.
type Write struct {
	Cluster string
	// Object is what was stored, or what was there last if it is Deleted.
	Object  *unstructured.Unstructured
	Deleted bool
}

// Journal follows the etcd that the kube-apiservers share. Unlike a watch of each, it has the writes
// of all of them in one order, and has no gap when one of them is stopped.
type Journal struct {
	client *clientv3.Client
	// seen is the revision up to which all writes have been shown.
	seen    atomic.Int64
	failure error
	done    chan struct{}
}

// OpenJournal shows visit each write from now on to an object that has some text in its namespace, name or group.
// It covers the clusters that were started together with the first member.
func (f *Fleet) OpenJournal(ctx context.Context, text string, visit func(Write)) (*Journal, error) {
	client, err := f.Members[0].etcd.connect()
	if err != nil {
		return nil, err
	}
	j := &Journal{client: client, done: make(chan struct{})}
	now, err := j.revision(ctx)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	j.seen.Store(now)
	go func() {
		defer close(j.done)
		// Every key is watched, so that every revision is seen.
		j.failure = j.follow(client.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(now+1), clientv3.WithPrevKV()), []byte(text), visit)
	}()
	return j, nil
}

func (j *Journal) follow(answers clientv3.WatchChan, text []byte, visit func(Write)) error {
	for answer := range answers {
		if err := answer.Err(); err != nil {
			return err
		}
		for _, event := range answer.Events {
			if bytes.Contains(event.Kv.Key, text) {
				write, err := writeOf(event)
				if err != nil {
					return fmt.Errorf("decoding %s: %w", event.Kv.Key, err)
				}
				visit(write)
			}
			j.seen.Store(event.Kv.ModRevision)
		}
	}
	return errors.New("it has been closed")
}

func writeOf(event *clientv3.Event) (write Write, _ error) {
	write.Cluster, _, _ = strings.Cut(string(event.Kv.Key[1:]), "/")
	write.Object, write.Deleted = &unstructured.Unstructured{}, event.Type == clientv3.EventTypeDelete
	value := event.Kv.Value
	if write.Deleted {
		value = event.PrevKv.Value
	}
	// CRDs and their instances are stored as JSON, and the built-in kinds as protobuf.
	if bytes.HasPrefix(value, []byte("{")) {
		return write, write.Object.UnmarshalJSON(value)
	}
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(value, nil, nil)
	if err == nil {
		write.Object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	}
	return write, err
}

func (j *Journal) revision(ctx context.Context) (int64, error) {
	answer, err := j.client.Get(ctx, "/")
	if err != nil {
		return 0, err
	}
	return answer.Header.Revision, nil
}

// CatchUp returns once every write that was stored before the call has been shown.
func (j *Journal) CatchUp(ctx context.Context) error {
	now, err := j.revision(ctx)
	for err == nil && j.seen.Load() < now {
		select {
		case <-j.done:
			err = fmt.Errorf("the journal has ended: %w", j.failure)
		case <-time.After(time.Millisecond):
		}
	}
	return err
}

// Close returns once no more writes are shown.
func (j *Journal) Close() {
	_ = j.client.Close() // It reports only that its context has ended.
	<-j.done
}
