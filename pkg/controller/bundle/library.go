package bundle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/artifact/repository"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// collectEvery is how often archives that no pin needs are looked for. One is deleted the second time that it is found so.
const collectEvery = 30 * time.Second

// library fetches archives, keeps them in the hub, and deletes those that no Bundle has a pin of.
type library struct {
	fetcher *repository.Fetcher
	parts   federation.ChartPartInterface
	names   metadata.ResourceInterface
	usage   *quota.Ledger

	// refetches lets all members share one attempt at an archive that has been lost, and failures its error.
	refetches singleflight.Group
	failures  *utilcache.Expiring

	// deleting is held while an archive is deleted, and shared while one is stored.
	deleting sync.RWMutex
	mu       sync.Mutex
	// stored has the digests that the hub may have. The value is true once an archive has been found with no pin.
	stored map[string]bool
	listed bool
}

func newLibrary(options Options) *library {
	api := options.Hub.FederationV1alpha1()
	return &library{
		fetcher: repository.NewFetcher(api.Integrations(), options.Host.CoreV1(), options.Namespace, true),
		parts:   api.ChartParts(), names: options.HubMetadata.Resource(v1alpha1.SchemeGroupVersion.WithResource("chartparts")),
		usage: options.Usage, failures: utilcache.NewExpiring(), stored: map[string]bool{},
	}
}

// fetch stores an archive for a Bundle that has room for it, and returns its pin.
func (l *library) fetch(ctx context.Context, owner manifest.Owner, source chart.Source) (v1alpha1.ChartPin, error) {
	archive, err := l.fetcher.Fetch(ctx, owner, source)
	if err == nil {
		record := l.usage.Get(quota.Key{Owner: owner})
		record.Stored += int64(len(archive))
		err = l.usage.Admit(quota.Key{Owner: owner}, record, true)
	}
	if err != nil {
		return v1alpha1.ChartPin{}, err
	}
	return source.Pin(archive), l.store(ctx, archive)
}

func (l *library) store(ctx context.Context, archive []byte) error {
	l.deleting.RLock()
	defer l.deleting.RUnlock()
	l.keep(chart.Digest(archive))
	return archives.Write(ctx, l.parts, archive)
}

// keep saves an archive from the next collection.
func (l *library) keep(digest string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stored[digest] = false
}

// archives returns that of each chart of a revision, given its pins.
func (l *library) archives(owner manifest.Owner, content *v1alpha1.Content, pins []v1alpha1.ChartPin) []chart.Archive {
	all := make([]chart.Archive, len(pins))
	for i, pin := range pins {
		if inline := content.Charts[i].Archive; len(inline) > 0 {
			all[i] = chart.Inline(inline)
		} else {
			all[i] = chart.Archive{Digest: pin.Digest, Read: func(ctx context.Context) ([]byte, error) { return l.read(ctx, owner, pin) }}
		}
	}
	return all
}

// read fetches the very same archive again if the hub has lost it.
func (l *library) read(ctx context.Context, owner manifest.Owner, pin v1alpha1.ChartPin) ([]byte, error) {
	archive, err := archives.Read(ctx, l.parts, pin)
	if !errors.Is(err, archives.ErrMissing) {
		return archive, err
	}
	key := owner.String() + " " + pin.Digest
	if failure, failed := l.failures.Get(key); failed {
		return nil, failure.(error)
	}
	_, err, _ = l.refetches.Do(key, func() (any, error) {
		archive, err := l.fetcher.Fetch(ctx, owner, chart.PinnedSource(pin))
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w, and cannot fetch it again: %w", archives.ErrMissing, err)
			l.failures.Set(key, err, lastJobRetry)
		} else if err == nil {
			err = l.store(ctx, archive)
		}
		return nil, err
	})
	if err != nil {
		return nil, err
	}
	return archives.Read(ctx, l.parts, pin)
}

// collectArchives deletes those that are not needed. At rest it makes no request.
func (c *Controller) collectArchives(ctx context.Context) {
	pinned, complete := c.cache.pinned()
	if !complete {
		return
	}
	if err := c.library.collect(ctx, pinned); err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "Archives of charts that are no longer needed stay for now")
	}
}

func (l *library) collect(ctx context.Context, pinned sets.Set[string]) error {
	if err := l.listOnce(ctx); err != nil {
		return err
	}
	l.deleting.Lock()
	defer l.deleting.Unlock()
	for _, digest := range l.unneeded(pinned) {
		if err := archives.Delete(ctx, l.parts, digest); err != nil {
			l.keep(digest)
			return err
		}
	}
	return nil
}

// unneeded returns, and forgets, the digests that have no pin for the second time in a row.
func (l *library) unneeded(pinned sets.Set[string]) (digests []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for digest := range pinned {
		l.stored[digest] = false
	}
	for digest, before := range l.stored {
		if l.stored[digest] = !pinned.Has(digest); before {
			digests = append(digests, digest)
			delete(l.stored, digest)
		}
	}
	return digests
}

// listOnce finds the archives that an earlier process has stored.
func (l *library) listOnce(ctx context.Context) error {
	if l.listed {
		return nil
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return l.names.List(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(part runtime.Object) error {
		l.keep(chart.DigestOfPart(part.(metav1.Object).GetName()))
		return nil
	})
	l.listed = err == nil
	return err
}
