package store

import (
	"context"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/klog/v2"
)

const (
	// reencryptPause is how often the leader looks whether any value is outdated.
	reencryptPause = time.Second
	// reencryptRate is how many bytes are written again each second. It lets etcd's compaction keep up.
	reencryptRate = 4 << 20
)

// outdatedValues has the etcd keys of the values that are not encrypted as a new write would be.
type outdatedValues struct {
	mu   sync.Mutex
	keys sets.Set[string]
}

func (o *outdatedValues) set(key string, outdated bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !outdated {
		o.keys.Delete(key)
		return
	}
	if o.keys == nil {
		o.keys = sets.New[string]()
	}
	o.keys.Insert(key)
}

func (o *outdatedValues) list() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.keys.UnsortedList()
}

// Reencrypt writes each value again that is not encrypted with the first key, until ctx ends. That lets an old key
// be retired, although revisions and ChartParts cannot be updated through the API. Only the leader may call it:
// while the replicas are being restarted they differ in their first key, and would undo each other's work.
func (s *Store) Reencrypt(ctx context.Context) {
	limiter := rate.NewLimiter(reencryptRate, reencryptRate)
	announced := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !s.loaded.Load() {
			return
		}
		outdated := 0
		for _, r := range s.resources {
			keys := r.outdated.list()
			outdated += len(keys)
			err := r.reencrypt(ctx, s.connect, limiter, keys)
			if err != nil && ctx.Err() == nil {
				klog.ErrorS(err, "Cannot encrypt stored values with the first key", "resource", r.name)
			}
		}
		if outdated > 0 {
			klog.InfoS("Some stored values were not encrypted with the first key", "values", outdated)
		} else if !announced {
			klog.InfoS("Every stored value is encrypted with the first key")
		}
		announced = outdated == 0
	}, reencryptPause)
}

func (r *resource) reencrypt(ctx context.Context, connect Connect, limiter *rate.Limiter, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	client, err := connect(ctx, r.transport)
	if err != nil {
		return err
	}
	defer client.Close()
	for _, key := range keys {
		size, err := r.reencryptValue(ctx, client, key)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		if err := limiter.WaitN(ctx, min(size, limiter.Burst())); err != nil {
			return err
		}
	}
	return nil
}

// reencryptValue returns how many bytes it sent. The content stays as it is.
func (r *resource) reencryptValue(ctx context.Context, client clientv3.KV, key string) (int, error) {
	found, err := client.Get(ctx, key)
	if err != nil || len(found.Kvs) == 0 {
		return 0, err
	}
	stored := found.Kvs[0]
	data, outdated, err := r.transformer.TransformFromStorage(ctx, stored.Value, value.DefaultContext(key))
	if err != nil || !outdated {
		return 0, err
	}
	encrypted, err := r.transformer.TransformToStorage(ctx, data, value.DefaultContext(key))
	if err != nil {
		return 0, err
	}
	// Any write that comes in between wins, so this is safe even for a leader that has been replaced.
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", stored.ModRevision)
	_, err = client.Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, string(encrypted))).Commit()
	return len(encrypted), err
}
