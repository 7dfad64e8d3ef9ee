// Package installed names what join installs in a member: an agent, or else an account for the hub. The CLI makes
// these objects, and the CLI or the hub removes them.
package installed

import "github.com/flotilla-dev/flotilla/pkg/manifest"

// Namespace holds all of them but the ClusterRoleBinding.
const Namespace = "flotilla-system"

// AccountName is that of the hub's own ServiceAccount and ClusterRoleBinding, in a member that it dials.
func AccountName(hub string) string { return "flotilla-" + manifest.HashPrefix(hub) }

// Name is that of the agent's Deployment, ServiceAccount and ClusterRoleBinding. Two hubs that share a member each
// have their own.
func Name(hub string) string { return "flotilla-agent-" + manifest.HashPrefix(hub) }

// Selector selects the agent's Secrets, ReplicaSets and pods. The one Secret of an agent that an earlier release
// installed has no label, and is called Name.
func Selector(hub string) string { return "app.kubernetes.io/name=" + Name(hub) }

// AnnotationRemoval is how unjoin has the hub remove its agent or account from a member that is being deleted. The hub
// may be the only one that can reach the member. Deleting a MemberCluster without it removes neither, so that one
// that was deleted by mistake can be created again.
const AnnotationRemoval = "flotilla.dev/remove-access"

// These are the values of AnnotationRemoval: the CLI's request, and the hub's answer if it has succeeded.
const (
	RemovalRequested = "requested"
	RemovalDone      = "done"
)
