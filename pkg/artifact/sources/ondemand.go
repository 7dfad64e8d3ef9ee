package sources

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/git"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// The plan for a pull request previews one Bundle after another, so checkouts are kept for a short while.
	keepRecent     = time.Minute
	maxRecentBytes = 128 << 20
	// maxBuiltBytes bounds what one request builds from one source.
	maxBuiltBytes = 2 * chart.MaxPacked
	// rememberedAnswers bounds what is known of which commits come before which.
	rememberedAnswers = 1000
)

// OnDemand reads sources for the requests of users, on any replica. It writes nothing.
type OnDemand struct {
	reader    *Reader
	directory Directory
	clock     clock.WithDelayedExecution
	answers   *lru.Cache

	mu sync.Mutex
	// recent has the last checkout under the key of each grant.
	recent      map[[sha256.Size]byte]*checkout.Checkout
	recentBytes int64
}

// NewOnDemand returns an OnDemand. It sends no request.
func NewOnDemand(reader *Reader, directory Directory, clock clock.WithDelayedExecution) *OnDemand {
	return &OnDemand{
		reader: reader, directory: directory, clock: clock,
		answers: lru.New(rememberedAnswers), recent: map[[sha256.Size]byte]*checkout.Checkout{},
	}
}

// Read returns what a source has for a Bundle now.
func (o *OnDemand) Read(ctx context.Context, owner manifest.Owner, reading artifact.Reading) Found {
	grant, err := Authorize(ctx, o.directory, owner.Namespace, reading.URL)
	if err != nil {
		return Failed(FailureOf(reading.Name, "", err))
	}
	var target checkout.Target
	var commit *checkout.Checkout
	err = o.reader.Talk(ctx, owner, grant, func(remote checkout.Remote) (err error) {
		target, err = remote.Resolve(ctx, RefOf(reading))
		if err == nil {
			commit, err = Fetch(ctx, remote, target, o.held(grant))
		}
		return err
	})
	if err != nil {
		return Failed(FailureOf(reading.Name, target.ID, err))
	}
	o.hold(grant, commit)

	var builds []Built
	var bytes int64
	for _, item := range reading.Items {
		built, err := o.reader.Build(ctx, owner, commit, item, Built{})
		if err != nil {
			return Failed(artifact.NewFailure(v1alpha1.ReasonSourceUnavailable, reading.Name, commit.ID, err))
		}
		bytes += built.Blob.Bytes
		if bytes > maxBuiltBytes {
			tooMuch := budget.Exceeded("a preview builds at most %d MiB from a source", maxBuiltBytes>>20)
			return Failed(FailureOf(reading.Name, commit.ID, tooMuch))
		}
		builds = append(builds, built)
	}
	return Collect(reading, commit, builds)
}

func (o *OnDemand) held(grant Grant) *checkout.Checkout {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.recent[grant.Key]
}

// hold keeps a checkout for the next request, if there is room.
func (o *OnDemand) hold(grant Grant, commit *checkout.Checkout) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := grant.Key
	earlier := o.recent[key]
	growth := commit.Tree.Totals().Memory
	if earlier != nil {
		growth -= earlier.Tree.Totals().Memory
	}
	if o.recentBytes+growth > maxRecentBytes {
		return
	}
	o.recent[key] = commit
	o.recentBytes += growth
	if earlier != nil {
		return
	}
	o.clock.AfterFunc(keepRecent, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.recentBytes -= o.recent[key].Tree.Totals().Memory
		delete(o.recent, key)
	})
}

// HasReached reports whether some source of a Bundle's latest revision is at a commit, or at one that descends from it.
func (o *OnDemand) HasReached(ctx context.Context, b *v1alpha1.Bundle, commit string) (bool, error) {
	owner := manifest.Owner{Namespace: b.Namespace, Name: b.Name}
	var failures []error
	for _, reading := range artifact.Readings(&b.Spec.Content) {
		if reading.PinFor(b.Status.SourcePins, b.Status.Revision) == nil {
			continue
		}
		reached, err := o.descends(ctx, owner, reading.URL, commit, artifact.EntryOf(&b.Status, reading.Name).Commit)
		if reached {
			return true, nil
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("source %s: %w", reading.Name, err))
		}
	}
	return false, errors.Join(failures...)
}

func (o *OnDemand) descends(ctx context.Context, owner manifest.Owner, address, ancestor, commit string) (bool, error) {
	if strings.HasPrefix(commit, ancestor) {
		return true, nil
	}
	if !checkout.IsCommit(commit) || chart.IsDigest(ancestor) {
		// The artifacts of a registry have no order.
		return false, nil
	}
	grant, err := Authorize(ctx, o.directory, owner.Namespace, address)
	if err != nil {
		return false, err
	}
	question := fmt.Sprintf("%x %s %s", grant.Key, ancestor, commit)
	if known, isKnown := o.answers.Get(question); isKnown {
		return known.(bool), nil
	}
	var answer bool
	err = o.reader.Talk(ctx, owner, grant, func(remote checkout.Remote) (err error) {
		if history, hasHistory := remote.(*git.Remote); hasHistory {
			answer, err = history.IsAncestor(ctx, ancestor, commit)
		}
		return err
	})
	if err != nil && !errors.Is(err, git.ErrTooFar) {
		return false, err
	}
	o.answers.Add(question, answer)
	return answer, nil
}
