package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/member/installed"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// agentJoin joins a member that calls the hub.
type agentJoin struct {
	*joinVerb
	name string

	// The remaining fields are set by gather.

	// own is the caller's way into the member, and id is the ID of that cluster. With --output, both are empty.
	own      *rest.Config
	id       string
	identity hub.Identity
	// existing is nil if no member has the name yet.
	existing *v1alpha1.MemberCluster
}

func (j *agentJoin) run(ctx context.Context) error {
	if err := j.gather(ctx); err != nil {
		return err
	}
	agent, err := j.describeAgent(ctx)
	if err != nil {
		return err
	}
	account, accountErr := access.AgentAccountIn(j.hostConfig, j.identity.Namespace, j.name)
	dryRunErr := j.saveMember(ctx, j.name, metav1.DryRunAll)
	if accountErr != nil {
		return accountErr
	}
	if dryRunErr != nil {
		return dryRunErr
	}
	if j.own != nil {
		hubName := j.identity.Name
		err := access.CheckNotWidened(ctx, j.own, access.AccountName(hubName), access.AgentName(hubName))
		if err != nil {
			return fmt.Errorf("in %s: %w", j.name, err)
		}
	}

	agent.Token, err = j.grant(ctx, account)
	if err != nil {
		return err
	}
	if err := j.deliver(ctx, agent); err != nil {
		return err
	}
	if err := j.saveMember(ctx, j.name); err != nil {
		return err
	}
	if j.replacesCluster() {
		if err := j.replaceMemberID(ctx); err != nil {
			return err
		}
	}
	if j.own == nil {
		j.explainManifests()
		return nil
	}
	return j.finishAgent(ctx, account, agent)
}

// gather finds out about the hub and, if the caller can reach it, the cluster. It changes nothing in either.
func (j *agentJoin) gather(ctx context.Context) error {
	var err error
	if j.given() {
		j.own, _, err = j.config()
		if err != nil {
			return err
		}
		j.id, err = access.ClusterID(ctx, j.own)
		if err != nil {
			return advise(fmt.Errorf("reaching %s: %w", j.name, err),
				"Nothing was changed. If you cannot reach it from here, use --output.")
		}
	}
	if err := j.connect(); err != nil {
		return err
	}
	j.identity, err = j.hub.Identity(ctx)
	if err != nil {
		return err
	}
	j.existing, err = j.checkIdentity(ctx, j.name, j.id)
	return err
}

// replacesCluster reports whether --replace gives the member's name to another cluster.
func (j *agentJoin) replacesCluster() bool {
	return j.replace && j.existing != nil && j.existing.Status.ID != j.id
}

// grant returns a new token with which the agent can call the hub.
func (j *agentJoin) grant(ctx context.Context, account access.AgentAccount) (access.Token, error) {
	if j.existing == nil || j.replacesCluster() {
		// Earlier tokens are revoked, or the agent of a cluster that had the name before could be the first to answer.
		if _, err := account.Revoke(ctx); err != nil {
			return access.Token{}, err
		}
	}
	token, err := account.Grant(ctx)
	if err != nil {
		return access.Token{}, advise(err,
			"That takes an administrator of the namespace %s in the host. It is safe to run join again.",
			j.identity.Namespace)
	}
	return token, nil
}

// deliver installs the agent in the member or, with --output, writes its manifests.
func (j *agentJoin) deliver(ctx context.Context, agent access.Agent) error {
	if j.own == nil {
		return j.writeManifests(agent)
	}
	if err := agent.Install(ctx, j.own); err != nil {
		return advise(fmt.Errorf("in %s: %w", j.name, err),
			"Joining takes an administrator of the member. It is safe to run join again.")
	}
	return nil
}

// replaceMemberID makes the hub forget which cluster the member was, and names the new one if its ID is known.
func (j *agentJoin) replaceMemberID(ctx context.Context) error {
	if err := j.setMemberID(ctx, j.name, ""); err != nil {
		return err
	}
	if j.id == "" {
		return nil
	}
	return j.setMemberID(ctx, j.name, j.id)
}

// explainManifests says what is left to do after --output.
func (j *agentJoin) explainManifests() {
	fmt.Fprintf(j.ErrOut, "%s is Ready once its agent runs. "+
		"Have somebody apply the manifests there, and keep them secret:\n"+
		"  kubectl apply --server-side --force-conflicts -f %s\n", j.name, j.agent.output)
	wasDialled := j.existing != nil && j.existing.Spec.KubeconfigSecretRef.Name != ""
	if !wasDialled {
		return
	}
	j.warn("%s gets nothing until then, and the hub still holds a credential of it. To revoke that:\n"+
		"  kubectl delete secret -n %s %s\n"+
		"  kubectl delete clusterrolebinding %s   # in %[1]s",
		j.name, j.identity.Namespace, j.existing.Spec.KubeconfigSecretRef.Name, access.AccountName(j.identity.Name))
	j.warn("the manifests bind the agent to cluster-admin. "+
		"If you have narrowed the hub's role in %s, put that role into them", j.name)
}

// describeAgent returns all of an agent but its token. What the flags do not mention is taken from the last agent that
// connected. That agent's address of the host is kept only while it works.
func (j *agentJoin) describeAgent(ctx context.Context) (access.Agent, error) {
	host := rest.CopyConfig(j.hostConfig)
	if err := rest.LoadTLSFiles(host); err != nil {
		return access.Agent{}, err
	}
	agent := access.Agent{
		Hub:    j.identity.Name,
		Member: j.name,
		Host: &clientcmdapi.Cluster{
			Server:                   host.Host,
			TLSServerName:            host.ServerName,
			CertificateAuthorityData: host.CAData,
			InsecureSkipTLSVerify:    host.Insecure,
		},
	}
	if j.own != nil && j.existing != nil {
		last := access.InstalledAgent(ctx, j.own, j.identity.Name, j.existing.Status.TokenSecret)
		agent.Image = last.Image
		agent.PullSecrets = last.PullSecrets
		if last.Host != nil && view.MemberReady(j.existing) {
			copyAddress(agent.Host, last.Host)
		}
	}
	j.agent.applyTo(&agent)
	if host.Insecure {
		j.warn("your kubeconfig turns off the check of the host's certificate, " +
			"so the agent does not check it either, and obeys whoever answers")
	}
	agent.OwnImage = agent.Image != ""
	if agent.OwnImage {
		return agent, nil
	}
	image, err := j.hub.ServerImage(ctx, j.identity)
	if err != nil {
		return access.Agent{}, advise(fmt.Errorf("finding the server's image: %w", err),
			"Nothing was changed. Name the agent's with --agent-image.")
	}
	agent.Image = image
	return agent, nil
}

func (j *agentJoin) writeManifests(agent access.Agent) error {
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
func (j *agentJoin) finishAgent(ctx context.Context, account access.AgentAccount, agent access.Agent) error {
	member, err := j.awaitToken(ctx, agent.Member, agent.Token)
	if errors.Is(err, context.DeadlineExceeded) {
		return j.explainAgent(ctx, agent, member)
	}
	if err != nil {
		return err
	}
	if _, err := account.RevokeOthers(ctx, agent.Token); err != nil {
		return advise(fmt.Errorf("revoking the agent's earlier tokens: %w", err), "It is safe to run join again.")
	}
	if err := agent.RemoveEarlier(ctx, j.own); err != nil {
		return advise(fmt.Errorf("removing earlier agents: %w", err), "It is safe to run join again.")
	}
	if err := j.revokeDirectAccess(ctx); err != nil && !apierrors.IsNotFound(err) {
		return advise(fmt.Errorf("revoking the hub's own token: %w", err), "It is safe to run join again.")
	}
	j.announce(ctx, member)
	return nil
}

// revokeDirectAccess removes the account and the Secret with which the hub dialled the member, if join made them.
func (j *agentJoin) revokeDirectAccess(ctx context.Context) error {
	secrets := j.hub.Core.Secrets(j.identity.Namespace)
	secret, err := secrets.Get(ctx, access.SecretName(j.name), metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !access.WrittenByJoin(secret) {
		return nil
	}
	account, err := access.AccountIn(j.own, j.identity.Name)
	if err != nil {
		return err
	}
	if err := account.Revoke(ctx); err != nil {
		return err
	}
	return secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{})
}

// explainAgent returns the error for an agent that has not connected in time, with advice for the step that it is at.
func (j *agentJoin) explainAgent(ctx context.Context, agent access.Agent, member *v1alpha1.MemberCluster) error {
	obstacle, why := agent.Diagnose(ctx, j.own)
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
		return advise(err, "Check that --agent-image is an image of Flotilla. "+
			"In the member, see:\n  kubectl logs %s", pods)
	default:
		return advise(err, "Its agent must reach %s; join again with --host-server to give it another address. "+
			"In the member, see:\n  kubectl logs %s", agent.Host.Server, pods)
	}
}
