package bundle

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// aheadOfItsWatch lists what no watch has delivered, which a real server cannot be made to do at will.
type aheadOfItsWatch struct {
	metadata.ResourceInterface
	stored metav1.ObjectMeta
	lists  int
}

func (a *aheadOfItsWatch) List(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	a.lists++
	return &metav1.PartialObjectMetadataList{Items: []metav1.PartialObjectMetadata{
		{ObjectMeta: a.stored},
		{ObjectMeta: metav1.ObjectMeta{Name: "leaving", ResourceVersion: "1", DeletionTimestamp: &metav1.Time{}}},
	}}, nil
}

func TestCatchingUpWaitsForTheWatchAndListsOncePerChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := &aheadOfItsWatch{stored: metav1.ObjectMeta{Name: "next", ResourceVersion: "10", Generation: 2}}
		c := newBacklog(hub, newBundleCache())
		c.noteChange()
		if err := c.catchUp(t.Context()); err == nil || !strings.Contains(err.Error(), "next") {
			t.Errorf("before the create is heard of: %v", err)
		}
		c.cache.put(&v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "next", ResourceVersion: "9", Generation: 1}})

		done := make(chan error)
		go func() { done <- c.catchUp(t.Context()) }()
		synctest.Wait()
		select {
		case err := <-done:
			t.Fatalf("before the edit is heard of: %v", err)
		default:
		}
		c.cache.put(&v1alpha1.Bundle{ObjectMeta: hub.stored})
		if err := <-done; err != nil {
			t.Fatal(err)
		}

		hub.lists = 0
		for want := range 2 {
			if err := c.catchUp(t.Context()); err != nil || hub.lists != want {
				t.Errorf("after %d more changes: %d lists, %v", want, hub.lists, err)
			}
			c.noteChange()
		}
	})
}

func TestABundleIsInTheBacklogUntilADecisionHasSeenItsLatestChange(t *testing.T) {
	cache, owner := newBundleCache(), manifest.Owner{Name: "next"}
	b := newBacklog(&aheadOfItsWatch{}, cache)
	expect := func(when string, want bool) {
		t.Helper()
		backlog := b.next(t.Context())
		if _, undecided := backlog.Undecided[owner]; undecided != want || !backlog.Bundles.Has(owner) || b.next(t.Context()) != nil {
			t.Fatalf("%s: the backlog is %+v", when, backlog)
		}
	}
	cache.put(&v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "next", ResourceVersion: "1", Generation: 1}})
	expect("when new", true)
	cache.endDecision(cache.beginDecision(owner, nil), false)
	expect("after a decision that failed", true)

	ctx, abandon := context.WithCancel(t.Context())
	decision := cache.beginDecision(owner, abandon)
	cache.put(&v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "next", ResourceVersion: "2", Generation: 2}})
	cache.endDecision(decision, true)
	if expect("after an edit during the decision", true); ctx.Err() == nil {
		t.Error("the edit did not end the decision's requests")
	}
	cache.endDecision(cache.beginDecision(owner, nil), true)
	expect("when decided", false)
	cache.markUndecided([]manifest.Owner{owner})
	expect("after a change to its members", true)
}
