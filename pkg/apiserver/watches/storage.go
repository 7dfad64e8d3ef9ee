package watches

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
)

// chartPartsBytes is what all ChartParts together are taken to weigh: the default size of the store.
const chartPartsBytes = 2 << 30

// Options makes the storage of every resource keep the watches that Limits has admitted within those limits.
type Options struct {
	Inner  generic.RESTOptionsGetter
	Ledger *quota.Ledger
	Clock  clock.Clock
}

// GetRESTOptions implements generic.RESTOptionsGetter.
func (o Options) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	packer := &packer{headers: lru.New(maxHeaders)}
	wrap := func(inner storage.Interface) storage.Interface {
		return bounded{Interface: inner, resource: resource.Resource, packer: packer, ledger: o.Ledger, clock: o.Clock}
	}
	options, err := registry.Wrapping{Options: o.Inner, Wrap: wrap}.GetRESTOptions(resource, example)
	// With no example, the generic server only asks how a resource is stored.
	if err != nil || example == nil {
		return options, err
	}
	config := *options.StorageConfig
	packer.Transformer = config.Transformer
	packer.codec = config.Codec
	config.Transformer = packer
	config.Codec = packedCodec{config.Codec}
	options.StorageConfig = &config
	return options, nil
}

// bounded is the storage of one resource.
type bounded struct {
	storage.Interface
	resource string
	packer   *packer
	ledger   *quota.Ledger
	clock    clock.Clock
}

// Watch implements storage.Interface.
func (b bounded) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	t := ticketOf(ctx)
	if t == nil {
		return b.Interface.Watch(ctx, key, options)
	}
	initialBytes := b.initialBytes(ctx, options)
	started, err := t.start(ctx, initialBytes)
	if err != nil {
		return nil, err
	}
	if !options.Predicate.Empty() {
		ctx = context.WithValue(ctx, selectsKey{}, true)
	}
	source, err := b.Interface.Watch(ctx, key, options)
	if err != nil {
		started()
		return nil, err
	}
	r := newRelay(ctx, t, b.packer, initialBytes+maxBacklog)
	go r.collect(source, b.clock.NewTimer(quietTime), started)
	go r.send()
	return r, nil
}

// initialBytes returns about how large the objects are that a watch reads before it follows their changes.
func (b bounded) initialBytes(ctx context.Context, options storage.ListOptions) int64 {
	wanted := options.ResourceVersion == "" || options.ResourceVersion == "0"
	if options.SendInitialEvents != nil {
		wanted = *options.SendInitialEvents
	}
	if !wanted {
		return 0
	}
	namespace := request.NamespaceValue(ctx)
	if !options.Recursive {
		name, _ := options.Predicate.MatchesSingle()
		key, known := quota.KeyOf(b.resource, namespace, name)
		if !known {
			return 0
		}
		return b.ledger.Get(key).Decoded
	}
	if scope, known := quota.ScopeOf(b.resource, namespace); known {
		return b.ledger.Measure(scope)
	}
	if b.resource == "chartparts" {
		// The ledger has no record of these.
		return chartPartsBytes
	}
	return 0
}
