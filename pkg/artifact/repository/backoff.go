package repository

import (
	"crypto/sha256"
	"fmt"
	"time"

	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// A fetch that fails is not repeated for as long as it has been failing, but within these bounds.
	shortestBackoff = time.Second
	longestBackoff  = 10 * time.Minute
	// longestRetryAfter bounds the wait that a server can ask for.
	longestRetryAfter = time.Hour
	// forgetAfter is how long after its wait a failure still counts. A Bundle that wants the chart asks well before.
	forgetAfter        = 5 * time.Minute
	rememberedFailures = 10_000
)

// settings is a digest of what an administrator can change to mend a fetch.
type settings [sha256.Size]byte

// settingsOf covers all Integrations, and not only the one in use, because each allows redirects to its host.
func settingsOf(all []v1alpha1.Integration, secretVersion string) settings {
	digest := sha256.New()
	fmt.Fprintln(digest, secretVersion)
	for i := range all {
		fmt.Fprintln(digest, all[i].UID, all[i].Generation)
	}
	return settings(digest.Sum(nil))
}

// attempt is the same for fetches that would fail alike.
type attempt struct {
	namespace string
	source    artifact.Source
	settings  settings
}

// anyOfRepository stands for all attempts at the same repository, whatever their namespace and chart.
func (a attempt) anyOfRepository() attempt {
	return attempt{source: artifact.Source{Repository: a.source.Repository}, settings: a.settings}
}

type failure struct {
	err          error
	since, until time.Time
}

// backoff remembers failures, so that a repository is spared while Bundles keep asking for their charts.
type backoff struct {
	// failures maps an attempt to its last failure.
	failures *lru.Cache
}

func newBackoff() *backoff { return &backoff{lru.New(rememberedFailures)} }

func (b *backoff) last(a attempt) failure {
	value, _ := b.failures.Get(a)
	last, _ := value.(failure)
	return last
}

// check returns the last error if it is too early for another attempt.
func (b *backoff) check(a attempt, now time.Time) error {
	for _, last := range []failure{b.last(a.anyOfRepository()), b.last(a)} {
		if now.Before(last.until) {
			return last.err
		}
	}
	return nil
}

func (b *backoff) succeeded(a attempt) { b.failures.Remove(a) }

func (b *backoff) failed(a attempt, err error, now time.Time) {
	last := b.last(a)
	if now.After(last.until.Add(forgetAfter)) {
		last.since = now
	}
	wait := min(max(now.Sub(last.since), shortestBackoff), longestBackoff)
	b.failures.Add(a, failure{err: err, since: last.since, until: now.Add(wait)})
}

// askedToWait holds back all fetches from a repository that has sent Retry-After. It returns an error that says so.
func (b *backoff) askedToWait(a attempt, err error, wait time.Duration, now time.Time) error {
	until := now.Add(min(wait, longestRetryAfter))
	err = fmt.Errorf("%w, and asks to be left alone until %s", err, until.UTC().Format(time.RFC3339))
	b.failures.Add(a.anyOfRepository(), failure{err: err, until: until})
	return err
}
