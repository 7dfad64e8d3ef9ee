package membercluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/installed"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// removalTimeout bounds how long removing the hub's access holds one of the controller's workers.
const removalTimeout = 20 * time.Second

// errAway says that a member which was Ready does not answer, and may be back in a moment.
var errAway = errors.New("the member does not answer")

// removeAccess takes the hub's agent or account out of a deleted member, if unjoin has asked for that. It returns the
// MemberCluster as it is afterwards. A member that refuses leaves all the same.
func (c *Controller) removeAccess(
	ctx context.Context, cluster *v1alpha1.MemberCluster,
) (*v1alpha1.MemberCluster, error) {
	requested := cluster.Annotations[installed.AnnotationRemoval] == installed.RemovalRequested
	if !requested || cluster.Spec.Paused || !isReady(cluster) {
		return cluster, nil
	}
	bounded, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	route, err := c.routeTo(cluster)
	if err == nil {
		err = member.RemoveAccess(bounded, cluster, route, c.Connection)
	}
	_, unreachable := errors.AsType[*member.Failure](err)
	if unreachable && !c.overdue(cluster) {
		return nil, errAway
	}
	if err != nil {
		c.Recorder.Eventf(cluster, corev1.EventTypeWarning, "AccessLeft", "the hub's agent or account stays: %v", err)
		return cluster, nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`,
		installed.AnnotationRemoval, installed.RemovalDone)
	members := c.Hub.FederationV1alpha1().MemberClusters()
	cluster, err = members.Patch(ctx, cluster.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return nil, fmt.Errorf("noting that the hub's access is removed: %w", err)
	}
	return cluster, nil
}
