package fleet

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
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

const hostManifests = `
apiVersion: v1
kind: Secret
metadata: {name: %[1]q, namespace: ` + Namespace + `}
data: {kubeconfig: %[2]q}
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata: {name: %[1]q, labels: %[3]s}
spec:
  kubeconfigSecretRef: {name: %[1]q}
  tenants:
  - namespaceSelector: {matchLabels: {` + TenantLabel + `: ` + TenantRestricted + `}}
    serviceAccountName: ` + TenantServiceAccount + `
  - namespaceSelector: {matchExpressions: [{key: ` + TenantLabel + `, operator: NotIn, values: [` + TenantDenied + `]}]}
`

// Join gives the hub a ServiceAccount in the member, and the host a Secret and a MemberCluster of the
// member's name. Called again, it puts back what a test changed or deleted of those, with a new token.
func (f *Fleet) Join(ctx context.Context, member *Cluster) error {
	if err := member.applyYAML(ctx, memberManifests); err != nil {
		return err
	}
	kubeconfig, err := member.ServiceAccountKubeconfig(ctx, Namespace, serviceAccount)
	if err != nil {
		return err
	}
	labels, err := json.Marshal(member.Labels)
	if err != nil {
		return err
	}
	return f.Host.applyYAML(ctx, fmt.Sprintf(hostManifests, member.Name, base64.StdEncoding.EncodeToString(kubeconfig), labels))
}
