package fleet

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
)

// Members admit the Bundles of every host namespace and write them as the hub, except where the
// namespace has TenantLabel with one of these values.
const (
	TenantLabel = "fleet.flotilla.dev/tenant"
	// TenantDenied is admitted nowhere.
	TenantDenied = "denied"
	// TenantRestricted is written as TenantServiceAccount, which has no rights until it is given some.
	TenantRestricted = "restricted"

	TenantServiceAccount = "deployer"
)

const memberManifests = `
apiVersion: v1
kind: Namespace
metadata: {name: ` + Namespace + `}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ` + serviceAccount + `, namespace: ` + Namespace + `}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "local-fleet:hub"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: ` + serviceAccount + `, namespace: ` + Namespace + `}]
`

const secretManifest = `
apiVersion: v1
kind: Secret
metadata: {name: %q, namespace: ` + Namespace + `}
data: {kubeconfig: %q}
`

const memberClusterManifest = `
apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata: {name: %q, labels: %s}
spec:
  %s
  tenants:
  - namespaceSelector: {matchLabels: {` + TenantLabel + `: ` + TenantRestricted + `}}
    serviceAccountName: ` + TenantServiceAccount + `
  - namespaceSelector: {matchExpressions: [{key: ` + TenantLabel + `, operator: NotIn, values: [` + TenantDenied + `]}]}
`

// Join adds a member in the way that Options.Members ask for. Called again, it puts back what a test changed or deleted.
func (f *Fleet) Join(ctx context.Context, member *Cluster) (err error) {
	if slices.ContainsFunc(f.options.Members, func(m Member) bool { return m.Name == member.Name && m.Agent }) {
		_, err = f.JoinByAgent(ctx, member)
		return err
	}
	return f.JoinByKubeconfig(ctx, member)
}

// JoinByAgent installs and starts an agent in the member, unless it has done so before, and gives the host a MemberCluster.
func (f *Fleet) JoinByAgent(ctx context.Context, member *Cluster) (*Agent, error) {
	if err := f.addMemberCluster(ctx, member, "agent: {}"); err != nil || f.agents[member] != nil {
		return f.agents[member], err
	}
	agent, err := f.DescribeAgent(ctx, member.Name)
	if err == nil {
		err = agent.Install(ctx, member.Config)
	}
	if err == nil {
		f.agents[member], err = f.StartAgent(ctx, member)
	}
	return f.agents[member], err
}

// JoinByKubeconfig gives the hub a ServiceAccount in the member, and the host a Secret with a new token and a MemberCluster, both of the member's name.
func (f *Fleet) JoinByKubeconfig(ctx context.Context, member *Cluster) error {
	if err := member.applyYAML(ctx, memberManifests); err != nil {
		return err
	}
	kubeconfig, err := member.ServiceAccountKubeconfig(ctx, Namespace, serviceAccount)
	if err != nil {
		return err
	}
	if err := f.Host.applyYAML(ctx, fmt.Sprintf(secretManifest, member.Name, base64.StdEncoding.EncodeToString(kubeconfig))); err != nil {
		return err
	}
	return f.addMemberCluster(ctx, member, fmt.Sprintf("kubeconfigSecretRef: {name: %q}", member.Name))
}

func (f *Fleet) addMemberCluster(ctx context.Context, member *Cluster, route string) error {
	labels, err := json.Marshal(member.Labels)
	if err != nil {
		return err
	}
	return f.Host.applyYAML(ctx, fmt.Sprintf(memberClusterManifest, member.Name, labels, route))
}
