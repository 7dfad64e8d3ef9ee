package hub

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ErrDeleted ends Follow when its Bundle is gone.
var ErrDeleted = errors.New("was deleted")

// Follow calls visit with the Bundle as it is now and after each change, until visit returns true.
// It outlasts a restart of the server, and calls interrupted with the reason whenever it has to wait.
func (c *Client) Follow(
	ctx context.Context, ref Ref, visit func(*v1alpha1.Bundle) bool, interrupted func(error),
) error {
	for {
		done, err := c.followOnce(ctx, ref, visit)
		switch {
		case done:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case IsMissing(err):
			return fmt.Errorf("%s %w", ref, ErrDeleted)
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), apierrors.IsNotFound(err):
			return err
		case err != nil:
			interrupted(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// followOnce follows the Bundle for as long as one watch lasts. It reports whether visit has returned true.
func (c *Client) followOnce(ctx context.Context, ref Ref, visit func(*v1alpha1.Bundle) bool) (bool, error) {
	b, err := c.Get(ctx, ref)
	if err != nil {
		return false, err
	}
	if visit(b) {
		return true, nil
	}
	start := c.API.Bundles(ref.Namespace).Watch
	if ref.Namespace == "" {
		start = c.API.ClusterBundles().Watch
	}
	// With no resourceVersion the watch begins with the present state. The resourceVersion of a
	// Bundle at rest may be too old to begin from.
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, ref.Name)
	changes, err := start(ctx, metav1.ListOptions{FieldSelector: byName.String()})
	if err != nil {
		return false, err
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if event.Type == watch.Deleted || event.Type == watch.Error {
			break
		}
		if b := BundleOf(event.Object); b != nil && visit(b) {
			return true, nil
		}
	}
	return false, nil
}
