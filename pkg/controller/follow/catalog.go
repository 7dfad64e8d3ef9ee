package follow

import (
	"crypto/sha256"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

// VersionWish is one image or chart of a Bundle.
type VersionWish struct {
	artifact.Entry
	// Idle is true if the Bundle needs nothing of the repository now.
	Idle     bool
	Interval time.Duration
	// Grant is the Bundle's right to read it, unless Denied says why it has none.
	Grant  sources.Grant
	Denied error
}

type catalogKey struct {
	grant [sha256.Size]byte
	chart string
	// lists is false for exact tags, which are only looked up.
	lists bool
}

// catalog is the versions of one image or chart, as one set of credentials reaches them.
type catalog struct {
	poller
	key     catalogKey
	entry   artifact.Entry
	tags    holding
	watches map[manifest.Owner]*watch

	// listing is the last one that was read. It is replaced only if the versions have changed.
	listing *artifact.Listing
	lookups map[lookupKey]*lookup
}

// watch is one Bundle's interest in a catalog.
type watch struct {
	interval time.Duration
	// awaited is the number of the first poll that counts, and since the time from which lookups do.
	awaited uint64
	since   time.Time
}

// watching is the catalogs of one Bundle.
type watching struct {
	occasion Occasion
	catalogs sets.Set[*catalog]
}

// Watch has a Bundle follow some images and charts, and no others. It returns what each has now, and does not wait.
// It must come after a Look.
func (f *Follower) Watch(owner manifest.Owner, wishes []VersionWish, occasion Occasion) []artifact.VersionFinding {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.watchers[owner]
	now := watching{occasion: occasion, catalogs: sets.New[*catalog]()}
	pollNow := occasion != before.occasion && occasion != Occasion{}
	findings := make([]artifact.VersionFinding, len(wishes))
	for i, wish := range wishes {
		switch {
		case wish.Idle:
		case wish.Denied != nil:
			findings[i].Failure = sources.EntryFailure(wish.Entry, wish.Denied)
		default:
			c := f.catalogFor(owner, wish)
			now.catalogs.Insert(c)
			c.watch(owner, wish, pollNow, f.Clock.Now())
			findings[i] = f.findIn(c, owner, wish.Entry)
		}
	}
	for c := range before.catalogs.Difference(now.catalogs) {
		f.leaveCatalog(c, owner)
	}
	f.watchers[owner] = now
	return findings
}

// catalogFor returns the catalog that serves a wish, and starts it if there is none.
func (f *Follower) catalogFor(owner manifest.Owner, wish VersionWish) *catalog {
	key := catalogKey{grant: wish.Grant.Key, chart: wish.Chart, lists: wish.Exact == ""}
	if known := f.catalogs[key]; known != nil {
		return known
	}
	c := &catalog{
		poller: f.newPoller(wish.Grant), key: key, entry: wish.Entry, tags: holding{payer: owner},
		watches: map[manifest.Owner]*watch{}, lookups: map[lookupKey]*lookup{},
	}
	f.catalogs[key] = c
	if key.lists {
		go f.keepPolling(&c.poller, c.interval, func() { f.list(c) })
	}
	return c
}

func (c *catalog) watch(owner manifest.Owner, wish VersionWish, pollNow bool, now time.Time) {
	w := c.watches[owner]
	if w == nil {
		w = &watch{awaited: 1}
		c.watches[owner] = w
	}
	c.grant = wish.Grant
	if w.interval != wish.Interval {
		w.interval = wish.Interval
		c.rethink()
	}
	if pollNow {
		w.awaited = c.requestPoll(now)
		w.since = now
	}
}

func (c *catalog) interval() (interval time.Duration) {
	for _, w := range c.watches {
		interval = shortest(interval, w.interval)
	}
	return interval
}

func (f *Follower) leaveCatalog(c *catalog, owner manifest.Owner) {
	delete(c.watches, owner)
	if len(c.watches) == 0 {
		c.end()
		f.release(&c.tags)
		delete(f.catalogs, c.key)
		return
	}
	for other := range c.watches {
		if c.tags.payer == owner {
			f.passOn(&c.tags, other)
		}
		break
	}
}

// findIn returns what a catalog has for a Bundle now.
func (f *Follower) findIn(c *catalog, owner manifest.Owner, entry artifact.Entry) artifact.VersionFinding {
	w := c.watches[owner]
	switch {
	case c.key.lists && c.ended < w.awaited:
		return artifact.VersionFinding{Pending: true}
	case c.err != nil:
		return artifact.VersionFinding{Failure: sources.EntryFailure(entry, c.err)}
	}
	since := w.since
	lookUp := func(version string) (artifact.Blob, error) { return f.lookUp(c, owner, entry, version, since) }
	return artifact.VersionFinding{Listing: c.listing, LookUp: lookUp}
}

// list reads the versions, and wakes the Bundles if anything has changed or they wait for that.
func (f *Follower) list(c *catalog) {
	f.mu.Lock()
	c.begun++
	payer, grant, held := c.tags.payer, c.grant, c.listing
	f.mu.Unlock()

	listing, err := f.Reader.List(c.life, payer, grant, c.entry)
	if err == nil && listing.Equal(held) {
		listing = held
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if c.life.Err() != nil {
		return
	}
	if err == nil {
		err = f.hold(&c.tags, listing.Bytes(), maps.Keys(c.watches))
	}
	if err == nil {
		c.listing = listing
		metrics.SourcePolls.WithLabelValues("succeeded").Inc()
	} else {
		metrics.SourcePolls.WithLabelValues("failed").Inc()
	}
	hasChanged := c.listing != held || c.describe(err) != c.describe(c.err)
	endedBefore := c.ended
	c.noteEnd(err, f.Clock.Now())
	for owner, w := range c.watches {
		if hasChanged || endedBefore < w.awaited {
			f.Wake(owner, true)
		}
	}
}

// describe returns an error as a Bundle's status would have it, or "" for nil.
func (c *catalog) describe(err error) string {
	if err == nil {
		return ""
	}
	return sources.EntryFailure(c.entry, err).Message
}
