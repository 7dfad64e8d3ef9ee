package follow

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// registry is the part of a world that has images. Each of them has the same tags.
type registry struct {
	tags []string
	// listErrs has, by image, why it cannot be listed.
	listErrs          map[string]error
	listings, lookups int
}

func (w *world) List(
	_ context.Context, _ manifest.Owner, _ sources.Grant, entry artifact.Entry,
) (*artifact.Listing, error) {
	w.guard.Lock()
	defer w.guard.Unlock()
	w.listings++
	return artifact.NewListing(slices.Clone(w.tags)), w.listErrs[entry.Name]
}

func (w *world) ImageDigest(_ context.Context, _ manifest.Owner, _ sources.Grant, tag string) (string, error) {
	w.guard.Lock()
	defer w.guard.Unlock()
	w.lookups++
	return "digest of " + tag, nil
}

// watchImage has a Bundle follow an image once a minute, and returns what it finds once nothing is under way.
func (w *world) watchImage(bundle, image string, refresh int64) artifact.VersionFinding {
	entry := artifact.Entries(&v1alpha1.Content{Images: []v1alpha1.Image{{Name: image, Version: "^1"}}})[0]
	wish := VersionWish{Entry: entry, Interval: time.Minute}
	wish.Grant.URL = &url.URL{Host: "registry.example.com", Path: image}
	wish.Grant.Through = "registry"
	copy(wish.Grant.Key[:], image)
	owner := manifest.Owner{Namespace: "shop", Name: bundle}
	w.Look(owner, nil, Occasion{Refresh: refresh})
	w.Watch(owner, []VersionWish{wish}, Occasion{Refresh: refresh})
	synctest.Wait()
	return w.Watch(owner, []VersionWish{wish}, Occasion{Refresh: refresh})[0]
}

func (w *world) expectListings(want int) {
	w.t.Helper()
	if w.listings != want {
		w.t.Errorf("%d listings, want %d", w.listings, want)
	}
}

func TestBundlesShareAListingAndALookupAndAreWokenOnlyByANewTag(t *testing.T) {
	inWorld(t, func(w *world) {
		w.tags = []string{"1.0.0"}
		const bundles = 50
		for i := range bundles {
			found := w.watchImage(fmt.Sprint(i), "web", 0)
			_, _ = found.LookUp("1.0.0")
			synctest.Wait()
			if blob, err := found.LookUp("1.0.0"); err != nil || blob.Digest != "digest of 1.0.0" {
				t.Fatalf("the lookup gives %+v, %v", blob, err)
			}
		}
		clear(w.woken)
		w.pass(time.Minute)
		w.expectListings(2)
		if w.lookups != 1 || len(w.woken) > 0 {
			t.Errorf("%d lookups, and a listing with nothing new has woken %v", w.lookups, w.woken)
		}

		w.tags = append(w.tags, "1.1.0")
		w.pass(time.Minute)
		if len(w.woken) != bundles {
			t.Errorf("a new tag has woken %d Bundles", len(w.woken))
		}
		for i := range bundles {
			w.Forget(manifest.Owner{Namespace: "shop", Name: fmt.Sprint(i)})
		}
		w.pass(time.Hour)
		w.expectListings(3)
	})
}

func TestARegistryThatAsksToBeLeftAloneIsNotListedUntilThen(t *testing.T) {
	inWorld(t, func(w *world) {
		w.listErrs = map[string]error{"web": &checkout.Busy{Err: errors.New("too many requests"), Wait: 10 * time.Minute}}
		w.watchImage("a", "web", 0)
		if failure := w.watchImage("a", "web", 1).Failure; failure == nil || failure.Reason != v1alpha1.ReasonSourceUnavailable {
			t.Errorf("the failure is %+v", failure)
		}
		w.listErrs = nil
		w.pass(9 * time.Minute)
		w.expectListings(1)
		w.pass(time.Minute)
		if found := w.watchImage("a", "web", 1); found.Listing == nil {
			t.Errorf("after the wait it finds %+v", found)
		}
	})
}

func TestAnIntegrationWorksWhileAnyPollThroughItDoes(t *testing.T) {
	inWorld(t, func(w *world) {
		refused := errors.New("refused")
		w.listErrs = map[string]error{"mistyped": refused}
		w.watchImage("a", "web", 0)
		w.watchImage("b", "mistyped", 0)
		w.pass(5 * time.Minute)
		if err := errors.Join(w.reports...); err != nil {
			t.Errorf("one mistyped name has the Integration blamed: %v", err)
		}
		w.listErrs["web"] = refused
		w.pass(time.Minute)
		if last := w.reports[len(w.reports)-1]; last == nil {
			t.Error("the Integration is said to work though no poll does")
		}
	})
}
