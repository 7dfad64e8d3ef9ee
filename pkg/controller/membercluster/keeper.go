package membercluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// Version and nodes are read once in measureEvery to twice as many probes, so that members do not keep in step.
	measureEvery = 12
	// retryInterval is how soon a member is looked at again after an error or a broken watch.
	retryInterval    = 250 * time.Millisecond
	maxUnknownOwners = 20
)

// keeper looks after one member. Only its own goroutine touches it.
type keeper struct {
	*Controller
	name string
	// changed wakes the keeper for an edit, and troubled for a broken watch.
	changed, troubled chan struct{}

	uid     types.UID
	claimed string
	// connection, if there is one, was made from kubeconfig. Once active, the dispatcher uses it.
	connection *member.Cluster
	kubeconfig []byte
	active     bool
	// untilMeasure is in how many probes version and nodes are read next.
	untilMeasure int
	// facts are the version and the nodes, as last read.
	facts v1alpha1.MemberClusterStatus
}

func (k *keeper) run(ctx context.Context) {
	defer utilruntime.HandleCrashWithContext(ctx)
	for ctx.Err() == nil {
		cluster := k.member(k)
		if cluster == nil {
			return
		}
		began, pause := time.Now(), k.ProbeInterval
		if err := k.reconcile(ctx, cluster); err != nil {
			if pause = retryInterval; !apierrors.IsConflict(err) && ctx.Err() == nil {
				klog.ErrorS(err, "Reconciling failed and will be retried", "member", k.name)
				pause = min(k.ProbeInterval, 2*time.Second)
			}
		} else if cluster.DeletionTimestamp != nil && !k.overdue(cluster) {
			pause = retryInterval
		}
		// The jitter only shortens the pause, so the interval is a bound that failover can rely on.
		k.sleep(ctx, began, pause-wait.Jitter(pause/10, 1)+pause/10)
	}
}

func (k *keeper) sleep(ctx context.Context, began time.Time, pause time.Duration) {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	for {
		select {
		case <-k.troubled:
			timer.Reset(time.Until(began.Add(min(pause, time.Second))))
			continue
		case <-k.changed:
		case <-timer.C:
		case <-ctx.Done():
		}
		return
	}
}

func (k *keeper) reconcile(ctx context.Context, cluster *v1alpha1.MemberCluster) error {
	if k.uid != cluster.UID {
		k.disconnect()
		k.uid, k.facts = cluster.UID, cluster.Status
	}
	if cluster.DeletionTimestamp != nil {
		if done, err := k.finalize(ctx, cluster); done || err != nil {
			return err
		}
	}

	status := cluster.Status.DeepCopy()
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonConnected, ObservedGeneration: cluster.Generation}
	secret, id, err := k.check(ctx, cluster)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failure, failed := errors.AsType[*failure](err); failed {
		k.disconnect()
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, failure.reason, delivery.Shorten(failure.Error())
	} else {
		status.ID = id
		k.measure(ctx, status)
	}
	was := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	if was != nil && was.Reason == v1alpha1.ReasonUnreachable && ready.Reason == was.Reason && was.ObservedGeneration == cluster.Generation {
		// The wording of network errors varies, and is no news.
		ready.Message = was.Message
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if err := k.writeStatus(ctx, cluster, status); err != nil || k.connection == nil {
		return err
	}

	// The member's identity is stored before anything is written to it.
	if !k.active {
		k.active = true
		k.Dispatcher.Connect(k.name, k.uid, k.connection)
	}
	k.renew(ctx, cluster, secret)
	return nil
}

// measure adds to status what the member says of itself. What cannot be read stays as it was.
func (k *keeper) measure(ctx context.Context, status *v1alpha1.MemberClusterStatus) {
	unknown := slices.DeleteFunc(k.Dispatcher.Unassigned(k.name), k.Bundles.Knows)
	if k.untilMeasure--; k.untilMeasure < 0 {
		k.untilMeasure = measureEvery + rand.IntN(measureEvery)
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if version, err := k.connection.KubernetesVersion(ctx); err == nil {
			k.facts.KubernetesVersion = version[:min(len(version), 64)]
		}
		if nodes, allocatable, err := k.connection.Nodes(ctx); err == nil {
			k.facts.Nodes, k.facts.Allocatable = nodes, map[string]resource.Quantity{}
			for name, quantity := range allocatable {
				k.facts.Allocatable[string(name)] = quantity
			}
		}
		k.connection.Tidy(unknown)
	}
	status.KubernetesVersion, status.Nodes, status.Allocatable = k.facts.KubernetesVersion, k.facts.Nodes, k.facts.Allocatable

	if k.connection.Surveyed() {
		slices.SortFunc(unknown, manifest.Owner.Compare)
		status.UnknownOwners = nil
		for _, owner := range unknown[:min(len(unknown), maxUnknownOwners)] {
			status.UnknownOwners = append(status.UnknownOwners, delivery.Shorten(owner.String()))
		}
	}
}

func (k *keeper) writeStatus(ctx context.Context, cluster *v1alpha1.MemberCluster, status *v1alpha1.MemberClusterStatus) error {
	if equality.Semantic.DeepEqual(&cluster.Status, status) {
		return nil
	}
	next := *cluster
	next.Status = *status
	if _, err := k.Hub.FederationV1alpha1().MemberClusters().UpdateStatus(ctx, &next, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("writing status: %w", err)
	}

	was, is := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady), meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	switch {
	case was != nil && was.Reason == is.Reason:
	case is.Status == metav1.ConditionTrue:
		k.Recorder.Eventf(cluster, corev1.EventTypeNormal, is.Reason, "Kubernetes %s answers", status.KubernetesVersion)
	default:
		k.Recorder.Event(cluster, corev1.EventTypeWarning, is.Reason, is.Message)
	}
	if len(status.UnknownOwners) > len(cluster.Status.UnknownOwners) {
		k.Recorder.Eventf(cluster, corev1.EventTypeWarning, "UnknownOwners",
			"objects of Bundles that this hub does not have are left alone: %v", status.UnknownOwners)
	}
	return nil
}
