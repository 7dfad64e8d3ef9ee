// Package store follows the raw values in etcd, below the API. From them it keeps the ledger of
// what each namespace uses, and finds the values that cannot be read or have an old encryption key.
package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
)

// Connect returns a client of the etcd that holds a resource.
type Connect func(context.Context, storagebackend.TransportConfig) (*clientv3.Client, error)

// Store follows all resources of the API.
type Store struct {
	Ledger  *quota.Ledger
	connect Connect

	resources []*resource
	loaded    atomic.Bool
}

// New returns a store with no resources.
func New(ledger *quota.Ledger, connect Connect) *Store {
	return &Store{Ledger: ledger, connect: connect}
}

// Add has a resource followed, whose keys begin with prefix. It must be called before Run. It returns
// the transformer for the API to use, which gives a placeholder for a value that cannot be read.
func (s *Store) Add(config *storagebackend.ConfigForResource, prefix string, example runtime.Object) value.Transformer {
	r := &resource{
		name:        config.GroupResource.Resource,
		prefix:      prefix,
		example:     example,
		transport:   config.Transport,
		codec:       config.Codec,
		transformer: config.Transformer,
		ledger:      s.Ledger,
		versions:    map[string]int64{},
	}
	s.resources = append(s.resources, r)
	return standIns{Transformer: config.Transformer, damaged: &r.damaged}
}

// Run follows the resources until ctx ends. It loads one after the other, which bounds the memory that takes.
func (s *Store) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, r := range s.resources {
		loaded := make(chan struct{})
		markLoaded := sync.OnceFunc(func() { close(loaded) })
		running.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				if err := r.follow(ctx, s.connect, markLoaded); ctx.Err() == nil {
					klog.ErrorS(err, "Cannot follow what is stored; reading it again", "resource", r.name)
				}
			}, time.Second)
		})
		select {
		case <-loaded:
		case <-ctx.Done():
			return
		}
	}
	s.loaded.Store(true)
	s.Ledger.MarkLoaded()
}

// CheckLoaded fails until all that is stored has been read once.
func (s *Store) CheckLoaded() error {
	if !s.loaded.Load() {
		return errors.New("what is stored has not been read yet")
	}
	return nil
}
