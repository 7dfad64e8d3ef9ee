package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A value can take 1.5 MiB, so a page has few of them unless the last page was small.
const (
	shortPage  = 16
	longPage   = 128
	smallValue = 16 << 10
)

// resource follows the values of one resource. Only its fields damaged and outdated are safe for concurrent use.
type resource struct {
	name, prefix string
	example      runtime.Object
	transport    storagebackend.TransportConfig
	codec        runtime.Codec
	transformer  value.Transformer
	ledger       *quota.Ledger

	// versions has the revision of etcd at which each key was last seen to be written.
	versions map[string]int64
	damaged  damagedValues
	outdated outdatedValues
}

// follow reads all values, calls loaded, and follows their changes until that fails.
func (r *resource) follow(ctx context.Context, connect Connect, loaded func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := connect(ctx, r.transport)
	if err != nil {
		return err
	}
	defer client.Close()
	revision, err := r.readAll(ctx, client)
	if err != nil {
		return err
	}
	loaded()
	// Progress keeps an idle watch from falling behind compaction when it has to reconnect.
	watch := client.Watch(clientv3.WithRequireLeader(ctx), r.prefix,
		clientv3.WithPrefix(), clientv3.WithRev(revision+1), clientv3.WithProgressNotify())
	for changes := range watch {
		if err := changes.Err(); err != nil {
			return err
		}
		for _, event := range changes.Events {
			key := string(event.Kv.Key)
			switch {
			case event.Kv.ModRevision <= r.versions[key]:
				// readAll has seen this change already.
			case event.Type == mvccpb.DELETE:
				r.forget(key)
			default:
				if err := r.record(ctx, event.Kv); err != nil {
					return err
				}
			}
		}
	}
	return errors.New("the watch has ended")
}

// readAll records all values, and returns the revision from which changes may have been missed.
func (r *resource) readAll(ctx context.Context, client *clientv3.Client) (int64, error) {
	unseen := sets.KeySet(r.versions)
	revision, err := r.eachValue(ctx, client, func(stored *mvccpb.KeyValue) error {
		unseen.Delete(string(stored.Key))
		return r.record(ctx, stored)
	})
	if err != nil {
		return 0, err
	}
	for key := range unseen {
		r.forget(key)
	}
	return revision, nil
}

// eachValue visits all values, and returns the revision of etcd at which it began. Each page is
// of the latest revision, so that a compaction meanwhile does not make it start again.
func (r *resource) eachValue(
	ctx context.Context, client clientv3.KV, visit func(*mvccpb.KeyValue) error,
) (int64, error) {
	var revision int64
	from := r.prefix
	end := clientv3.GetPrefixRangeEnd(r.prefix)
	limit := int64(shortPage)
	for {
		page, err := client.Get(ctx, from, clientv3.WithRange(end), clientv3.WithLimit(limit))
		if err != nil {
			return 0, err
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
		limit = longPage
		for _, stored := range page.Kvs {
			if err := visit(stored); err != nil {
				return 0, err
			}
			from = string(stored.Key) + "\x00"
			if len(stored.Value) > smallValue {
				limit = shortPage
			}
		}
		if !page.More {
			return revision, nil
		}
	}
}

func (r *resource) nameOf(key string) (namespace, name string) {
	namespace, name, namespaced := strings.Cut(strings.TrimPrefix(key, r.prefix), "/")
	if !namespaced {
		return "", namespace
	}
	return namespace, name
}

func (r *resource) forget(key string) {
	delete(r.versions, key)
	r.outdated.set(key, false)
	r.damaged.resolve(key)
	namespace, name := r.nameOf(key)
	if inLedger, kept := quota.KeyOf(r.name, namespace, name); kept {
		r.ledger.Put(inLedger, quota.Record{})
	}
}

func (r *resource) record(ctx context.Context, stored *mvccpb.KeyValue) error {
	key := string(stored.Key)
	read, err := r.read(ctx, key, stored.Value)
	r.outdated.set(key, read.outdated)
	switch {
	case err == nil:
		r.damaged.resolve(key)
	case ctx.Err() != nil || lacksKey(stored.Value, err):
		return fmt.Errorf("reading %s: %w", key, err)
	default:
		if err := r.markDamaged(key, stored.Value, err); err != nil {
			return err
		}
	}
	r.versions[key] = stored.ModRevision
	namespace, name := r.nameOf(key)
	inLedger, kept := quota.KeyOf(r.name, namespace, name)
	if !kept {
		return nil
	}
	record := quota.RecordOf(len(stored.Value), read.size)
	bundle, _ := read.object.(*v1alpha1.Bundle)
	if clusterBundle, ok := read.object.(*v1alpha1.ClusterBundle); ok {
		bundle = (*v1alpha1.Bundle)(clusterBundle)
	}
	if bundle != nil {
		record = record.ForBundle(bundle)
		// Most writes change only the status, and then the content need not be weighed again.
		last := r.ledger.Get(inLedger)
		if last.Latest == record.Latest && last.Content.Decoded == record.Content.Decoded {
			record.Weight = last.Weight
		} else {
			record.Weight = int64(manifest.WeighContent(&bundle.Spec.Content))
		}
	}
	r.ledger.Put(inLedger, record)
	return nil
}
