package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	quotasResource       = corev1.SchemeGroupVersion.WithResource("resourcequotas")
	roleBindingsResource = rbacv1.SchemeGroupVersion.WithResource("rolebindings")
)

func aRole(name, rules string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}, rules: [%s]}`, name, rules)
}

func aBinding(name, kind, role string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %s}, subjects: [{kind: ServiceAccount, name: %s}]}`,
		name, kind, role, fleet.TenantServiceAccount)
}

func aQuota(name string, pods int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: %s}, spec: {hard: {pods: "%d"}}}`, name, pods)
}

func TestATenantWithNoAccountCannotLiftItsWalls(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	const writesQuotas = `{apiGroups: [""], resources: [resourcequotas], verbs: [patch]}`
	byHand(t, shared.Member("eu-1"), namespace, aQuota("limits", 1), aRole("owners", writesQuotas))
	attempts := map[string]struct{ manifest, message string }{
		"quota":   {aQuota("limits", 1000), "may not adopt a ResourceQuota"},
		"admin":   {aBinding("admin", "ClusterRole", "cluster-admin"), "may not bind ClusterRole"},
		"owners":  {aBinding("owners", "Role", "owners"), "patch resourcequotas"},
		"own":     {aRole("own", `{apiGroups: ["*"], resources: [namespaces], verbs: ["*"]}`), "update namespaces"},
		"further": {aRole("further", `{apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: ["*"]}`), "bind roles"},
	}
	for name, attempt := range attempts {
		shared.applyBundle(t, namespace, name, specOf(onOne+"adoption: Always", attempt.manifest))
	}
	for name, attempt := range attempts {
		expectText(t, waitReason(t, namespace, name, v1alpha1.StateFailed, v1alpha1.ReasonNeedsServiceAccount).Message, attempt.message, "serviceAccountName")
	}
	if writes := shared.Member("eu-1").Proxy.Requests(writesIn(namespace)); len(writes) > 1 {
		// The one write is the create that finds the quota's name taken.
		t.Errorf("the hub sent %+v", writes)
	}
	inOne(t, quotasResource, namespace, "limits").expect("spec.hard.pods", 1)
	inOne(t, roleBindingsResource, namespace, "admin").awaitGone()
}

func TestATenantWithNoAccountCanDoWhatItsAdministratorCan(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := func(pods int) string {
		return specOf(onOne, aQuota("own", pods), aBinding("admin", "ClusterRole", "admin"),
			aRole("reader", `{apiGroups: [""], resources: ["*"], verbs: [get, list]}`), aBinding("reader", "Role", "reader"))
	}
	deliver(t, namespace, "app", spec(1))
	deliver(t, namespace, "app", spec(2))
	inOne(t, quotasResource, namespace, "own").expect("spec.hard.pods", 2)
	shared.deleteBundle(t, namespace, "app")
	inOne(t, quotasResource, namespace, "own").awaitGone()
}
