package notifier

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	// batchSize keeps a transaction well within etcd's limits on its operations and its size.
	batchSize = 32
	// pageSize is how many values are read at once.
	pageSize = 1000
	// storeTimeout bounds one request to etcd.
	storeTimeout = 5 * time.Second
	// storeRetry is the pause after a request that failed.
	storeRetry = 2 * time.Second
)

// store keeps values in etcd, below a prefix. Writes are gathered and made in the background, so that no caller waits.
type store struct {
	etcd        clientv3.KV
	prefix      string
	transformer value.Transformer
	mayWrite    func() error

	// flushing keeps an older value of a key from being written after a newer one.
	flushing sync.Mutex
	changed  chan struct{}

	mu sync.Mutex
	// unwritten has the latest value of each key that etcd does not have yet, or nil if the key is to be deleted.
	unwritten map[string][]byte
}

func (s *store) put(key string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unwritten[key] = data
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *store) delete(key string) { s.put(key, nil) }

// storedValue is a key without the prefix, and its value. That is nil if it cannot be decrypted.
type storedValue struct {
	key  string
	data []byte
}

// load returns all values, sorted by key.
func (s *store) load(ctx context.Context) ([]storedValue, error) {
	var all []storedValue
	from := s.prefix
	end := clientv3.GetPrefixRangeEnd(s.prefix)
	for {
		bounded, cancel := context.WithTimeout(ctx, storeTimeout)
		page, err := s.etcd.Get(bounded, from, clientv3.WithRange(end), clientv3.WithLimit(pageSize))
		cancel()
		if err != nil {
			return nil, fmt.Errorf("reading the notifications that wait: %w", err)
		}
		for _, stored := range page.Kvs {
			key := strings.TrimPrefix(string(stored.Key), s.prefix)
			dataContext := value.DefaultContext(stored.Key)
			data, outdated, err := s.transformer.TransformFromStorage(ctx, stored.Value, dataContext)
			if err != nil && strings.HasPrefix(string(stored.Value), "k8s:enc:kms:") {
				// The KMS plugin may only be down, and a value that cannot be read would be dropped.
				return nil, fmt.Errorf("decrypting the notification %s: %w", key, err)
			}
			if err != nil {
				data = nil
			} else if outdated {
				// The key that the value is encrypted with is being retired, so the value is written again.
				s.put(key, data)
			}
			all = append(all, storedValue{key, data})
			from = string(stored.Key) + "\x00"
		}
		if !page.More {
			return all, nil
		}
	}
}

// run writes what is put, until ctx ends.
func (s *store) run(ctx context.Context, clock clock.Clock) {
	var retry <-chan time.Time
	changed := s.changed
	for {
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
		changed = s.changed
		retry = nil
		err := s.flush(ctx)
		if err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Notifications are only in memory for now")
			// Further changes are ignored until the pause is over, so that a failing etcd is not called for each.
			changed = nil
			retry = clock.After(storeRetry)
		}
	}
}

// flush writes all that was put before it was called, in the order of the keys.
func (s *store) flush(ctx context.Context) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	values := s.unwritten
	s.unwritten = map[string][]byte{}
	s.mu.Unlock()

	for keys := range slices.Chunk(slices.Sorted(maps.Keys(values)), batchSize) {
		if err := s.write(ctx, keys, values); err != nil {
			s.putBack(values)
			return fmt.Errorf("storing notifications: %w", err)
		}
		for _, key := range keys {
			delete(values, key)
		}
	}
	return nil
}

// putBack leaves values for the next flush, unless newer ones have been put meanwhile.
func (s *store) putBack(values map[string][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(values, s.unwritten)
	s.unwritten = values
}

func (s *store) write(ctx context.Context, keys []string, values map[string][]byte) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var operations []clientv3.Op
	for _, key := range keys {
		path := s.prefix + key
		if values[key] == nil {
			operations = append(operations, clientv3.OpDelete(path))
			continue
		}
		data, err := s.transformer.TransformToStorage(ctx, values[key], value.DefaultContext(path))
		if err != nil {
			return err
		}
		operations = append(operations, clientv3.OpPut(path, string(data)))
	}
	if err := s.mayWrite(); err != nil {
		return err
	}
	_, err := s.etcd.Txn(ctx).Then(operations...).Commit()
	return err
}
