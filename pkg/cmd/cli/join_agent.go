package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/member/installed"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// agentFlags are those of join that are about an agent.
type agentFlags struct {
	wanted                       bool
	image, server, proxy, output string
	// proxyGiven tells an empty proxy, which means none, from a flag that was left out.
	proxyGiven bool
	// pullSecrets is nil if the flag was left out, and empty if it was given as ''.
	pullSecrets []string
}

// describesOne tells whether any flag but --agent itself was given.
func (a *agentFlags) describesOne() bool {
	return a.image != "" || a.server != "" || a.output != "" || a.proxyGiven || a.pullSecrets != nil
}

func (a *agentFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVar(&a.wanted, "agent", false, "install an agent in the member, which calls the hub")
	flags.StringVar(&a.image, "agent-image", "", "the agent's image; by default the server's, which has both programs")
	flags.StringSliceVar(&a.pullSecrets, "agent-pull-secret", nil,
		"Secrets in the member's namespace flotilla-system with which to pull that image; '' is none")
	flags.StringVar(&a.server, "host-server", "", "the address at which the agent reaches the host, if it differs from yours")
	flags.StringVar(&a.proxy, "host-proxy-url", "", "the proxy through which it does; by default its own HTTPS_PROXY")
	flags.StringVar(&a.output, "output", "", "write the agent's manifests, with its token, to this new file or with - to standard output, and do not install them")
}

func (j *joinVerb) checkAgentFlags() error {
	switch address, err := url.Parse(j.agent.server); {
	case !j.agent.wanted && j.agent.describesOne():
		return errors.New("--agent-image, --agent-pull-secret, --host-server, --host-proxy-url and --output need --agent")
	case j.agent.wanted && (j.server != "" || j.proxy != nil):
		return errors.New("the hub does not dial a member with an agent, so --member-server and --member-proxy-url have no meaning")
	case j.agent.server != "" && (err != nil || address.Scheme != "https" || address.Host == ""):
		return errors.New("--host-server takes a URL such as https://hub.example.com:6443")
	case j.agent.output == formatYAML || j.agent.output == formatJSON:
		return errors.New("--output of join takes the name of a file, or - for standard output")
	case j.agent.wanted && (j.agent.output == "") != j.given():
		return errors.New("--agent takes either --member-context or --member-kubeconfig to install it, or --output")
	}
	for _, name := range j.agent.pullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("--agent-pull-secret takes the name of a Secret, which %q is not", name)
		}
	}
	if _, err := os.Lstat(j.agent.output); err == nil && j.agent.output != "-" {
		return advise(fmt.Errorf("%s exists", j.agent.output), "Choose another name, or remove it.")
	}
	return nil
}

// withAgent joins a member that calls the hub.
func (j *joinVerb) withAgent(ctx context.Context, name string) (err error) {
	var own *rest.Config
	var id string
	if j.given() {
		if own, _, err = j.config(); err != nil {
			return err
		}
		if id, err = access.ClusterID(ctx, own); err != nil {
			return advise(fmt.Errorf("reaching %s: %w", name, err), "Nothing was changed. If you cannot reach it from here, use --output.")
		}
	}
	if err := j.connect(); err != nil {
		return err
	}
	identity, err := j.hub.Identity(ctx)
	if err != nil {
		return err
	}
	existing, err := j.checkIdentity(ctx, name, id)
	if err != nil {
		return err
	}
	agent, err := j.describeAgent(ctx, identity, name, own, existing)
	if err != nil {
		return err
	}
	account, err := access.AgentAccountIn(j.hostConfig, identity.Namespace, name)
	if err = cmp.Or(err, j.saveMember(ctx, name, metav1.DryRunAll)); err != nil {
		return err
	}
	if own != nil {
		if err := access.CheckNotWidened(ctx, own, access.AccountName(identity.Name), access.AgentName(identity.Name)); err != nil {
			return fmt.Errorf("in %s: %w", name, err)
		}
	}
	replaced := existing != nil && j.replace && existing.Status.ID != id
	if replaced || existing == nil {
		// Otherwise the agent of a cluster that had the name earlier could be the first to answer.
		if _, err := account.Revoke(ctx); err != nil {
			return err
		}
	}
	if agent.Token, err = account.Grant(ctx); err != nil {
		return advise(err, "That takes an administrator of the namespace %s in the host. It is safe to run join again.", identity.Namespace)
	}
	if own == nil {
		err = j.writeManifests(agent)
	} else if err = agent.Install(ctx, own); err != nil {
		err = advise(fmt.Errorf("in %s: %w", name, err), "Joining takes an administrator of the member. It is safe to run join again.")
	}
	if err == nil {
		err = j.saveMember(ctx, name)
	}
	if err == nil && replaced {
		if err = j.setMemberID(ctx, name, ""); err == nil && id != "" {
			err = j.setMemberID(ctx, name, id)
		}
	}
	if err != nil {
		return err
	}
	if own == nil {
		fmt.Fprintf(j.ErrOut, "%s is Ready once its agent runs. Have somebody apply the manifests there, and keep them secret:\n  kubectl apply --server-side --force-conflicts -f %s\n", name, j.agent.output)
		if existing != nil && existing.Spec.KubeconfigSecretRef.Name != "" {
			j.warn("%s gets nothing until then, and the hub still holds a credential of it. To revoke that:\n  kubectl delete secret -n %s %s\n  kubectl delete clusterrolebinding %s   # in %[1]s",
				name, identity.Namespace, existing.Spec.KubeconfigSecretRef.Name, access.AccountName(identity.Name))
			j.warn("the manifests bind the agent to cluster-admin. If you have narrowed the hub's role in %s, put that role into them", name)
		}
		return nil
	}
	return j.finishAgent(ctx, identity, own, account, agent)
}

// describeAgent returns all of an agent but its token. It keeps what the flags do not mention of the last one that
// connected, but its address only while that works.
func (j *joinVerb) describeAgent(
	ctx context.Context, identity hub.Identity, name string, own *rest.Config, existing *v1alpha1.MemberCluster,
) (access.Agent, error) {
	host := rest.CopyConfig(j.hostConfig)
	if err := rest.LoadTLSFiles(host); err != nil {
		return access.Agent{}, err
	}
	agent := access.Agent{Hub: identity.Name, Member: name, Host: &clientcmdapi.Cluster{
		Server: host.Host, TLSServerName: host.ServerName, CertificateAuthorityData: host.CAData, InsecureSkipTLSVerify: host.Insecure,
	}}
	if own != nil && existing != nil {
		last := access.InstalledAgent(ctx, own, identity.Name, existing.Status.TokenSecret)
		agent.Image, agent.PullSecrets = last.Image, last.PullSecrets
		if working := last.Host; working != nil && view.MemberReady(existing) {
			agent.Host.Server, agent.Host.TLSServerName, agent.Host.ProxyURL = working.Server, working.TLSServerName, working.ProxyURL
		}
	}
	if j.agent.pullSecrets != nil {
		agent.PullSecrets = j.agent.pullSecrets
	}
	if j.agent.server != "" {
		agent.Host.Server, agent.Host.TLSServerName = j.agent.server, ""
	}
	if agent.Image = cmp.Or(j.agent.image, agent.Image); j.agent.proxyGiven {
		agent.Host.ProxyURL = j.agent.proxy
	}
	if host.Insecure {
		j.warn("your kubeconfig turns off the check of the host's certificate, so the agent does not check it either, and obeys whoever answers")
	}
	if agent.OwnImage = agent.Image != ""; agent.OwnImage {
		return agent, nil
	}
	var err error
	if agent.Image, err = j.hub.ServerImage(ctx, identity); err != nil {
		return agent, advise(fmt.Errorf("finding the server's image: %w", err), "Nothing was changed. Name the agent's with --agent-image.")
	}
	return agent, nil
}

func (j *joinVerb) writeManifests(agent access.Agent) error {
	manifests, err := agent.Manifests()
	switch {
	case err != nil:
		return err
	case j.agent.output == "-":
		_, err = fmt.Fprint(j.Out, manifests)
		return err
	}
	return os.WriteFile(j.agent.output, []byte(manifests), 0o600)
}

// finishAgent waits for the agent, and then revokes all other ways between the hub and the member.
func (j *joinVerb) finishAgent(ctx context.Context, identity hub.Identity, own *rest.Config, account access.AgentAccount, agent access.Agent) error {
	member, err := j.awaitMember(ctx, agent.Member, func(member *v1alpha1.MemberCluster) bool { return member.Status.TokenSecret == agent.Token.Secret })
	if errors.Is(err, context.DeadlineExceeded) {
		return j.explainAgent(ctx, own, agent, member)
	} else if err != nil {
		return err
	}
	if _, err := account.RevokeOthers(ctx, agent.Token); err != nil {
		return advise(fmt.Errorf("revoking the agent's earlier tokens: %w", err), "It is safe to run join again.")
	}
	if err := agent.RemoveEarlierSecrets(ctx, own); err != nil {
		return advise(fmt.Errorf("deleting the Secrets of earlier agents: %w", err), "It is safe to run join again.")
	}
	secrets := j.hub.Core.Secrets(identity.Namespace)
	secret, err := secrets.Get(ctx, access.SecretName(agent.Member), metav1.GetOptions{})
	if err == nil && access.WrittenByJoin(secret) {
		var direct *access.Account
		if direct, err = access.AccountIn(own, identity.Name); err == nil {
			err = direct.Revoke(ctx)
		}
		if err == nil {
			err = secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{})
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return advise(fmt.Errorf("revoking the hub's own token: %w", err), "It is safe to run join again.")
	}
	j.announce(member)
	return nil
}

// explainAgent returns the error for an agent that has not connected in time, with advice for the step that it is at.
func (j *joinVerb) explainAgent(
	ctx context.Context, own *rest.Config, agent access.Agent, member *v1alpha1.MemberCluster,
) error {
	obstacle, why := agent.Diagnose(ctx, own)
	why = message.Clean(cmp.Or(why, view.OfMember(member).Why(), "no agent has called with the new token"))
	err := fmt.Errorf("%s has joined, but is not Ready after %s: %s", agent.Member, j.timeout, why)
	if view.MemberReady(member) {
		err = fmt.Errorf("%s goes on with its earlier agent; the new one has not taken over after %s: %s",
			agent.Member, j.timeout, why)
	}
	pods := fmt.Sprintf("-n %s -l %s", access.Namespace, installed.Selector(agent.Hub))
	switch obstacle {
	case access.ObstacleImage:
		return advise(err, "Join again with the right --agent-image. If the registry needs a password, store that in "+
			"the member's namespace %s, and name the Secret with --agent-pull-secret.", access.Namespace)
	case access.ObstaclePod:
		return advise(err, "The agent connects by itself once it runs. "+
			"In the member, see:\n  kubectl describe pods %s", pods)
	case access.ObstacleProgram:
		return advise(err, "Check that --agent-image is an image of Flotilla. In the member, see:\n  kubectl logs %s", pods)
	default:
		return advise(err, "Its agent must reach %s; join again with --host-server to give it another address. "+
			"In the member, see:\n  kubectl logs %s", agent.Host.Server, pods)
	}
}

// agentState is what is known of a member's agent before its account is revoked.
type agentState int

const (
	agentUnexpected agentState = iota
	agentExpected
	agentRemovedByHub
)

// agentStateOf takes nil for a member that does not exist.
func agentStateOf(member *v1alpha1.MemberCluster) agentState {
	if member != nil && member.Spec.Agent != nil {
		return agentExpected
	}
	return agentUnexpected
}

// removeAgent revokes the account of a member's agent, if it has one, and takes the agent out of the member if own leads there.
// An earlier try may have left one behind, so it looks even if none is expected. It then does not mind a lack of rights.
func (e *env) removeAgent(
	ctx context.Context, identity hub.Identity, name string, own *rest.Config, state agentState,
) error {
	account, err := access.AgentAccountIn(e.hostConfig, identity.Namespace, name)
	if err != nil {
		return err
	}
	existed, err := account.Revoke(ctx)
	if err == nil && own != nil {
		err = access.RemoveAgent(ctx, own, identity.Name)
	}
	switch {
	case apierrors.IsForbidden(err) && state == agentUnexpected:
	case err != nil:
		return fmt.Errorf("removing the agent of %s: %w", name, err)
	case existed && own == nil && state != agentRemovedByHub:
		e.say("The agent's token is revoked. To remove the agent, run in %s:\n"+
			"  kubectl delete -n %s --ignore-not-found deployment,secret,serviceaccount,clusterrolebinding %s\n"+
			"  kubectl delete -n %[2]s secret -l %[4]s",
			name, access.Namespace, access.AgentName(identity.Name), installed.Selector(identity.Name))
	case existed:
		e.say("Removed the agent from %s.", name)
	}
	return nil
}
