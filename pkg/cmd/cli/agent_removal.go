package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/member/installed"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// agentState is what is known of a member's agent before its account is revoked.
type agentState int

const (
	// agentUnexpected is a member that does not exist, or that the hub dials.
	agentUnexpected agentState = iota
	// agentExpected is a member that has an agent.
	agentExpected
	// agentRemovedByHub is a member out of which the hub has taken the agent already.
	agentRemovedByHub
)

// agentStateOf takes nil for a member that does not exist.
func agentStateOf(member *v1alpha1.MemberCluster) agentState {
	if member != nil && member.Spec.Agent != nil {
		return agentExpected
	}
	return agentUnexpected
}

// removeAgent revokes the account of a member's agent, if it has one. Unless own is nil, it also takes the agent out of
// the member. An earlier try may have left an agent behind, so it looks even if none is expected.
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
		// The caller needs no right to remove an agent that is not supposed to be there.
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
