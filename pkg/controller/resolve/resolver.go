// Package resolve is the controller's resolving step. It fetches what revisions refer to, in the background, keeps
// each artifact in the hub once, and deletes those that no Bundle has a pin of.
package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/singleflight"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/controller/background"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Options are what a Resolver works with.
type Options struct {
	Fetcher artifact.Fetcher
	// Parts and PartNames reach the ChartParts that hold the artifacts, and their metadata.
	Parts     federation.ChartPartInterface
	PartNames metadata.ResourceInterface
	// Admit returns an error unless a Bundle has room for so many more stored bytes.
	Admit func(owner manifest.Owner, bytes int64) error
	// Built returns the bytes of an artifact if a source of the Bundle yields them now, or nil.
	Built func(owner manifest.Owner, digest string) []byte
	Jobs  background.Runner
	Clock clock.Clock
}

// Resolver resolves the revisions of all Bundles.
type Resolver struct {
	Options
	collector *collector
	// refetches lets all members share one attempt at an artifact that has been lost.
	refetches singleflight.Group
	// failures remembers the errors of those attempts.
	failures *utilcache.Expiring
}

// New returns a Resolver. It sends no request.
func New(options Options) *Resolver {
	return &Resolver{
		Options:   options,
		collector: &collector{parts: options.Parts, names: options.PartNames, stored: map[string]bool{}},
		failures:  utilcache.NewExpiringWithClock(options.Clock),
	}
}

// Fetches are those that one Bundle has begun, and does not have a pin of yet. The zero value has none.
type Fetches struct {
	jobs map[artifact.Source]*background.Job[artifact.Blob]
}

// retain ends all fetches but those from some sources.
func (f *Fetches) retain(needed []artifact.Source) {
	for source, job := range f.jobs {
		if !slices.Contains(needed, source) {
			job.Stop()
			delete(f.jobs, source)
		}
	}
}

func (f *Fetches) of(source artifact.Source) *background.Job[artifact.Blob] {
	if f.jobs == nil {
		f.jobs = map[artifact.Source]*background.Job[artifact.Blob]{}
	}
	if f.jobs[source] == nil {
		f.jobs[source] = &background.Job[artifact.Blob]{}
	}
	return f.jobs[source]
}

// Pass is the resolving for one decision. It never waits for a repository.
type Pass struct {
	resolver   *Resolver
	bundle     *v1alpha1.Bundle
	fetches    *Fetches
	resolution *artifact.Resolution
	// unpinned are the sources that this decision needs, and that status has no pin of.
	unpinned []artifact.Source
}

// Begin starts a pass. The caller keeps the Bundle's fetches from one pass to the next.
func (r *Resolver) Begin(bundle *v1alpha1.Bundle, fetches *Fetches) *Pass {
	p := &Pass{resolver: r, bundle: bundle, fetches: fetches}
	p.resolution = artifact.NewResolution(bundle.Status.ChartPins, plan.LastRollback(bundle), p.obtain)
	return p
}

// Resolve returns the artifacts of a revision, given those that it was stored with.
// The error is a *plan.Wait during the first attempt at a fetch, and else a *plan.Problem.
func (p *Pass) Resolve(
	revision int64, content *v1alpha1.Content, listed []v1alpha1.Artifact,
) ([]v1alpha1.Artifact, error) {
	artifacts, err := p.resolution.Resolve(revision, content, listed)
	built, unbuilt := followed(p.bundle, revision, content)
	if unbuilt != nil {
		return nil, unbuilt
	}
	if err == nil {
		return append(artifacts, built...), nil
	}
	if failure, ok := errors.AsType[*artifact.Error](err); ok && errors.Is(err, artifact.ErrPending) {
		return nil, &plan.Wait{For: fmt.Sprintf("the %s %s to be fetched", failure.Source.Noun(), failure.Source)}
	}
	return nil, plan.Unresolved(err)
}

func (p *Pass) obtain(source artifact.Source) (artifact.Blob, error) {
	if p.bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete {
		// The backup has the pin, and the repository may have another artifact by now.
		return artifact.Blob{}, errors.New("the restore has not come to it yet")
	}
	p.unpinned = append(p.unpinned, source)
	resolver := p.resolver
	owner := plan.OwnerOf(p.bundle)
	fetched := p.fetches.of(source).Poll(resolver.Jobs, owner, func(ctx context.Context) (artifact.Blob, error) {
		return resolver.Fetch(ctx, owner, source)
	})
	if fetched == nil {
		return artifact.Blob{}, artifact.ErrPending
	}
	if fetched.Err == nil {
		// Until status has the pin, nothing else keeps the artifact.
		resolver.collector.keep(fetched.Result.Digest)
	}
	return fetched.Result, fetched.Err
}

// End stops the fetches that are no longer needed, and returns the pins that status is to have.
// stored returns the numbers of the Bundle's stored revisions.
func (p *Pass) End(stored func(manifest.Owner) []int64) []v1alpha1.ChartPin {
	p.fetches.retain(p.unpinned)
	bundle := p.bundle
	pins := p.resolution.Pins
	if len(pins) == 0 || bundle.DeletionTimestamp != nil || plan.BeingRestored(bundle) {
		return pins
	}
	// All revisions within the history limit count as stored, because the informer may not have seen them yet.
	from := bundle.Status.Revision - int64(ptr.Deref(bundle.Spec.RevisionHistoryLimit, 0))
	return artifact.Retain(pins, from, stored(plan.OwnerOf(bundle)), plan.RevisionsOf(bundle))
}

// Fetch stores an artifact for a Bundle that has room for it. A pin must follow soon, or it is collected.
func (r *Resolver) Fetch(ctx context.Context, owner manifest.Owner, source artifact.Source) (artifact.Blob, error) {
	data, err := r.Fetcher.Fetch(ctx, owner, source)
	if err != nil {
		return artifact.Blob{}, err
	}
	if err := r.Admit(owner, int64(len(data))); err != nil {
		return artifact.Blob{}, err
	}
	return artifact.BlobOf(data), r.collector.store(ctx, data)
}
