package follow

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/builder/build"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// world is one repository, and a Follower of it whose time passes only when all else waits.
type world struct {
	*Follower
	t *testing.T

	guard sync.Mutex
	head  string
	// folders has the content of each path in each commit. An empty one is a fault.
	folders              map[string]map[string]string
	resolveErr, fetchErr error
	polls, fetches       int
	// woken says of each Bundle that was woken whether that was urgent.
	woken map[string]bool
	// reports are the failures that were reported of Integrations, in order.
	reports []error

	registry
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, folders: map[string]map[string]string{}, woken: map[string]bool{}}
		w.Follower = New(Options{
			Life: t.Context(), Reader: w, Clock: clock.RealClock{}, Memory: 1 << 20,
			Wake:  func(owner manifest.Owner, urgent bool) { w.woken[owner.Name] = urgent },
			Moved: func() {}, Report: func(_ string, failure error) { w.reports = append(w.reports, failure) },
		})
		w.commit("c1", map[string]string{"a": "1", "b": "1"})
		test(w)
	})
}

func (w *world) commit(id string, folders map[string]string) {
	w.head = id
	w.folders[id] = folders
}

func (w *world) Talk(_ context.Context, _ manifest.Owner, _ sources.Grant, talk func(checkout.Remote) error) error {
	w.guard.Lock()
	defer w.guard.Unlock()
	return talk(w)
}

func (w *world) Resolve(context.Context, checkout.Ref) (checkout.Target, error) {
	w.polls++
	return checkout.Target{ID: w.head, Name: "refs/heads/main"}, w.resolveErr
}

func (w *world) Fetch(_ context.Context, target checkout.Target, _ *checkout.Checkout) (*checkout.Checkout, error) {
	w.fetches++
	return &checkout.Checkout{ID: target.ID, Tree: &tree.Node{}}, w.fetchErr
}

func (w *world) Build(
	_ context.Context, _ manifest.Owner, commit *checkout.Checkout, item artifact.Item, _ sources.Built,
) (sources.Built, error) {
	result := build.Result{Data: []byte(w.folders[commit.ID][item.Path])}
	if len(result.Data) == 0 {
		result.Faults = build.Faults{{Message: "is missing"}}
	}
	return sources.Built{Built: &build.Built{Result: result}, Blob: artifact.BlobOf(result.Data)}, nil
}

// look has a Bundle read the path of its own name with some credentials, and take what it finds.
func (w *world) look(name string, credentials byte, refresh int64) sources.Found {
	return w.lookIn("shop", name, credentials, refresh)
}

func (w *world) lookIn(namespace, name string, credentials byte, refresh int64) sources.Found {
	content := &v1alpha1.Content{Sources: []v1alpha1.BundleSource{
		{Name: "app", URL: "https://git.example.com/web", Folders: []v1alpha1.SourceFolder{{Name: "all", Path: name}}},
	}}
	wish := Wish{Reading: artifact.Readings(content)[0]}
	wish.Grant.URL = &url.URL{Host: "git.example.com", Path: "/web"}
	wish.Grant.Key[0] = credentials
	owner := manifest.Owner{Namespace: namespace, Name: name}
	w.Look(owner, []Wish{wish}, Occasion{Refresh: refresh})
	synctest.Wait()
	found := w.Look(owner, []Wish{wish}, Occasion{Refresh: refresh})[0]
	if found.Artifacts != nil {
		w.Settle(owner, []artifact.Position{{Commit: found.Commit.Commit, Yield: artifact.Yield(found.Artifacts)}})
	}
	return found
}

func (w *world) pass(d time.Duration) {
	// A timer orders no memory, so this is what lets the next poll see what the test has changed.
	w.guard.Lock()
	w.guard.Unlock() //nolint:staticcheck // The lock is taken for that order alone.
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) expectCalls(polls, fetches int) {
	w.t.Helper()
	if w.polls != polls || w.fetches != fetches {
		w.t.Errorf("%d polls and %d fetches, want %d and %d", w.polls, w.fetches, polls, fetches)
	}
}

func (w *world) expectAwaited(by string, want ...string) {
	w.t.Helper()
	var got []string
	backlog := assignment.Backlog{Lagging: w.Lagging()}
	for _, owner := range backlog.AwaitedBy(manifest.Owner{Namespace: "shop", Name: by}) {
		got = append(got, owner.Name)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("%s waits for %q, want %q", by, got, want)
	}
}

func TestBundlesShareAPollAndOnlyThoseThatACommitChangesAreUrgent(t *testing.T) {
	inWorld(t, func(w *world) {
		w.look("a", 1, 0)
		w.look("b", 1, 0)
		clear(w.woken)
		w.pass(time.Minute)
		w.expectCalls(2, 1)
		if len(w.woken) > 0 {
			t.Errorf("a poll that found nothing has woken %v", w.woken)
		}
		w.commit("c2", map[string]string{"a": "2", "b": "1"})
		w.pass(time.Minute)
		w.expectCalls(3, 2)
		if !maps.Equal(w.woken, map[string]bool{"a": true, "b": false}) {
			t.Errorf("the commit has woken %v", w.woken)
		}
		w.look("a", 1, 0)
		w.expectAwaited("a")

		w.Forget(manifest.Owner{Namespace: "shop", Name: "a"})
		w.Forget(manifest.Owner{Namespace: "shop", Name: "b"})
		w.pass(time.Hour)
		w.expectCalls(3, 2)
	})
}

func TestABundleWaitsForOneWithOtherCredentialsThatCannotResolveItsCommit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.look("a", 1, 0)
		w.look("b", 2, 0)
		w.expectCalls(2, 2)
		w.commit("c2", map[string]string{"a": "2"})
		w.look("a", 1, 1)
		w.expectCalls(4, 4)
		w.expectAwaited("a", "b")
		// The commit that b cannot read may give it back what its own has moved to a.
		w.expectAwaited("b", "a")

		w.commit("c3", map[string]string{"a": "2", "b": "2"})
		w.look("b", 2, 1)
		w.expectAwaited("a")
	})
}

func TestACommitPastALimitIsNotFetchedInEveryPoll(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fetchErr = checkout.Faultf("it is too large")
		if failure := w.look("a", 1, 0).Failure; failure.Reason != v1alpha1.ReasonSourceInvalid || failure.Commit != "c1" {
			t.Errorf("the failure is %+v", failure)
		}
		w.pass(time.Hour)
		if w.polls != 61 || w.fetches > 12 {
			t.Errorf("%d polls and %d fetches in an hour", w.polls, w.fetches)
		}
		w.fetchErr = nil
		if failure := w.look("a", 1, 1).Failure; failure != nil {
			t.Errorf("a refresh has not fetched again: %v", failure)
		}
	})
}

func TestARefreshDoesNotCallAServerThatAsksToBeLeftAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.resolveErr = &checkout.Busy{Err: errors.New("too many requests"), Wait: 10 * time.Minute}
		w.look("a", 1, 0)
		if failure := w.look("a", 1, 1).Failure; failure == nil || failure.Reason != v1alpha1.ReasonSourceUnavailable {
			t.Errorf("the failure is %+v", failure)
		}
		w.resolveErr = nil
		w.pass(9 * time.Minute)
		w.expectCalls(1, 0)
		w.pass(time.Minute)
		w.expectCalls(2, 1)
	})
}

func TestANamespaceHoldsNoMoreThanItsMemory(t *testing.T) {
	inWorld(t, func(w *world) {
		large := string(make([]byte, 600<<10))
		w.commit("c2", map[string]string{"a": large, "b": large})
		w.look("a", 1, 0)
		if failure := w.look("b", 1, 0).Failure; failure == nil || failure.Reason != v1alpha1.ReasonLimitExceeded {
			t.Errorf("the failure is %+v", failure)
		}
		w.Forget(manifest.Owner{Namespace: "shop", Name: "a"})
		if failure := w.look("b", 1, 1).Failure; failure != nil {
			t.Errorf("with room again, the failure is %+v", failure)
		}
	})
}

func TestAFullNamespaceStallsNoOtherThatSharesItsBuild(t *testing.T) {
	inWorld(t, func(w *world) {
		large := string(make([]byte, 600<<10))
		w.commit("c2", map[string]string{"a": large, "b": "small"})
		w.look("a", 1, 0)
		w.look("b", 1, 0)
		w.lookIn("other", "b", 1, 0)
		w.commit("c3", map[string]string{"a": large, "b": large})
		if failure := w.lookIn("other", "b", 1, 1).Failure; failure != nil {
			t.Errorf("the failure is %+v", failure)
		}
	})
}

func TestABundleThatIsBehindPrunesNothingThatTheNextCommitMayMoveBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.look("a", 0, 0)
		w.look("b", 0, 0)
		w.commit("c2", map[string]string{"a": "without the object", "b": "with it"})
		taken := w.look("a", 0, 1)
		w.expectAwaited("a", "b")

		// The revert comes before b has taken anything, and has nothing new for b.
		w.commit("c3", map[string]string{"a": "1", "b": "1"})
		w.look("b", 0, 1)
		w.expectAwaited("a", "b")

		paused := artifact.Position{Commit: "c2", Yield: artifact.Yield(taken.Artifacts), Paused: true}
		w.Settle(manifest.Owner{Namespace: "shop", Name: "a"}, []artifact.Position{paused})
		w.expectAwaited("a")

		w.look("a", 0, 2)
		w.expectAwaited("a")
	})
}
