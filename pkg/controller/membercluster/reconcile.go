package membercluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (c *Controller) reconcile(ctx context.Context, name string) error {
	cluster, err := c.Members.Lister().Get(name)
	if err != nil || damage.Is(cluster) {
		c.forget(name)
		return nil
	}
	if cluster.DeletionTimestamp != nil {
		done, err := c.finalize(ctx, cluster)
		if done || err != nil {
			return err
		}
	}

	route, err := c.routeTo(cluster)
	if errors.Is(err, source.ErrNotListed) {
		return nil
	}
	settings, seen := c.observe(cluster, route)
	c.Dispatcher.Configure(name, &settings)
	if err == nil && seen.probed == nil {
		return nil
	}
	if err == nil {
		err = c.check(cluster, seen.probed)
	}
	seen.failure, _ = errors.AsType[*member.Failure](err)
	if pause := c.awaitAgent(cluster, seen.failure); pause > 0 {
		c.queue.AddAfter(name, pause)
		return nil
	}
	seen.failure = c.explainAbsence(cluster, seen.failure)
	// No report comes when the member that this one duplicates leaves, or when the Bundle of some strays is
	// created. So both are looked at again after a while.
	duplicate := seen.failure != nil && seen.failure.Reason == v1alpha1.ReasonDuplicateCluster
	if duplicate || len(seen.strays) > 0 {
		c.queue.AddAfter(name, c.ProbeInterval)
	}
	seen.strays = slices.DeleteFunc(seen.strays, c.Bundles.Knows)

	// The member's identity is stored before anything is written to it.
	if err := c.writeStatus(ctx, cluster, statusOf(cluster, seen)); err != nil {
		return err
	}
	if seen.failure != nil {
		c.Dispatcher.Configure(name, new(c.accept(name, "")))
		return nil
	}
	c.Dispatcher.Configure(name, new(c.accept(name, seen.probed.ID)))
	c.storeCredential(ctx, cluster, route, seen.probed)
	return nil
}

func (c *Controller) routeTo(cluster *v1alpha1.MemberCluster) (member.Route, error) {
	secrets := c.Secrets.Lister().Secrets(c.Connection.HubNamespace)
	return member.RouteTo(cluster, c.Connection, member.Lookup{Secret: secrets.Get, Source: c.Sources})
}

// check returns a *member.Failure unless the cluster that answered may be used under this name.
func (c *Controller) check(cluster *v1alpha1.MemberCluster, probed *assignment.Probed) error {
	if probed.Reason != "" {
		return member.Fail(probed.Reason, "%s", probed.Message)
	}
	if err := member.CheckIdentity(cluster, probed.ID); err != nil {
		return err
	}
	if holder := c.claim(cluster, probed.ID); holder != "" {
		return member.Fail(v1alpha1.ReasonDuplicateCluster, "this cluster has joined already, as %s", holder)
	}
	return nil
}

func (c *Controller) writeStatus(
	ctx context.Context, cluster *v1alpha1.MemberCluster, status *v1alpha1.MemberClusterStatus,
) error {
	if equality.Semantic.DeepEqual(&cluster.Status, status) {
		return nil
	}
	next := *cluster
	next.Status = *status
	_, err := c.Hub.FederationV1alpha1().MemberClusters().UpdateStatus(ctx, &next, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("writing status: %w", err)
	}

	was := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	is := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	switch {
	case was != nil && was.Reason == is.Reason:
	case is.Status == metav1.ConditionTrue:
		c.Recorder.Eventf(cluster, corev1.EventTypeNormal, is.Reason, "Kubernetes %s answers", status.KubernetesVersion)
	default:
		c.Recorder.Event(cluster, corev1.EventTypeWarning, is.Reason, is.Message)
	}
	if len(status.UnknownOwners) > len(cluster.Status.UnknownOwners) {
		c.Recorder.Eventf(cluster, corev1.EventTypeWarning, "UnknownOwners",
			"objects of Bundles that this hub does not have are left alone: %v", status.UnknownOwners)
	}
	return nil
}

// storeCredential puts a renewed kubeconfig in the member's Secret, unless somebody has replaced the old one meanwhile.
func (c *Controller) storeCredential(
	ctx context.Context, cluster *v1alpha1.MemberCluster, route member.Route, probed *assignment.Probed,
) {
	failure := probed.RenewalFailure
	if probed.Credential != nil {
		reference := cluster.Spec.KubeconfigSecretRef
		secret, err := c.Secrets.Lister().Secrets(c.Connection.HubNamespace).Get(reference.Name)
		if err == nil && route.SameConnection(member.Kubeconfig{Data: secret.Data[reference.Key]}) {
			secret = secret.DeepCopy()
			secret.Data[reference.Key] = probed.Credential
			_, err = c.Host.CoreV1().Secrets(c.Connection.HubNamespace).Update(ctx, secret, metav1.UpdateOptions{})
		}
		if err != nil && !apierrors.IsConflict(err) {
			failure = err.Error()
		}
	}
	if failure != "" && ctx.Err() == nil {
		c.Recorder.Eventf(cluster, corev1.EventTypeWarning, "TokenNotRenewed", "the token will expire: %s", failure)
	}
}
