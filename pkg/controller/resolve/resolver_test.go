package resolve

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/controller/background"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/fake"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// world is one Bundle with one chart, its repository, and a hub that stores the pins of each pass.
type world struct {
	*Resolver
	t       *testing.T
	clock   *clocktesting.FakeClock
	bundle  *v1alpha1.Bundle
	fetches Fetches
	ended   chan struct{}
	// served is what the repository has under the version, or "" while it is down.
	served   string
	requests int
	noRoom   error
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)), ended: make(chan struct{}, 1)}
	w.served = "one"
	w.bundle = &v1alpha1.Bundle{Status: v1alpha1.BundleStatus{Revision: 1}}
	w.bundle.Spec.Charts = []v1alpha1.Chart{{Name: "web", Repository: "oci://charts", Chart: "app", Version: "1.0.0"}}
	wake := func(_ manifest.Owner, after time.Duration) {
		if after == 0 {
			w.ended <- struct{}{}
		}
	}
	w.Resolver = New(Options{
		Fetcher: w, Parts: fake.NewSimpleClientset().FederationV1alpha1().ChartParts(), Clock: w.clock,
		Admit: func(manifest.Owner, int64) error { return w.noRoom },
		Jobs:  background.Runner{Life: t.Context(), Clock: w.clock, Wake: wake},
	})
	return w
}

func (w *world) Fetch(_ context.Context, _ manifest.Owner, source artifact.Source) ([]byte, error) {
	w.requests++
	if w.served == "" {
		return nil, errors.New("the repository is down")
	}
	if source.Digest != "" && source.Digest != digest(w.served) {
		return nil, errors.New("it has another digest")
	}
	return []byte(w.served), nil
}

func digest(text string) string { return artifact.BlobOf([]byte(text)).Digest }

func (w *world) pass(listed ...v1alpha1.Artifact) ([]v1alpha1.Artifact, error) {
	pass := w.Begin(w.bundle, &w.fetches)
	artifacts, err := pass.Resolve(w.bundle.Status.Revision, &w.bundle.Spec.Content, listed)
	w.bundle.Status.ChartPins = pass.End(func(manifest.Owner) []int64 { return nil })
	return artifacts, err
}

// fetch makes the pass that begins a fetch, and returns what the pass after that fetch gives.
func (w *world) fetch(listed ...v1alpha1.Artifact) ([]v1alpha1.Artifact, error) {
	w.t.Helper()
	if artifacts, err := w.pass(listed...); err == nil {
		w.t.Fatalf("the revision has %v before the fetch", artifacts)
	}
	<-w.ended
	return w.pass(listed...)
}

func (w *world) expectProblem(err error, text string) {
	w.t.Helper()
	problem, ok := errors.AsType[*plan.Problem](err)
	if !ok || problem.Reason != v1alpha1.ReasonChartUnavailable || !strings.Contains(problem.Message, text) {
		w.t.Errorf("got %v, want a problem that says %q", err, text)
	}
}

func TestARevisionWaitsForItsArtifactAndLaterOnesInheritIt(t *testing.T) {
	w := newWorld(t)
	_, err := w.pass()
	if _, waiting := errors.AsType[*plan.Wait](err); !waiting {
		t.Fatalf("the first pass gives %v", err)
	}
	if _, unresolved := artifact.Unresolved(w.bundle); !unresolved {
		t.Error("the revision counts as resolved before the fetch")
	}
	<-w.ended
	want := []v1alpha1.Artifact{{Kind: v1alpha1.ArtifactChart, Name: "web", Digest: digest("one"), Bytes: 3}}
	w.served = "moved"
	for revision := int64(1); revision <= 2; revision++ {
		w.bundle.Status.Revision = revision
		content := &w.bundle.Spec.Content
		if _, complete := artifact.Pinned(w.bundle.Status.ChartPins, revision, content); complete {
			t.Errorf("revision %d could be stored before status has its pin", revision)
		}
		if got, err := w.pass(); !slices.Equal(got, want) {
			t.Errorf("revision %d has %v, %v", revision, got, err)
		}
		if got, _ := artifact.Pinned(w.bundle.Status.ChartPins, revision, content); !slices.Equal(got, want) {
			t.Errorf("revision %d would be stored with %v", revision, got)
		}
	}
	if w.requests != 1 || len(w.fetches.jobs) != 0 {
		t.Errorf("there were %d requests, and %d fetches are left", w.requests, len(w.fetches.jobs))
	}
}

func TestAFetchThatFailsIsRepeatedEverMoreRarely(t *testing.T) {
	w := newWorld(t)
	w.served = ""
	_, err := w.fetch()
	for _, seconds := range []int{1, 2, 4, 8, 16, 30, 30} {
		w.expectProblem(err, "chart web (app 1.0.0 from oci://charts): the repository is down")
		w.clock.Step(time.Duration(seconds)*time.Second - 1)
		before := w.requests
		_, _ = w.pass() // It is too early for this one to begin a fetch.
		w.clock.Step(1)
		_, err = w.fetch()
		if w.requests != before+1 {
			t.Fatalf("%d requests were made in %d seconds", w.requests-before, seconds)
		}
	}
	w.served = "one"
	w.clock.Step(background.LastRetry)
	if _, err := w.fetch(); err != nil {
		t.Error(err)
	}
}

// Otherwise whoever may restore a revision could read any stored chart whose digest they know.
func TestAListedDigestAllowsNoOtherAndGivesNoRightToRead(t *testing.T) {
	w := newWorld(t)
	if err := w.collector.store(t.Context(), []byte("theirs")); err != nil {
		t.Fatal(err)
	}
	_, err := w.fetch(v1alpha1.Artifact{Kind: v1alpha1.ArtifactChart, Name: "web", Digest: digest("theirs"), Bytes: 6})
	w.expectProblem(err, "another digest")
}

func TestNothingIsPinnedWithoutRoomOrDuringARestore(t *testing.T) {
	w := newWorld(t)
	w.noRoom = errors.New("no room")
	_, err := w.fetch()
	w.expectProblem(err, "no room")
	w.bundle.Annotations = map[string]string{v1alpha1.AnnotationRestore: v1alpha1.RestoreIncomplete}
	_, err = w.pass()
	w.expectProblem(err, "the restore has not come to it")
	if len(w.bundle.Status.ChartPins) != 0 {
		t.Errorf("the pins are %v", w.bundle.Status.ChartPins)
	}
}

func TestALostArtifactIsReplacedOnlyByItself(t *testing.T) {
	w := newWorld(t)
	artifacts, err := w.fetch()
	if err != nil {
		t.Fatal(err)
	}
	opened, err := w.Open(t.Context(), manifest.Owner{}, &w.bundle.Spec.Content, artifacts)
	if err != nil {
		t.Fatal(err)
	}
	read := opened[0].Read
	if err := archives.Delete(t.Context(), w.Parts, digest("one")); err != nil {
		t.Fatal(err)
	}
	w.served = "moved"
	for range 2 {
		if _, err := read(t.Context()); !errors.Is(err, archives.ErrMissing) || w.requests != 2 {
			t.Fatalf("got %v after %d requests", err, w.requests)
		}
	}
	w.served = "one"
	w.clock.Step(background.LastRetry)
	if data, err := read(t.Context()); string(data) != "one" {
		t.Errorf("got %q, %v", data, err)
	}
}
