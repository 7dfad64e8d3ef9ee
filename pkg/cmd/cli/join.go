package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// pollInterval is how often a verb that waits for the server looks again.
const pollInterval = 200 * time.Millisecond

type joinVerb struct {
	*memberFlags
	settings memberSettings
	server   string
	// proxy is nil unless the flag was given, because empty means no proxy.
	proxy   *string
	replace bool
	timeout time.Duration
	agent   agentFlags
	// direct is true if --agent=false was spelled out.
	direct bool
}

func (e *env) join() *cobra.Command {
	j := &joinVerb{}
	var proxy string
	var paused bool
	cmd := &cobra.Command{
		Use:   "join NAME --member-context CONTEXT",
		Short: "Add a cluster to the fleet",
		Long: `Make a ServiceAccount for the hub in a cluster, bound to cluster-admin; store its
token and a MemberCluster in the host; and wait until the member is Ready. The
server renews the token. Your own credentials are not stored.

ClusterBundles can land on any member. The Bundles of a namespace can land only
where --tenant has admitted it.

Run it again to repair the credentials, or to add labels, tenants and taints.
That revokes the earlier token, once the server has used the new one.
What the flags do not mention stays as it is: a tenant keeps its ServiceAccount
until you name another, or give it the hub's own rights with NAMESPACE=-.

With --agent, a small program in the member calls the hub, which then needs no way
in and holds no credential of it. With --output as well, the member is not touched,
and the file is for somebody who can reach it. Joining a member again with
--agent or --agent=false moves it, and writes nothing that was delivered.`,
		Example: `  flotilla join eu-1 --member-context eu-1 --labels region=eu --tenant shop

  # The hub reaches the cluster at another address than you do
  flotilla join dev --member-kubeconfig dev.yaml --member-server https://dev-control-plane:6443

  # Write the Bundles of shop with the rights of its ServiceAccount deployer
  flotilla join eu-1 --member-context eu-1 --tenant shop=deployer

  # The hub cannot dial the cluster; and nor can you
  flotilla join edge-1 --member-context edge-1 --agent
  flotilla join edge-2 --agent --output edge-2.yaml

  # The cluster was rebuilt
  flotilla join eu-1 --member-context eu-1 --replace`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("member-proxy-url") {
				j.proxy = &proxy
			}
			j.agent.proxyGiven, j.direct = cmd.Flags().Changed("host-proxy-url"), cmd.Flags().Changed("agent") && !j.agent.wanted
			if cmd.Flags().Changed("paused") {
				j.settings.paused = &paused
			}
			return j.run(cmd.Context(), args[0])
		},
	}
	j.memberFlags = e.memberFlagsOf(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&j.settings.labels, "labels", nil, "labels for placement to select, as in region=eu,tier=prod")
	flags.StringSliceVar(&j.settings.tenants, "tenant", nil, "admit the Bundles of a host namespace: NAMESPACE or NAMESPACE=SERVICEACCOUNT; '*' is every namespace")
	flags.StringSliceVar(&j.settings.taints, "taint", nil, "keep away Bundles that do not tolerate KEY[=VALUE]:NoSchedule or :NoExecute")
	flags.BoolVar(&paused, "paused", false, "write nothing to the member until spec.paused is cleared")
	flags.StringVar(&j.server, "member-server", "", "the address at which the hub reaches the member, if it differs from yours")
	flags.StringVar(&proxy, "member-proxy-url", "", "the proxy through which the hub reaches it, if it differs from yours; '' is none")
	j.agent.addTo(flags)
	flags.BoolVar(&j.replace, "replace", false, "accept that NAME is now another cluster, and deliver everything there")
	flags.DurationVar(&j.timeout, "timeout", time.Minute, "how long to wait for Ready; 0 is for ever")
	return cmd
}

func (j *joinVerb) run(ctx context.Context, name string) error {
	if address, err := url.Parse(j.server); j.server != "" && (err != nil || address.Scheme != "https" || address.Host == "") {
		return errors.New("--member-server takes a URL such as https://10.0.0.1:6443")
	}
	if err := errors.Join(checkName(name), j.settings.applyTo(&v1alpha1.MemberCluster{})); err != nil {
		return err
	}
	if err := j.checkAgentFlags(); err != nil {
		return err
	} else if j.agent.wanted {
		return j.withAgent(ctx, name)
	}
	config, cluster, err := j.config()
	if err != nil {
		return err
	}
	if err := j.connect(); err != nil {
		return err
	}
	identity, err := j.hub.Identity(ctx)
	if err != nil {
		return err
	}
	account, err := access.AccountIn(config, identity.Name)
	if err != nil {
		return err
	}
	id, err := access.ClusterID(ctx, config)
	if err != nil {
		return advise(fmt.Errorf("reaching %s: %w", name, err), "Nothing was changed. Check that kubectl works with that context, as an administrator.")
	}

	// Everything that can be refused is tried before the member is touched.
	existing, err := j.checkIdentity(ctx, name, id)
	if err != nil {
		return err
	}
	if existing != nil && existing.Spec.Agent != nil && !j.direct {
		// Forgetting a flag must not put a credential into the hub, or cut off a member that it cannot dial.
		return advise(fmt.Errorf("%s has an agent", name), "Nothing was changed. Add --agent to keep it, or --agent=false to have the hub dial the member.")
	}
	stored, err := j.storedSecret(ctx, identity.Namespace, name)
	if err != nil {
		return err
	}
	if err := j.saveMember(ctx, name, metav1.DryRunAll); err != nil {
		return err
	}
	if err := access.CheckNotWidened(ctx, config, access.AgentName(identity.Name), access.AccountName(identity.Name)); err != nil {
		return fmt.Errorf("in %s: %w", name, err)
	}

	j.chooseAddress(cluster, existing, stored, id)
	replaced := existing != nil && existing.Status.ID != "" && existing.Status.ID != id
	grant := func() (access.Token, *v1alpha1.MemberCluster, error) {
		token, err := j.grant(ctx, account, name, cluster, identity.Namespace)
		if err == nil && replaced {
			replaced, err = false, j.setMemberID(ctx, name, "")
		}
		if err != nil {
			return token, nil, err
		}
		member, err := j.awaitReady(ctx, name, id, cluster.Server, token)
		return token, member, err
	}
	token, member, err := grant()
	if err != nil {
		return err
	}
	if member.Status.TokenSecret != token.Secret {
		j.warn("the server does not say that it uses the new token, so earlier ones stay valid; upgrade it, and join again")
	} else if all, err := account.RevokeOthers(ctx, token); err != nil {
		return advise(fmt.Errorf("revoking the earlier tokens in %s: %w", name, err), "It is safe to run join again.")
	} else if all {
		if _, member, err = grant(); err != nil {
			return err
		}
	}
	if err := j.removeAgent(ctx, identity, name, config, agentStateOf(existing)); err != nil {
		return err
	}
	j.announce(member)
	return nil
}

func (j *joinVerb) announce(member *v1alpha1.MemberCluster) {
	verdict := view.OfMember(member)
	j.say("%s has joined and is %s: Kubernetes %s", member.Name, j.style.Paint(verdict.Tone, verdict.Word), message.Clean(member.Status.KubernetesVersion))
	if len(member.Spec.Tenants) == 0 {
		j.say("It takes only ClusterBundles. To admit the Bundles of a namespace, repeat this command with --tenant NAMESPACE.")
	}
}

// grant gets a new token in the member, and stores it and the MemberCluster in the host.
func (j *joinVerb) grant(ctx context.Context, account *access.Account, name string, cluster *clientcmdapi.Cluster, hubNamespace string) (access.Token, error) {
	token, err := account.Grant(ctx)
	if err != nil {
		return token, advise(fmt.Errorf("in %s: %w", name, err), "Joining takes an administrator of the member. It is safe to run join again.")
	}
	if !token.Expires {
		j.warn("%s limits the life of tokens to less than 60 days, so the hub gets one that does not expire", name)
	}
	secret, err := access.Secret(name, cluster, token)
	if err != nil {
		return token, err
	}
	if err := j.saveSecret(ctx, hubNamespace, secret); err != nil {
		return token, fmt.Errorf("storing the kubeconfig of %s: %w", name, err)
	}
	return token, j.saveMember(ctx, name)
}

// checkIdentity refuses to give a cluster two names, or a name to another cluster. id is empty if the caller cannot reach it.
func (j *joinVerb) checkIdentity(ctx context.Context, name, id string) (existing *v1alpha1.MemberCluster, err error) {
	members, err := j.hub.Members(ctx)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		switch {
		case member.Name != name && member.Status.ID == id && id != "":
			return nil, advise(fmt.Errorf("that cluster has already joined as %s", member.Name), "To rename it, first run: %s unjoin %s", j.program, member.Name)
		case member.Name != name:
		case member.DeletionTimestamp != nil:
			return nil, advise(fmt.Errorf("%s is still leaving the fleet", name), "Join again when it is gone.")
		case member.Status.ID != "" && member.Status.ID != id && id != "" && !j.replace:
			return nil, advise(fmt.Errorf("%s is the name of another cluster", name), "Check --member-context. If the cluster was rebuilt, add --replace.")
		default:
			existing = &member
		}
	}
	return existing, nil
}

func (j *joinVerb) storedSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret, err := j.hub.Core.Secrets(namespace).Get(ctx, access.SecretName(name), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err == nil && !access.WrittenByJoin(secret):
		return nil, advise(fmt.Errorf("the Secret %s/%s exists, and join did not write it", namespace, secret.Name), "Delete it, or choose another name for the member.")
	}
	return secret, err
}

// chooseAddress keeps an address that works, so that adding a label needs no --member-server again.
func (j *joinVerb) chooseAddress(cluster *clientcmdapi.Cluster, existing *v1alpha1.MemberCluster, stored *corev1.Secret, id string) {
	if existing != nil && stored != nil && existing.Status.ID == id && view.MemberReady(existing) {
		if working, _, err := access.Stored(stored); err == nil {
			cluster.Server, cluster.TLSServerName, cluster.ProxyURL = working.Server, working.TLSServerName, working.ProxyURL
		}
	}
	if j.server != "" {
		cluster.Server = j.server
	}
	if j.proxy != nil {
		cluster.ProxyURL = *j.proxy
	}
	if cluster.InsecureSkipTLSVerify {
		j.warn("the kubeconfig turns off the check of the member's certificate, so the hub does not check it either")
	}
}

func (j *joinVerb) saveSecret(ctx context.Context, namespace string, secret *corev1.Secret) error {
	secrets := j.hub.Core.Secrets(namespace)
	_, err := secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: hub.FieldManager})
	if apierrors.IsAlreadyExists(err) {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: hub.FieldManager})
	}
	return err
}

func (j *joinVerb) saveMember(ctx context.Context, name string, dryRun ...string) error {
	members := j.hub.API.MemberClusters()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		member, err := members.Get(ctx, name, metav1.GetOptions{})
		isNew := hub.IsMissing(err)
		if isNew {
			member = &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		} else if err != nil {
			return err
		}
		member.Spec.KubeconfigSecretRef, member.Spec.Agent, member.Spec.Source = v1alpha1.SecretKeyReference{Name: access.SecretName(name), Key: access.SecretKey}, nil, nil
		if j.agent.wanted {
			member.Spec.KubeconfigSecretRef, member.Spec.Agent = v1alpha1.SecretKeyReference{}, &v1alpha1.Agent{}
		}
		if err := j.settings.applyTo(member); err != nil {
			return err
		}
		if isNew {
			_, err = members.Create(ctx, member, metav1.CreateOptions{FieldManager: hub.FieldManager, DryRun: dryRun})
		} else {
			_, err = members.Update(ctx, member, metav1.UpdateOptions{FieldManager: hub.FieldManager, DryRun: dryRun})
		}
		return err
	})
}

// setMemberID says which cluster a member must be. With "", it is the next one that answers.
func (e *env) setMemberID(ctx context.Context, name, id string) error {
	members := e.hub.API.MemberClusters()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		member, err := members.Get(ctx, name, metav1.GetOptions{})
		if err != nil || member.Status.ID == id {
			return err
		}
		member.Status.ID = id
		_, err = members.UpdateStatus(ctx, member, metav1.UpdateOptions{FieldManager: hub.FieldManager})
		return err
	})
}

// awaitReady waits until the member is Ready, and until the server says that it is with the new token.
func (j *joinVerb) awaitReady(ctx context.Context, name, id, server string, token access.Token) (*v1alpha1.MemberCluster, error) {
	member, err := j.awaitMember(ctx, name, func(member *v1alpha1.MemberCluster) bool {
		return member.Status.TokenSecret == token.Secret
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, advise(fmt.Errorf("%s has joined, but is not Ready after %s: %s", name, j.timeout, cmp.Or(view.OfMember(member).Why(), "the server has not yet used the new token")),
			"The server must reach %s from where it runs. Join again with --member-server to give it another address, or with --agent.", server)
	case err != nil:
		return nil, err
	case member.Status.ID != id:
		return nil, advise(fmt.Errorf("the hub finds another cluster at %s than you do", server), "Join again with --replace and the right --member-server.")
	}
	return member, nil
}

// awaitMember waits until the member is Ready and passes a test. It returns the member as last seen, with an error too.
func (j *joinVerb) awaitMember(ctx context.Context, name string, current func(*v1alpha1.MemberCluster) bool) (*v1alpha1.MemberCluster, error) {
	ctx, cancel := withTimeout(ctx, j.timeout)
	defer cancel()
	member := &v1alpha1.MemberCluster{}
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		latest, err := j.hub.API.MemberClusters().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		member = latest
		return view.MemberReady(member) && member.Status.ID != "" && current(member), nil
	})
	return member, err
}
