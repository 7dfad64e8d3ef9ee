package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/member/installed"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// departure takes one member out of the fleet. Each step can be repeated.
type departure struct {
	*env
	identity hub.Identity
	name     string
	// own is the caller's way into the member, if one was given.
	own *rest.Config
}

// accessState is what is known of the ways between the hub and a member that has left.
type accessState struct {
	agent agentState
	// accountRemoved is true if the hub has removed its own account from the member.
	accountRemoved bool
}

func (d departure) run(ctx context.Context) error {
	members, err := d.hub.Members(ctx)
	if err != nil {
		return err
	}
	secret, err := d.secretOfJoin(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(members, func(m v1alpha1.MemberCluster) bool { return m.Name == d.name })
	isMember := i >= 0
	hasWayIn := secret != nil || d.own != nil
	// An agent's account is all that may be left of a member that was deleted in another way.
	if !isMember && !hasWayIn && !d.hasAgentAccount(ctx) {
		return d.noSuchMember(d.name)
	}

	state := accessState{agent: agentUnexpected}
	if isMember {
		state, err = d.leave(ctx, &members[i], secret)
		if err != nil {
			return err
		}
	}
	if err := d.checkOwn(ctx, d.own, members); err != nil {
		return accountNotRemoved(err)
	}
	if err := d.removeAgent(ctx, d.identity, d.name, d.own, state.agent); err != nil {
		return err
	}
	hadOnlyAgent := state.agent != agentUnexpected && secret == nil
	if hadOnlyAgent || !hasWayIn {
		return nil
	}
	var revokeErr error
	if !state.accountRemoved {
		revokeErr = d.revoke(ctx, secret, members)
	}
	switch {
	case revokeErr == nil:
		d.say("Removed the hub's account from %s.", d.name)
	case d.own != nil:
		return accountNotRemoved(revokeErr)
	default:
		d.warn("the hub's account is still in %s: %v\n"+
			"If the cluster comes back, remove it there: kubectl delete clusterrolebinding %s",
			d.name, revokeErr, access.AccountName(d.identity.Name))
	}
	return d.deleteSecret(ctx, secret)
}

func accountNotRemoved(err error) error {
	return advise(fmt.Errorf("removing the hub's account: %w", err), "Check --member-context, and run unjoin again.")
}

// secretOfJoin returns the member's Secret, or nil if there is none that join wrote.
func (d departure) secretOfJoin(ctx context.Context) (*corev1.Secret, error) {
	secret, err := d.hub.Core.Secrets(d.identity.Namespace).Get(ctx, access.SecretName(d.name), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case !access.WrittenByJoin(secret):
		return nil, nil
	}
	return secret, nil
}

// deleteSecret deletes the Secret that join wrote, which may be nil.
func (d departure) deleteSecret(ctx context.Context, secret *corev1.Secret) error {
	if secret == nil {
		return nil
	}
	err := d.hub.Core.Secrets(d.identity.Namespace).Delete(ctx, secret.Name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// hasAgentAccount reports whether an account for the member's agent can be read in the host.
func (d departure) hasAgentAccount(ctx context.Context) bool {
	_, err := d.hub.Core.ServiceAccounts(d.identity.Namespace).Get(ctx, tunnel.AccountName(d.name), metav1.GetOptions{})
	return err == nil
}

// leave takes the MemberCluster out of the hub, and finds out what the hub has removed from the member by itself.
func (d departure) leave(
	ctx context.Context, member *v1alpha1.MemberCluster, secret *corev1.Secret,
) (accessState, error) {
	d.warnIfDelivered("the member "+d.name, member)
	byHub := d.hubRemovesAccess(member, secret)
	version, err := d.release(ctx, member, byHub)
	if err != nil {
		return accessState{}, err
	}
	state := accessState{agent: agentStateOf(member)}
	if byHub && d.hubHasRemovedAccess(ctx, version) {
		if state.agent == agentExpected {
			state.agent = agentRemovedByHub
		} else {
			state.accountRemoved = true
		}
	}
	switch {
	case member.Spec.Source != nil:
		d.warn("%s joins again for as long as %s exists and the server's --member-source lists it",
			d.name, source.Describe(*member.Spec.Source))
	case member.Spec.Agent == nil && secret == nil:
		d.say("Its Secret %s/%s and its account were not made by join, and stay.",
			d.identity.Namespace, member.Spec.KubeconfigSecretRef.Name)
	}
	return state, nil
}

// release deletes the MemberCluster and waits until it is gone.
// It returns a resource version from just before the deletion.
func (d departure) release(ctx context.Context, member *v1alpha1.MemberCluster, removeAccess bool) (string, error) {
	version, err := d.deleteAsOrphan(ctx, removeAccess)
	if err == nil {
		err = d.awaitGone(ctx, member)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "", advise(fmt.Errorf("the server is still releasing the objects in %s", d.name),
			"Nothing is deleted. Run the command again to finish.")
	case err != nil && !hub.IsMissing(err):
		return "", err
	}
	d.say("%s has left the fleet. Its workloads keep running.", d.name)
	if !view.Writable(member) {
		d.warn("%s was %s, so its objects may keep the label %s. "+
			"That does no harm, and they are known again if it rejoins.",
			d.name, view.OfMember(member).Word, v1alpha1.LabelHub)
	}
	return version, nil
}

// deleteAsOrphan deletes the MemberCluster only in a version whose policy is Orphan, whoever else writes to it.
// It returns the last version that it tried to delete, even with an error.
func (d departure) deleteAsOrphan(ctx context.Context, removeAccess bool) (string, error) {
	members := d.hub.API.MemberClusters()
	var version string
	err := retry.RetryOnConflict(conflictBackoff, func() error {
		latest, err := members.Get(ctx, d.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		wanted := latest.DeepCopy()
		wanted.Spec.DeletionPolicy = v1alpha1.DeletionOrphan
		if removeAccess {
			metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, installed.AnnotationRemoval, installed.RemovalRequested)
		}
		if !equality.Semantic.DeepEqual(wanted, latest) {
			latest, err = members.Update(ctx, wanted, metav1.UpdateOptions{FieldManager: hub.FieldManager})
			if err != nil {
				return err
			}
		}
		version = latest.ResourceVersion
		return members.Delete(ctx, d.name, *metav1.NewRVDeletionPrecondition(version))
	})
	return version, err
}

// awaitGone waits until reading the member fails, which it does with NotFound once the member is gone.
func (d departure) awaitGone(ctx context.Context, member *v1alpha1.MemberCluster) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		latest, err := d.hub.API.MemberClusters().Get(ctx, d.name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		// The member is gone too if a source has given its name to a new one already.
		return latest.UID != member.UID, nil
	})
}

// hubRemovesAccess tells whether the hub is to remove what join has put into a member, because the caller may have no
// way into it. The Secret is the one that join wrote, or nil.
func (d departure) hubRemovesAccess(member *v1alpha1.MemberCluster, secret *corev1.Secret) bool {
	dialsWithAccount := secret != nil && member.Spec.KubeconfigSecretRef.Name == secret.Name
	madeByJoin := member.Spec.Agent != nil || dialsWithAccount
	return madeByJoin && d.own == nil && !member.Spec.Paused && view.MemberReady(member)
}

// hubHasRemovedAccess looks for the hub's answer in the last changes of a MemberCluster that is gone.
func (d departure) hubHasRemovedAccess(ctx context.Context, since string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	options := metav1.SingleObject(metav1.ObjectMeta{Name: d.name, ResourceVersion: since})
	changes, err := d.hub.API.MemberClusters().Watch(ctx, options)
	if err != nil {
		return false
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		member, ok := change.Object.(*v1alpha1.MemberCluster)
		if ok && change.Type == watch.Deleted {
			return member.Annotations[installed.AnnotationRemoval] == installed.RemovalDone
		}
	}
	return false
}

// conflictBackoff retries for long enough to outlast the status writes that follow a change.
var conflictBackoff = wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Factor: 1.3, Jitter: 0.5}

// revoke removes the hub's account, unless the cluster turns out to be another member.
func (d departure) revoke(ctx context.Context, secret *corev1.Secret, members []v1alpha1.MemberCluster) error {
	config := d.own
	if config == nil {
		asHub, err := access.AsHub(secret)
		if err != nil {
			return err
		}
		config = d.tuneForMember(asHub)
	}
	account, err := access.AccountIn(config, d.identity.Name)
	if err != nil {
		return err
	}
	if err := d.checkOwn(ctx, config, members); err != nil {
		return err
	}
	return account.Revoke(ctx)
}

// checkOwn returns an error if a configuration, which may be nil, leads to another member.
func (d departure) checkOwn(ctx context.Context, config *rest.Config, members []v1alpha1.MemberCluster) error {
	if config == nil {
		return nil
	}
	id, err := access.ClusterID(ctx, config)
	if err != nil {
		return err
	}
	for _, other := range members {
		if other.Name != d.name && other.Status.ID == id {
			return fmt.Errorf("that cluster is the member %s, which still needs it", other.Name)
		}
	}
	return nil
}
