// Package sources reads the sources of Bundles: it finds the Integration for one, calls its repository, and builds
// what a Bundle takes from a commit. It also lists versions, and confirms promotions.
// The controller and the previewer both use it.
package sources

import (
	"context"
	"errors"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/git"
	"github.com/flotilla-dev/flotilla/pkg/artifact/repository"
	"github.com/flotilla-dev/flotilla/pkg/builder/build"
	"github.com/flotilla-dev/flotilla/pkg/builder/files"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/integration/forge"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Sandbox runs a build in a confined process. The error is a *budget.LimitError if the build has passed a limit.
type Sandbox interface {
	Build(ctx context.Context, owner manifest.Owner, job build.Job) (build.Result, error)
}

// Reader is safe for concurrent use.
type Reader struct {
	// apps keeps the tokens of GitHub Apps.
	apps    *forge.Apps
	sandbox Sandbox
	charts  artifact.Fetcher
	turns   repository.SourceTurns
}

// NewReader returns a reader that fetches the dependencies of charts with a fetcher.
func NewReader(sandbox Sandbox, charts artifact.Fetcher) *Reader {
	return &Reader{
		apps: forge.NewApps(clock.RealClock{}), sandbox: sandbox, charts: charts, turns: repository.NewSourceTurns(),
	}
}

// Talk waits for a Bundle's turn, and lets it call a repository.
func (r *Reader) Talk(ctx context.Context, owner manifest.Owner, grant Grant, talk func(checkout.Remote) error) error {
	options, leave, err := r.turns.Enter(ctx, owner, grant.URL)
	if err != nil {
		return err
	}
	defer leave()
	var remote checkout.Remote
	if grant.URL.Scheme == integration.SchemeOCI {
		remote, err = repository.OpenRegistry(grant.Access, options)
	} else {
		remote, err = git.Open(grant.Access, r.apps, options)
	}
	if err != nil {
		return err
	}
	return talk(remote)
}

// Fetch returns the files of a target. held is nil, or was fetched under the same grant's key.
func Fetch(
	ctx context.Context, remote checkout.Remote, target checkout.Target, held *checkout.Checkout,
) (*checkout.Checkout, error) {
	if held != nil && held.ID == target.ID {
		return held, nil
	}
	metrics.SourceFetches.Inc()
	return remote.Fetch(ctx, target, held)
}

// RefOf returns the ref that a reading asks for.
func RefOf(reading artifact.Reading) checkout.Ref {
	ref := reading.Wanted()
	return checkout.Ref{
		Branch: ref.Branch, Tag: ref.Tag, Commit: ref.Commit, Digest: ref.Digest, Version: ref.Version, Name: ref.Name,
	}
}

// FailureOf returns the failure for the error of a call. commit is empty unless the ref has led to one.
func FailureOf(source, commit string, err error) *artifact.Failure {
	if _, isFault := errors.AsType[*checkout.Fault](err); isFault {
		return artifact.NewFailure(v1alpha1.ReasonSourceInvalid, source, commit, err)
	}
	if budget.IsLimit(err) {
		return artifact.NewFailure(v1alpha1.ReasonLimitExceeded, source, commit, err)
	}
	// The cause has no port or address that differs from one try to the next, so status stays as it is.
	return artifact.NewFailure(v1alpha1.ReasonSourceUnavailable, source, "", call.Cause(err))
}

// Built is what came of one item. It is shared, and must not be changed.
type Built struct {
	*build.Built
	// Blob names the data.
	Blob artifact.Blob
}

var buildKinds = map[v1alpha1.ArtifactKind]build.Kind{
	v1alpha1.ArtifactFolder: build.Folder,
	v1alpha1.ArtifactChart:  build.Chart,
	v1alpha1.ArtifactValues: build.Values,
}

// Build builds an item from a commit. A fault of the files is in the result, and an error may pass.
// earlier is zero, or a build of the same item. It is returned as it is if nothing that it read has changed.
func (r *Reader) Build(
	ctx context.Context, owner manifest.Owner, commit *checkout.Checkout, item artifact.Item, earlier Built,
) (Built, error) {
	builder := build.Builder{
		Run: func(ctx context.Context, job build.Job) (build.Result, error) {
			return r.sandbox.Build(ctx, owner, job)
		},
		FetchChart: func(ctx context.Context, d build.Dependency) ([]byte, error) {
			source := artifact.Source{
				Kind: v1alpha1.ArtifactChart, Repository: d.Repository, Name: d.Name, Version: d.Version,
			}
			return r.charts.Fetch(ctx, owner, source)
		},
	}
	target := build.Target{Kind: buildKinds[item.Kind], Path: item.Path, Exclude: item.Exclude}
	built, err := builder.Complete(ctx, commit.Tree, target, earlier.Built)
	if budget.IsLimit(err) {
		fault := build.Fault{Position: files.Position{File: item.Path}, Message: err.Error()}
		built = &build.Built{Result: build.Result{Faults: build.Faults{fault}}}
	} else if err != nil {
		return Built{}, err
	}
	if built == earlier.Built {
		return earlier, nil
	}
	metrics.SourceBuilds.Inc()
	return Built{Built: built, Blob: artifact.BlobOf(built.Data)}, nil
}

// Found is a finding, with the build of each of its artifacts.
type Found struct {
	artifact.Finding
	Builds []Built
}

// Failed returns what is found of a source that has a failure.
func Failed(failure *artifact.Failure) Found {
	return Found{Finding: artifact.Finding{Failure: failure}}
}

// Collect returns what is found in a commit, given a build for each item of the reading.
func Collect(reading artifact.Reading, commit *checkout.Checkout, builds []Built) Found {
	found := Found{Builds: builds}
	found.Commit = v1alpha1.SourceCommit{
		Source: reading.Name, Commit: commit.ID, Author: commit.Author, Subject: commit.Subject,
	}
	for i, item := range reading.Items {
		built := builds[i]
		if len(built.Faults) > 0 {
			return Failed(artifact.NewFailure(v1alpha1.ReasonSourceInvalid, reading.Name, commit.ID, built.Faults))
		}
		found.Artifacts = append(found.Artifacts, v1alpha1.Artifact{
			Kind: item.Kind, Name: item.Name, Digest: built.Blob.Digest, Bytes: built.Blob.Bytes,
		})
	}
	return found
}

// Places returns the file and line of each object of a folder.
func (b Built) Places() []string {
	var places []string
	for _, position := range b.Positions {
		places = append(places, position.String())
	}
	return places
}
