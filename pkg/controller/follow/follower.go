// Package follow polls the sources of Bundles, and builds what each Bundle reads from a new commit. Bundles with the
// same repository, ref and credentials share one feed, and so one poll and one fetch. Those that read the same path
// share its build. In the same way, those with the same image or chart share one catalog, which lists its versions.
// The package writes no Bundle: it only wakes those for which there is news.
package follow

import (
	"context"
	"iter"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Reader calls repositories and builds, as a *sources.Reader does.
type Reader interface {
	Talk(context.Context, manifest.Owner, sources.Grant, func(checkout.Remote) error) error
	Build(context.Context, manifest.Owner, *checkout.Checkout, artifact.Item, sources.Built) (sources.Built, error)
	List(context.Context, manifest.Owner, sources.Grant, artifact.Entry) (*artifact.Listing, error)
	ImageDigest(ctx context.Context, owner manifest.Owner, grant sources.Grant, tag string) (string, error)
}

// Options are what a Follower works with. Wake and Moved are called with its lock held, and must not wait.
type Options struct {
	// Life ends all polls and builds.
	Life   context.Context
	Reader Reader
	Clock  clock.Clock
	// FetchChart fetches the archive of a chart for a Bundle, and stores it.
	FetchChart func(context.Context, manifest.Owner, artifact.Source) (artifact.Blob, error)
	// Memory bounds the files, lists and builds that are held for one namespace.
	Memory int64
	// Wake has a Bundle decided again. If that is not urgent, nothing but its status would change.
	Wake func(owner manifest.Owner, urgent bool)
	// Moved says that Lagging may give another answer.
	Moved func()
	// Report says that calls through an Integration have begun to work, or to fail.
	Report func(integration string, failure error)
}

// Follower follows the sources of all Bundles.
type Follower struct {
	Options
	memory *budget.Allowance[*holding]

	// reporting is held while an Integration is reported on. It is taken before mu.
	reporting sync.Mutex

	// mu guards all feeds, jobs, subscriptions and catalogs too.
	mu       sync.Mutex
	feeds    map[feedKey]*feed
	bundles  map[manifest.Owner]*following
	catalogs map[catalogKey]*catalog
	watchers map[manifest.Owner]watching
	// reported says of each Integration whether it was last reported to work.
	reported map[string]bool
}

// following is what one Bundle follows.
type following struct {
	occasion      Occasion
	subscriptions []*subscription
}

// New returns a Follower. It sends no request.
func New(options Options) *Follower {
	return &Follower{
		Options:  options,
		memory:   budget.NewAllowance[*holding](options.Memory),
		feeds:    map[feedKey]*feed{},
		bundles:  map[manifest.Owner]*following{},
		catalogs: map[catalogKey]*catalog{},
		watchers: map[manifest.Owner]watching{},
		reported: map[string]bool{},
	}
}

// Wish is one source of a Bundle.
type Wish struct {
	artifact.Reading
	// Grant is the Bundle's right to read it, unless Denied says why it has none.
	Grant  sources.Grant
	Denied error
}

// Occasion is a reason to poll at once. Each new one gets findings only from polls that began after it.
// The zero value is no reason.
type Occasion struct {
	// Bundle tells a Bundle from an earlier one of the same name.
	Bundle string
	// Refresh is the number of a request, and Revision that of a revision which is not resolved.
	Refresh, Revision int64
}

// Look has a Bundle follow some sources, and no others. It returns what each has now, and does not wait.
func (f *Follower) Look(owner manifest.Owner, wishes []Wish, occasion Occasion) []sources.Found {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.bundles[owner]
	if before == nil {
		before = &following{}
	}
	now := &following{occasion: occasion}
	f.bundles[owner] = now
	pollNow := occasion != before.occasion && occasion != Occasion{}
	var found []sources.Found
	for _, wish := range wishes {
		s := before.take(wish)
		if s == nil {
			s = f.subscribe(owner, wish)
		}
		s.update(wish)
		if pollNow && s.feed != nil {
			s.awaited = s.feed.requestPoll(f.Clock.Now())
		}
		now.subscriptions = append(now.subscriptions, s)
		has := s.find()
		s.told = summaryOf(has)
		found = append(found, has)
	}
	// The old subscriptions end last, so that a feed which the new ones need too keeps its files.
	for _, s := range before.subscriptions {
		f.unsubscribe(s)
	}
	return found
}

// take removes and returns the subscription that serves a wish, or nil.
func (b *following) take(wish Wish) *subscription {
	for i, s := range b.subscriptions {
		if s.serves(wish) {
			b.subscriptions = append(b.subscriptions[:i], b.subscriptions[i+1:]...)
			return s
		}
	}
	return nil
}

// Settle notes how far a Bundle's stored status has come with each source of its last Look.
func (f *Follower) Settle(owner manifest.Owner, positions []artifact.Position) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, s := range f.bundles[owner].subscriptions {
		before, wasPaused := s.resolved, s.position.Paused
		if positions[i].Commit != s.position.Commit || positions[i].Yield != s.position.Yield {
			s.resolved = positions[i].Commit
		}
		s.position = positions[i]
		s.catchUp(s.find())
		if s.resolved != before || s.position.Paused != wasPaused {
			f.Moved()
		}
	}
}

// Forget has a Bundle follow nothing.
func (f *Follower) Forget(owner manifest.Owner) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bundles[owner] == nil {
		return
	}
	for _, s := range f.bundles[owner].subscriptions {
		f.unsubscribe(s)
	}
	for c := range f.watchers[owner].catalogs {
		f.leaveCatalog(c, owner)
	}
	delete(f.bundles, owner)
	delete(f.watchers, owner)
	f.Moved()
}

// Owners returns the Bundles that follow anything.
func (f *Follower) Owners() []manifest.Owner {
	f.mu.Lock()
	defer f.mu.Unlock()
	owners := make([]manifest.Owner, 0, len(f.bundles))
	for owner := range f.bundles {
		owners = append(owners, owner)
	}
	return owners
}

// Built returns the build of an artifact if a source of the Bundle yields that now.
func (f *Follower) Built(owner manifest.Owner, digest string) (sources.Built, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bundles[owner] == nil {
		return sources.Built{}, false
	}
	for _, s := range f.bundles[owner].subscriptions {
		for _, j := range s.jobs {
			if j.built.Blob.Digest == digest {
				return j.built, true
			}
		}
	}
	return sources.Built{}, false
}

// Data returns the bytes of an artifact if a source of the Bundle yields them now, or nil.
func (f *Follower) Data(owner manifest.Owner, digest string) []byte {
	if built, isAtHand := f.Built(owner, digest); isAtHand {
		return built.Data
	}
	return nil
}

// holding is some memory, with the Bundle whose namespace is charged for it and whose turns it uses.
type holding struct {
	payer manifest.Owner
	bytes int64
}

// hold changes the size of a holding that some Bundles share. If its payer's namespace has no room, another of them
// pays, so that one tenant who is full stops no other. It fails only if none has room.
func (f *Follower) hold(h *holding, bytes int64, users iter.Seq[manifest.Owner]) error {
	if f.memory.Set(h.payer.Namespace, h, bytes) {
		h.bytes = bytes
		return nil
	}
	f.release(h)
	for user := range users {
		if f.memory.Set(user.Namespace, h, bytes) {
			*h = holding{payer: user, bytes: bytes}
			return nil
		}
	}
	f.memory.Set(h.payer.Namespace, h, h.bytes)
	// Bundles of several namespaces may get this message, so it names none.
	return budget.Exceeded("the sources of this namespace would take more than %d MiB of memory; "+
		"follow fewer or smaller repositories, or have --namespace-decoded-size raised", f.Memory>>20)
}

// release has a holding's payer charged for it no longer.
func (f *Follower) release(h *holding) { f.memory.Set(h.payer.Namespace, h, 0) }

// passOn has another Bundle pay for a holding. If its namespace has no room, hold finds that out at the next change.
func (f *Follower) passOn(h *holding, payer manifest.Owner) {
	f.release(h)
	h.payer = payer
	f.memory.Set(payer.Namespace, h, h.bytes)
}

// shortest returns the shorter of two intervals, of which the first may be unset.
func shortest(a, b time.Duration) time.Duration {
	if a == 0 {
		return b
	}
	return min(a, b)
}
