package membercluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// releasePatience is how long a member that answers is given to have its objects released.
const releasePatience = time.Minute

// overdue reports whether a deleted member has been waited for long enough.
func (k *keeper) overdue(cluster *v1alpha1.MemberCluster) bool {
	patience := releasePatience
	if !meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady) {
		// Long enough to ride out a restart of its API server.
		patience = 3 * k.ProbeInterval
	}
	return time.Since(cluster.DeletionTimestamp.Time) > patience
}

// mayLeave decides whether a deleted member can go although Bundles still have objects in it.
// Only one that answers, and whose policy is Delete, is waited for without end.
func mayLeave(cluster *v1alpha1.MemberCluster, overdue bool) bool {
	ready := meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady)
	if cluster.Spec.DeletionPolicy == v1alpha1.DeletionDelete {
		return !ready && overdue
	}
	return !ready || cluster.Spec.Paused || overdue
}

// finalize lets a deleted member go once the Bundles have left it. They see that
// it is being deleted, and delete or release their own objects.
func (k *keeper) finalize(ctx context.Context, cluster *v1alpha1.MemberCluster) (done bool, err error) {
	if !slices.Contains(cluster.Finalizers, v1alpha1.Finalizer) {
		k.disconnect()
		return true, nil
	}
	if using := k.Bundles.Using(k.name); len(using) > 0 {
		first := slices.MinFunc(using, manifest.Owner.Compare)
		if !mayLeave(cluster, k.overdue(cluster)) {
			if k.overdue(cluster) {
				k.Recorder.Eventf(cluster, corev1.EventTypeWarning, v1alpha1.ReasonDeletionBlocked,
					"%d Bundles, such as %s, have not left the member; their status says why. Set spec.deletionPolicy to Orphan to go on", len(using), first)
			}
			return false, nil
		}
		k.Recorder.Eventf(cluster, corev1.EventTypeWarning, "ObjectsLeft",
			"the objects of %d Bundles, such as %s, stay in the member with Flotilla's marks", len(using), first)
	}
	next := *cluster
	next.Finalizers = slices.DeleteFunc(slices.Clone(cluster.Finalizers), func(f string) bool { return f == v1alpha1.Finalizer })
	if _, err := k.Hub.FederationV1alpha1().MemberClusters().Update(ctx, &next, metav1.UpdateOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("removing the finalizer: %w", err)
	}
	k.disconnect()
	return true, nil
}
