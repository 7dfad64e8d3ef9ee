package membercluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// releaseTimeout is how long a member that answers is given to have its objects released.
	releaseTimeout = time.Minute
	// leavingRecheck is how often the controller looks whether the Bundles have left a deleted member.
	leavingRecheck = 250 * time.Millisecond
)

// overdue reports whether a deleted member has been waited for long enough.
func (c *Controller) overdue(cluster *v1alpha1.MemberCluster) bool {
	timeout := releaseTimeout
	if !isReady(cluster) {
		// This is long enough to ride out a restart of the member's API server.
		timeout = 3 * c.ProbeInterval
	}
	return time.Since(cluster.DeletionTimestamp.Time) > timeout
}

// mayLeave decides whether a deleted member can go although Bundles still have objects in it.
// Only one that answers, and whose policy is Delete, is waited for without end.
func mayLeave(cluster *v1alpha1.MemberCluster, overdue bool) bool {
	ready := isReady(cluster)
	if cluster.Spec.DeletionPolicy == v1alpha1.DeletionDelete {
		return !ready && overdue
	}
	return !ready || cluster.Spec.Paused || overdue
}

// finalize lets a deleted member go once the Bundles have left it. They see that
// it is being deleted, and delete or release their own objects.
func (c *Controller) finalize(ctx context.Context, cluster *v1alpha1.MemberCluster) (done bool, err error) {
	if !slices.Contains(cluster.Finalizers, v1alpha1.Finalizer) {
		c.forget(cluster.Name)
		return true, nil
	}
	if using := c.Bundles.Using(cluster.Name); len(using) > 0 {
		first := slices.MinFunc(using, manifest.Owner.Compare)
		if !mayLeave(cluster, c.overdue(cluster)) {
			pause := leavingRecheck
			if c.overdue(cluster) {
				pause = c.ProbeInterval
				c.Recorder.Eventf(cluster, corev1.EventTypeWarning, v1alpha1.ReasonDeletionBlocked,
					"%d Bundles, such as %s, have not left the member; their status says why. "+
						"Set spec.deletionPolicy to Orphan to go on", len(using), first)
			}
			c.queue.AddAfter(cluster.Name, pause)
			return false, nil
		}
		c.Recorder.Eventf(cluster, corev1.EventTypeWarning, "ObjectsLeft",
			"the objects of %d Bundles, such as %s, stay in the member with Flotilla's marks", len(using), first)
	}
	left, err := c.removeAccess(ctx, cluster)
	if errors.Is(err, errAway) {
		c.queue.AddAfter(cluster.Name, leavingRecheck)
		return false, nil
	}
	if err != nil {
		return false, err
	}
	next := *left
	isOurs := func(finalizer string) bool { return finalizer == v1alpha1.Finalizer }
	next.Finalizers = slices.DeleteFunc(slices.Clone(left.Finalizers), isOurs)
	_, err = c.Hub.FederationV1alpha1().MemberClusters().Update(ctx, &next, metav1.UpdateOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("removing the finalizer: %w", err)
	}
	c.forget(cluster.Name)
	return true, nil
}
