package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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
	proxyURL string
	// proxyURLGiven tells an empty URL, which means no proxy, from a flag that was left out.
	proxyURLGiven bool
	paused        bool
	// serveProxy is --proxy, with which users reach the member through the hub.
	serveProxy bool
	replace    bool
	timeout    time.Duration
	agent      agentFlags
	// direct is true if --agent=false was spelled out.
	direct bool
}

func (e *env) join() *cobra.Command {
	j := &joinVerb{}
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

With --proxy, users of the host can reach the member with kubectl through the hub,
and the member's own RBAC decides what they may do. --proxy=false turns that off.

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
			j.noteGivenFlags(cmd.Flags())
			return j.run(cmd.Context(), args[0])
		},
	}
	j.memberFlags = e.memberFlagsOf(cmd)
	j.addFlags(cmd.Flags())
	return cmd
}

func (j *joinVerb) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&j.settings.labels, "labels", nil, "labels for placement to select, as in region=eu,tier=prod")
	flags.StringSliceVar(&j.settings.tenants, "tenant", nil,
		"admit the Bundles of a host namespace: NAMESPACE or NAMESPACE=SERVICEACCOUNT; '*' is every namespace")
	flags.StringSliceVar(&j.settings.taints, "taint", nil,
		"keep away Bundles that do not tolerate KEY[=VALUE]:NoSchedule or :NoExecute")
	flags.BoolVar(&j.paused, "paused", false, "write nothing to the member until spec.paused is cleared")
	flags.BoolVar(&j.serveProxy, "proxy", false, "let users of the host reach the member through the hub")
	flags.StringVar(&j.server, "member-server", "",
		"the address at which the hub reaches the member, if it differs from yours")
	flags.StringVar(&j.proxyURL, "member-proxy-url", "",
		"the proxy through which the hub reaches it, if it differs from yours; '' is none")
	j.agent.addTo(flags)
	flags.BoolVar(&j.replace, "replace", false, "accept that NAME is now another cluster, and deliver everything there")
	flags.DurationVar(&j.timeout, "timeout", time.Minute, "how long to wait for Ready; 0 is for ever")
}

// noteGivenFlags looks at the flags for which an empty or false value means something else than leaving them out.
func (j *joinVerb) noteGivenFlags(flags *pflag.FlagSet) {
	j.proxyURLGiven = flags.Changed("member-proxy-url")
	j.agent.proxyGiven = flags.Changed("host-proxy-url")
	j.direct = flags.Changed("agent") && !j.agent.wanted
	if flags.Changed("paused") {
		j.settings.paused = &j.paused
	}
	if flags.Changed("proxy") {
		j.settings.proxy = &j.serveProxy
	}
}

func (j *joinVerb) run(ctx context.Context, name string) error {
	if j.server != "" && !isHTTPSURL(j.server) {
		return errors.New("--member-server takes a URL such as https://10.0.0.1:6443")
	}
	nameErr := checkName(name)
	// The settings are tried on a blank member, to find mistakes in them before anything is sent.
	settingsErr := j.settings.applyTo(&v1alpha1.MemberCluster{})
	if err := errors.Join(nameErr, settingsErr); err != nil {
		return err
	}
	if err := j.checkAgentFlags(); err != nil {
		return err
	}
	if j.agent.wanted {
		withAgent := &agentJoin{joinVerb: j, name: name}
		return withAgent.run(ctx)
	}
	direct := &directJoin{joinVerb: j, name: name}
	return direct.run(ctx)
}

func isHTTPSURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && address.Scheme == "https" && address.Host != ""
}

func (j *joinVerb) announce(ctx context.Context, member *v1alpha1.MemberCluster) {
	verdict := view.OfMember(member)
	j.say("%s has joined and is %s: Kubernetes %s",
		member.Name, j.style.Paint(verdict.Tone, verdict.Word), message.Clean(member.Status.KubernetesVersion))
	if len(member.Spec.Tenants) == 0 && !j.isHost {
		j.say("It takes only ClusterBundles. " +
			"To admit the Bundles of a namespace, repeat this command with --tenant NAMESPACE.")
	}
	if j.serveProxy {
		j.tryProxy(ctx, member.Name)
	}
}

// checkIdentity refuses to give a cluster two names, or a name to another cluster. It returns the member that has the
// name already, or nil. id is empty if the caller cannot reach the cluster.
func (j *joinVerb) checkIdentity(ctx context.Context, name, id string) (*v1alpha1.MemberCluster, error) {
	members, err := j.hub.Members(ctx)
	if err != nil {
		return nil, err
	}
	var existing *v1alpha1.MemberCluster
	for _, member := range members {
		bothKnown := id != "" && member.Status.ID != ""
		if member.Name != name {
			if bothKnown && member.Status.ID == id {
				return nil, advise(fmt.Errorf("that cluster has already joined as %s", member.Name),
					"To rename it, first run: %s unjoin %s", j.program, member.Name)
			}
			continue
		}
		if member.DeletionTimestamp != nil {
			return nil, advise(fmt.Errorf("%s is still leaving the fleet", name), "Join again when it is gone.")
		}
		if bothKnown && member.Status.ID != id && !j.replace {
			return nil, advise(fmt.Errorf("%s is the name of another cluster", name),
				"Check --member-context. If the cluster was rebuilt, add --replace.")
		}
		existing = &member
	}
	if j.replace && existing != nil && existing.Status.ID != id {
		j.announceReplacement(ctx, name)
	}
	return existing, nil
}

// saveMember creates or updates the MemberCluster, with the way to reach it and the settings of the flags.
func (j *joinVerb) saveMember(ctx context.Context, name string, dryRun ...string) error {
	members := j.hub.API.MemberClusters()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		member, err := members.Get(ctx, name, metav1.GetOptions{})
		isNew := hub.IsMissing(err)
		if err != nil && !isNew {
			return err
		}
		if isNew {
			member = &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		}
		member.Spec.Source = nil
		if j.agent.wanted {
			member.Spec.Agent = &v1alpha1.Agent{}
			member.Spec.KubeconfigSecretRef = v1alpha1.SecretKeyReference{}
		} else {
			member.Spec.Agent = nil
			member.Spec.KubeconfigSecretRef = v1alpha1.SecretKeyReference{
				Name: access.SecretName(name), Key: access.SecretKey,
			}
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

// awaitToken waits until the member is Ready, and until the server says that it is so with the new token.
// It returns the member as last seen, even with an error.
func (j *joinVerb) awaitToken(ctx context.Context, name string, token access.Token) (*v1alpha1.MemberCluster, error) {
	ctx, cancel := withTimeout(ctx, j.timeout)
	defer cancel()
	member := &v1alpha1.MemberCluster{}
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		latest, err := j.hub.API.MemberClusters().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		member = latest
		usesToken := member.Status.TokenSecret == token.Secret
		return view.MemberReady(member) && member.Status.ID != "" && usesToken, nil
	})
	return member, err
}

// copyAddress copies the fields of a kubeconfig that say where a cluster is reached.
func copyAddress(to, from *clientcmdapi.Cluster) {
	to.Server = from.Server
	to.TLSServerName = from.TLSServerName
	to.ProxyURL = from.ProxyURL
}
