package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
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

func (e *env) unjoin() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "unjoin NAME",
		Short: "Take a cluster out of the fleet, and leave its workloads running",
		Long: `Remove a member, the Secret that join stored, and the hub's account in the member.
Nothing that was delivered is deleted, whatever the member's deletionPolicy: the
objects only lose Flotilla's marks. To empty the member first, give it a NoExecute taint.

The hub removes its own account or agent from the member. Your way into the member
is needed only if the hub cannot. A member that is down leaves all the same.`,
		Example: `  flotilla unjoin eu-1

  # Remove the hub's account from a member that was down when it left
  flotilla unjoin eu-1 --member-context eu-1`,
		Args:              takes(1, 1),
		ValidArgsFunction: e.completeMembers,
	}
	own := e.memberFlagsOf(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "how long to wait for the objects to be released; 0 is for ever")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := e.connect(); err != nil {
			return err
		}
		ctx, cancel := withTimeout(cmd.Context(), timeout)
		defer cancel()
		d := departure{env: e, name: args[0]}
		var err error
		if own.given() {
			if d.own, _, err = own.config(); err != nil {
				return err
			}
		}
		if d.identity, err = e.hub.Identity(ctx); err != nil {
			return err
		}
		return d.run(ctx)
	}
	return cmd
}

// departure takes one member out of the fleet. Each step can be repeated.
type departure struct {
	*env
	identity hub.Identity
	name     string
	// own is the caller's way into the member, if one was given.
	own *rest.Config
}

func (d departure) run(ctx context.Context) error {
	members, err := d.hub.Members(ctx)
	if err != nil {
		return err
	}
	secrets := d.hub.Core.Secrets(d.identity.Namespace)
	secret, err := secrets.Get(ctx, access.SecretName(d.name), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err != nil || !access.WrittenByJoin(secret) {
		secret = nil
	}
	i := slices.IndexFunc(members, func(m v1alpha1.MemberCluster) bool { return m.Name == d.name })
	if i < 0 && secret == nil && d.own == nil {
		// An agent's account is all that may be left of a member that was deleted in another way.
		if _, err := d.hub.Core.ServiceAccounts(d.identity.Namespace).Get(ctx, tunnel.AccountName(d.name), metav1.GetOptions{}); err != nil {
			return d.noSuchMember(d.name)
		}
	}

	agent, accountRemoved := agentUnexpected, false
	if i >= 0 {
		byHub := d.hubRemovesAccess(&members[i], secret)
		version, err := d.release(ctx, &members[i], byHub)
		if err != nil {
			return err
		}
		agent = agentStateOf(&members[i])
		removed := byHub && d.hubHasRemovedAccess(ctx, version)
		accountRemoved = removed && agent == agentUnexpected
		if removed && agent == agentExpected {
			agent = agentRemovedByHub
		}
		switch spec := members[i].Spec; {
		case spec.Source != nil:
			d.warn("%s joins again for as long as %s exists and the server's --member-source lists it", d.name, source.Describe(*spec.Source))
		case spec.Agent == nil && secret == nil:
			d.say("Its Secret %s/%s and its account were not made by join, and stay.", d.identity.Namespace, members[i].Spec.KubeconfigSecretRef.Name)
		}
	}
	if err := d.checkOwn(ctx, d.own, members); err != nil {
		return advise(fmt.Errorf("removing the hub's account: %w", err), "Check --member-context, and run unjoin again.")
	}
	hadAgent := agent != agentUnexpected
	if err := d.removeAgent(ctx, d.identity, d.name, d.own, agent); err != nil || hadAgent && secret == nil {
		return err
	}
	if secret == nil && d.own == nil {
		return nil
	}
	var unrevoked error
	if !accountRemoved {
		unrevoked = d.revoke(ctx, secret, members)
	}
	if unrevoked != nil && d.own != nil {
		return advise(fmt.Errorf("removing the hub's account: %w", unrevoked), "Check --member-context, and run unjoin again.")
	} else if unrevoked != nil {
		d.warn("the hub's account is still in %s: %v\nIf the cluster comes back, remove it there: kubectl delete clusterrolebinding %s",
			d.name, unrevoked, access.AccountName(d.identity.Name))
	} else {
		d.say("Removed the hub's account from %s.", d.name)
	}
	if secret == nil {
		return nil
	}
	if err := secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// release deletes the MemberCluster, provably with policy Orphan, and waits until it is gone. It returns a
// resource version from just before the deletion.
func (d departure) release(
	ctx context.Context, member *v1alpha1.MemberCluster, removeAccess bool,
) (version string, _ error) {
	members := d.hub.API.MemberClusters()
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
		}
		if err != nil {
			return err
		}
		version = latest.ResourceVersion
		return members.Delete(ctx, d.name, *metav1.NewRVDeletionPrecondition(latest.ResourceVersion))
	})
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
			// A source may have given the name to a new one already.
			latest, err := members.Get(ctx, d.name, metav1.GetOptions{})
			return err == nil && latest.UID != member.UID, err
		})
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
		d.warn("%s was %s, so its objects may keep the label %s. That does no harm, and they are known again if it rejoins.",
			d.name, view.OfMember(member).Word, v1alpha1.LabelHub)
	}
	return version, nil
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
		if member, is := change.Object.(*v1alpha1.MemberCluster); is && change.Type == watch.Deleted {
			return member.Annotations[installed.AnnotationRemoval] == installed.RemovalDone
		}
	}
	return false
}

// conflictBackoff outlasts the status writes that follow a change.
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
