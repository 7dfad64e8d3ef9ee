package bundle

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/controller/follow"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// versionWishesOf says what a Bundle needs of the repository of each image, and of each chart with a range.
func (c *Controller) versionWishesOf(ctx context.Context, bundle *v1alpha1.Bundle) []follow.VersionWish {
	status := &bundle.Status
	var wishes []follow.VersionWish
	for _, entry := range artifact.Entries(&bundle.Spec.Content) {
		// An exact tag is looked up only once, so that moving it changes nothing.
		isSettled := entry.Exact != "" && entry.PinFor(status.VersionPins, status.Revision) != nil
		wish := follow.VersionWish{
			Entry: entry, Idle: isSettled || entry.IsPromoted(bundle), Interval: artifact.PolicyOf(bundle).Interval.Duration,
		}
		if !wish.Idle {
			isFailing := entry.StatusIn(status).Failure != nil
			wish.Grant, wish.Denied = c.authorize(isFailing, func(directory sources.Directory) (sources.Grant, error) {
				return sources.AuthorizeEntry(ctx, directory, bundle.Namespace, entry)
			})
		}
		wishes = append(wishes, wish)
	}
	return wishes
}

// authorize asks the caches for a grant. If they deny it and status does not say so yet, it asks the API too, because
// the Integration may have been created a moment before the Bundle.
func (c *Controller) authorize(
	isFailing bool, ask func(sources.Directory) (sources.Grant, error),
) (sources.Grant, error) {
	grant, err := ask(sources.Cached{Directory: c.Directory})
	if err != nil && !isFailing {
		return ask(c.liveDirectory())
	}
	return grant, err
}

func (c *Controller) liveDirectory() sources.Directory {
	return sources.Live{
		Integrations: c.Hub.FederationV1alpha1().Integrations(), Host: c.Host.CoreV1(), Namespace: c.Namespace,
	}
}
