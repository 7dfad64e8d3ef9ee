package follow

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// digestLifetime is how long the digest of a version is used without asking the repository again.
// If a chart's archive has been collected by then, it is fetched again by that digest when it is first read.
const digestLifetime = 5 * time.Minute

type lookupKey struct {
	version string
	// namespace is set for a chart, because its archive needs room in that namespace.
	namespace string
}

// lookup finds the digest of one version, for all Bundles that want it.
type lookup struct {
	running bool
	// askers are woken when it ends, and when it may be tried again.
	askers sets.Set[manifest.Owner]

	// These are of the last attempt that has ended. It holds until expiresAt.
	blob                             artifact.Blob
	err                              error
	beganAt, expiresAt, failingSince time.Time
}

// lookUp returns a digest that was asked for at or after some time. It does not wait.
func (f *Follower) lookUp(
	c *catalog, owner manifest.Owner, entry artifact.Entry, version string, since time.Time,
) (artifact.Blob, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.Clock.Now()
	key := lookupKey{version: version}
	if entry.Kind == v1alpha1.ArtifactChart {
		key.namespace = owner.Namespace
	}
	l := c.lookups[key]
	if l == nil {
		maps.DeleteFunc(c.lookups, func(_ lookupKey, old *lookup) bool {
			return !old.running && now.After(old.expiresAt.Add(lastRetry))
		})
		l = &lookup{askers: sets.New[manifest.Owner]()}
		c.lookups[key] = l
	}
	counts := !l.expiresAt.IsZero() && !l.beganAt.Before(since)
	isFresh := counts && now.Before(l.expiresAt)
	if isFresh && l.err == nil {
		return l.blob, nil
	}
	l.askers.Insert(owner)
	if !isFresh && !l.running {
		l.running = true
		go f.runLookup(c, l, owner, entry, version)
	}
	// A failure stands while it is tried again, so that it holds up nothing else of the Bundle.
	if l.err != nil && (counts || now.Before(c.quietUntil)) {
		return artifact.Blob{}, sources.EntryFailure(entry, l.err)
	}
	return artifact.Blob{}, artifact.ErrPending
}

func (f *Follower) runLookup(c *catalog, l *lookup, owner manifest.Owner, entry artifact.Entry, version string) {
	f.mu.Lock()
	grant, quietUntil := c.grant, c.quietUntil
	f.mu.Unlock()
	if !f.sleepUntil(c, quietUntil) {
		return
	}
	began := f.Clock.Now()
	var blob artifact.Blob
	var err error
	if entry.Kind == v1alpha1.ArtifactChart {
		blob, err = f.FetchChart(c.life, owner, entry.Source(version, ""))
	} else {
		blob.Digest, err = f.Reader.ImageDigest(c.life, owner, grant, version)
	}

	f.mu.Lock()
	now := f.Clock.Now()
	c.noteBusy(err, now)
	if l.err == nil {
		l.failingSince = now
	}
	expiresAt := now.Add(digestLifetime)
	if err != nil {
		expiresAt = now.Add(backOff(now.Sub(l.failingSince)))
	}
	*l = lookup{
		askers: l.askers, blob: blob, err: err, beganAt: began, expiresAt: expiresAt, failingSince: l.failingSince,
	}
	f.wakeAskers(l)
	f.mu.Unlock()

	if err != nil && f.sleepUntil(c, expiresAt) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !l.running {
			f.wakeAskers(l)
		}
	}
}

func (f *Follower) wakeAskers(l *lookup) {
	for owner := range l.askers {
		f.Wake(owner, true)
	}
	clear(l.askers)
}

// sleepUntil returns false if the catalog has ended first.
func (f *Follower) sleepUntil(c *catalog, end time.Time) bool {
	wait := end.Sub(f.Clock.Now())
	if wait <= 0 {
		return c.life.Err() == nil
	}
	timer := f.Clock.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C():
		return true
	case <-c.life.Done():
		return false
	}
}
