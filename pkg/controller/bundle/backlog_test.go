package bundle

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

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
		hub := &aheadOfItsWatch{stored: metav1.ObjectMeta{Name: "heir", ResourceVersion: "10", Generation: 2}}
		c := newBacklog(hub, newBundleCache())
		c.noteChange()
		if err := c.catchUp(t.Context()); err == nil || !strings.Contains(err.Error(), "heir") {
			t.Errorf("before the create is heard of: %v", err)
		}
		c.cache.put(&v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "heir", ResourceVersion: "9", Generation: 1}})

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
