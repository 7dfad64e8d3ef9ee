package membercluster

import (
	"errors"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// explainAbsence returns a better reason than AgentNotConnected if the only agent that calls is another cluster's.
func (c *Controller) explainAbsence(cluster *v1alpha1.MemberCluster, failure *member.Failure) *member.Failure {
	if failure == nil || failure.Reason != v1alpha1.ReasonAgentNotConnected {
		return failure
	}
	refused := c.Connection.Tunnels.RefusedCluster(cluster.Name)
	if refused == "" || cluster.Status.ID == "" || refused == cluster.Status.ID {
		return failure
	}
	changed, _ := errors.AsType[*member.Failure](member.Fail(v1alpha1.ReasonIdentityChanged,
		"cluster %s joined under this name, but only an agent in cluster %s calls, and is refused; "+
			"if the cluster was rebuilt, run `flotilla join %s --agent --replace`",
		cluster.Status.ID, refused, cluster.Name))
	return changed
}
