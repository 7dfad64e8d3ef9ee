package artifact

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// follower is a Bundle that is edited and follows its sources as the server would have it do.
type follower struct {
	*testing.T
	b   *v1alpha1.Bundle
	now time.Time
}

func newFollower(t *testing.T, sources ...string) *follower {
	b := &v1alpha1.Bundle{Status: v1alpha1.BundleStatus{Revision: 1}}
	for _, name := range sources {
		b.Spec.Sources = append(b.Spec.Sources, v1alpha1.BundleSource{
			Name: name, URL: "https://git.example.com/" + name, Folders: []v1alpha1.SourceFolder{{Name: "all", Path: "."}},
		})
	}
	return &follower{T: t, b: b, now: time.Unix(1_800_000_000, 0)}
}

// yields is the finding of a commit whose folder has some content.
func yields(commit, content string) Finding {
	return Finding{
		Commit:    v1alpha1.SourceCommit{Commit: commit},
		Artifacts: []v1alpha1.Artifact{{Kind: v1alpha1.ArtifactFolder, Digest: content}},
	}
}

func fails(reason, commit string) Finding {
	return Finding{Failure: NewFailure(reason, "app", commit, errors.New("it fails"))}
}

var down = fails(v1alpha1.ReasonSourceUnavailable, "")

func (f *follower) finds(findings ...Finding) {
	for i := range findings {
		findings[i].Commit.Source = f.b.Spec.Sources[i].Name
	}
	f.now = f.now.Add(time.Minute)
	f.b.Status = Follow(f.b, News{Sources: findings}, f.now).Status
}

func (f *follower) edit(change func(*v1alpha1.Content)) (old *v1alpha1.Bundle) {
	old = f.b.DeepCopy()
	change(&f.b.Spec.Content)
	f.b.Status.Revision++
	KeepPins(f.b, old)
	return old
}

func readsPath(path string) func(*v1alpha1.Content) {
	return func(c *v1alpha1.Content) { c.Sources[0].Folders[0].Path = path }
}

func (f *follower) rollBack(revision int64, path string) {
	f.Helper()
	old := f.edit(readsPath(path))
	if err := ReturnTo(f.b, revision); err != nil {
		f.Fatal(err)
	}
	HoldWhatWasLeft(f.b, old, revision)
}

// has checks the latest revision, and the content that it has of each source. With none, it is unresolved.
func (f *follower) has(revision int64, contents ...string) {
	f.Helper()
	artifacts, _, _ := FromSources(f.b.Status.SourcePins, f.b.Status.Revision, &f.b.Spec.Content)
	var got []string
	for _, a := range artifacts {
		got = append(got, a.Digest)
	}
	if f.b.Status.Revision != revision || strings.Join(got, " ") != strings.Join(contents, " ") {
		f.Fatalf("revision %d has %q, want revision %d with %q", f.b.Status.Revision, got, revision, contents)
	}
}

func TestOnlyOtherContentMakesARevision(t *testing.T) {
	f := newFollower(t, "app")
	f.finds(Finding{Pending: true})
	f.has(1)
	f.finds(yields("c1", "a"))
	f.finds(yields("c2", "a"))
	f.has(1, "a")
	if entry, pin := f.b.Status.Sources[0], f.b.Status.SourcePins[0]; entry.Commit != "c2" || pin.Commit != "c1" {
		t.Errorf("status is at %s, and the revision at %s", entry.Commit, pin.Commit)
	}
	f.finds(yields("c2", "built by a later release"))
	f.has(1, "a")
	f.finds(yields("c3", "b"))
	f.has(2, "b")
}

func TestSourcesMoveTogetherUnlessOneIsMerelyDown(t *testing.T) {
	f := newFollower(t, "app", "other")
	f.finds(yields("c1", "a"), down)
	f.has(1)
	f.finds(yields("c1", "a"), yields("d1", "x"))
	f.finds(yields("c2", "b"), Finding{Pending: true})
	f.finds(yields("c2", "b"), fails(v1alpha1.ReasonSourceInvalid, "d2"))
	f.has(1, "a", "x")
	f.finds(yields("c2", "b"), yields("d3", "y"))
	f.has(2, "b", "y")
	f.finds(yields("c3", "c"), down)
	f.has(3, "c", "y")
}

func TestAnOutageKeepsItsStartAndMendsNoCommit(t *testing.T) {
	f := newFollower(t, "app")
	f.finds(yields("c1", "a"))
	f.finds(down)
	since := f.b.Status.Sources[0].Failure.Since
	f.finds(down)
	if got := f.b.Status.Sources[0].Failure.Since; got != since {
		t.Errorf("the outage began at %v, and now at %v", since, got)
	}
	f.finds(fails(v1alpha1.ReasonSourceInvalid, "c2"))
	f.finds(down)
	if got := f.b.Status.Sources[0].Failure; got.Commit != "c2" {
		t.Errorf("the failure is %v", got)
	}
}

func TestARefreshIsObservedOnlyOnceNothingIsPending(t *testing.T) {
	f := newFollower(t, "app")
	f.b.Status.Refresh = &v1alpha1.RefreshStatus{Requested: 2, Observed: 1}
	for want, finding := range []Finding{{Pending: true}, down} {
		f.finds(finding)
		if got := f.b.Status.Refresh.Observed; got != int64(want+1) {
			t.Errorf("observed is %d, want %d", got, want+1)
		}
	}
}

func TestAnEditKeepsTheCommitIfItReadsTheSame(t *testing.T) {
	f := newFollower(t, "app")
	f.finds(yields("c1", "a"))
	f.edit(func(c *v1alpha1.Content) { c.Substitute = true })
	f.has(2, "a")
	f.edit(readsPath("mistyped"))
	f.has(3)
	f.edit(readsPath("."))
	f.has(4, "a")

	sources := f.b.Spec.Sources
	f.edit(func(c *v1alpha1.Content) { c.Sources = nil })
	f.edit(func(c *v1alpha1.Content) { c.Sources = sources })
	f.has(6)
	f.finds(yields("c9", "z"))
	f.has(6, "z")
}

func TestRollbacksHoldWhatTheSourceStillYields(t *testing.T) {
	f := newFollower(t, "app")
	for i, content := range []string{"a", "b", "c"} {
		f.finds(yields(fmt.Sprint("c", i+1), content))
	}
	f.rollBack(2, ".")
	f.rollBack(1, ".")
	f.finds(yields("c3", "c"))
	f.finds(yields("c4", "c"))
	f.has(5, "a")

	f.edit(readsPath("more"))
	f.finds(yields("c4", "c and more"))
	f.has(6)
	f.edit(readsPath("."))
	f.finds(yields("c5", "b"))
	f.has(8, "b")
}

func TestARollbackOfWhatIsReadHoldsToo(t *testing.T) {
	f := newFollower(t, "app")
	f.finds(yields("c1", "a"))
	f.edit(readsPath("other"))
	f.finds(yields("c2", "x"))
	f.rollBack(1, ".")
	f.finds(yields("c2", "b"))
	f.has(3, "a")
	f.finds(yields("c3", "c"))
	f.has(4, "c")
}

func TestPinsOfSourcesGoOldestFirstAndNeverWhileInUse(t *testing.T) {
	f := newFollower(t, "app")
	for i := range 10 {
		f.finds(yields(fmt.Sprint("c", i), fmt.Sprint(i, strings.Repeat("x", maxHistoryBytes/4))))
	}
	var kept []int64
	for _, pin := range RetainSources(f.b.Status.SourcePins, 5, []int64{3}, []int64{1, 10}) {
		kept = append(kept, pin.FirstRevision)
	}
	if got := fmt.Sprint(kept); got != "[1 8 9 10]" {
		t.Errorf("the pins of %s are kept", got)
	}
}
