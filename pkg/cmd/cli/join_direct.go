package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// directJoin joins a member that the hub dials, with the token of a ServiceAccount in the member.
type directJoin struct {
	*joinVerb
	name string

	// The remaining fields are set by gather.

	// own is the caller's way into the member, and cluster is the address that the hub gets.
	own      *rest.Config
	cluster  *clientcmdapi.Cluster
	identity hub.Identity
	// account is the hub's ServiceAccount in the member.
	account *access.Account
	// id is the ID of the cluster that own leads to.
	id string
	// existing is nil if no member has the name yet.
	existing *v1alpha1.MemberCluster
}

func (j *directJoin) run(ctx context.Context) error {
	// Everything that can be refused is tried before the member is touched.
	if err := j.gather(ctx); err != nil {
		return err
	}
	hasAgent := j.existing != nil && j.existing.Spec.Agent != nil
	if hasAgent && !j.direct {
		// Forgetting a flag must not put a credential into the hub, or cut off a member that it cannot dial.
		return advise(fmt.Errorf("%s has an agent", j.name),
			"Nothing was changed. Add --agent to keep it, or --agent=false to have the hub dial the member.")
	}
	stored, err := j.storedSecret(ctx)
	if err != nil {
		return err
	}
	if err := j.saveMember(ctx, j.name, metav1.DryRunAll); err != nil {
		return err
	}
	err = access.CheckNotWidened(ctx, j.own, access.AgentName(j.identity.Name), access.AccountName(j.identity.Name))
	if err != nil {
		return fmt.Errorf("in %s: %w", j.name, err)
	}

	j.chooseAddress(stored)
	token, err := j.grant(ctx)
	if err != nil {
		return err
	}
	replaced := j.existing != nil && j.existing.Status.ID != "" && j.existing.Status.ID != j.id
	if replaced {
		if err := j.setMemberID(ctx, j.name, ""); err != nil {
			return err
		}
	}
	member, err := j.awaitReady(ctx, token)
	if err != nil {
		return err
	}
	member, err = j.revokeEarlierTokens(ctx, member, token)
	if err != nil {
		return err
	}
	if err := j.removeAgent(ctx, j.identity, j.name, j.own, agentStateOf(j.existing)); err != nil {
		return err
	}
	j.announce(ctx, member)
	return nil
}

// gather finds out about the hub and the cluster. It changes nothing in either.
func (j *directJoin) gather(ctx context.Context) error {
	var err error
	j.own, j.cluster, err = j.config()
	if err != nil {
		return err
	}
	if err := j.connect(); err != nil {
		return err
	}
	j.identity, err = j.hub.Identity(ctx)
	if err != nil {
		return err
	}
	j.account, err = access.AccountIn(j.own, j.identity.Name)
	if err != nil {
		return err
	}
	j.id, err = access.ClusterID(ctx, j.own)
	if err != nil {
		return advise(fmt.Errorf("reaching %s: %w", j.name, err),
			"Nothing was changed. Check that kubectl works with that context, as an administrator.")
	}
	j.existing, err = j.checkIdentity(ctx, j.name, j.id)
	return err
}

// storedSecret returns the Secret that an earlier join wrote for the member, or nil if there is none.
func (j *directJoin) storedSecret(ctx context.Context) (*corev1.Secret, error) {
	namespace := j.identity.Namespace
	secret, err := j.hub.Core.Secrets(namespace).Get(ctx, access.SecretName(j.name), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case !access.WrittenByJoin(secret):
		return nil, advise(fmt.Errorf("the Secret %s/%s exists, and join did not write it", namespace, secret.Name),
			"Delete it, or choose another name for the member.")
	}
	return secret, nil
}

// chooseAddress keeps an address that works, so that adding a label needs no --member-server again.
func (j *directJoin) chooseAddress(stored *corev1.Secret) {
	works := j.existing != nil && j.existing.Status.ID == j.id && view.MemberReady(j.existing)
	if works && stored != nil {
		if working, _, err := access.Stored(stored); err == nil {
			copyAddress(j.cluster, working)
		}
	}
	if j.server != "" {
		j.cluster.Server = j.server
	}
	if j.proxyURLGiven {
		j.cluster.ProxyURL = j.proxyURL
	}
	if j.cluster.InsecureSkipTLSVerify {
		j.warn("the kubeconfig turns off the check of the member's certificate, so the hub does not check it either")
	}
}

// grant gets a new token in the member, and stores it and the MemberCluster in the host.
func (j *directJoin) grant(ctx context.Context) (access.Token, error) {
	token, err := j.account.Grant(ctx)
	if err != nil {
		return token, advise(fmt.Errorf("in %s: %w", j.name, err),
			"Joining takes an administrator of the member. It is safe to run join again.")
	}
	if !token.Expires {
		j.warn("%s limits the life of tokens to less than 60 days, so the hub gets one that does not expire", j.name)
	}
	secret, err := access.Secret(j.name, j.cluster, token)
	if err != nil {
		return token, err
	}
	if err := j.saveSecret(ctx, secret); err != nil {
		return token, fmt.Errorf("storing the kubeconfig of %s: %w", j.name, err)
	}
	return token, j.saveMember(ctx, j.name)
}

func (j *directJoin) saveSecret(ctx context.Context, secret *corev1.Secret) error {
	secrets := j.hub.Core.Secrets(j.identity.Namespace)
	_, err := secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: hub.FieldManager})
	if apierrors.IsAlreadyExists(err) {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: hub.FieldManager})
	}
	return err
}

// awaitReady waits until the hub has used the token, and checks that it has reached the same cluster as the caller.
func (j *directJoin) awaitReady(ctx context.Context, token access.Token) (*v1alpha1.MemberCluster, error) {
	member, err := j.awaitToken(ctx, j.name, token)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		why := cmp.Or(view.OfMember(member).Why(), "the server has not yet used the new token")
		return nil, advise(fmt.Errorf("%s has joined, but is not Ready after %s: %s", j.name, j.timeout, why),
			"The server must reach %s from where it runs. "+
				"Join again with --member-server to give it another address, or with --agent.", j.cluster.Server)
	case err != nil:
		return nil, err
	case member.Status.ID != j.id:
		return nil, advise(fmt.Errorf("the hub finds another cluster at %s than you do", j.cluster.Server),
			"Join again with --replace and the right --member-server.")
	}
	return member, nil
}

// revokeEarlierTokens leaves the hub with only one token of the member. It returns the member as last seen.
func (j *directJoin) revokeEarlierTokens(
	ctx context.Context, member *v1alpha1.MemberCluster, token access.Token,
) (*v1alpha1.MemberCluster, error) {
	revokedAll, err := j.account.RevokeOthers(ctx, token)
	if err != nil {
		return nil, advise(fmt.Errorf("revoking the earlier tokens in %s: %w", j.name, err),
			"It is safe to run join again.")
	}
	if !revokedAll {
		return member, nil
	}
	// The earlier tokens could be revoked only together with the account, so the hub needs yet another.
	token, err = j.grant(ctx)
	if err != nil {
		return nil, err
	}
	return j.awaitReady(ctx, token)
}
