package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestANamespaceThatNoMemberAdmitsIsToldHowToBe(t *testing.T) {
	t.Parallel()
	namespace := shared.tenantNamespace(t, fleet.TenantDenied)
	shared.applyBundle(t, namespace, "app", specOf(everywhere, aConfigMap("settings", "1")))
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonNotPlaced), "eu-1", "tenants", namespace)
	inOne(t, namespacesResource, "", namespace).awaitGone()
	kubectl(t, shared.Host, "label", "namespace", namespace, fleet.TenantLabel+"=admitted", "--overwrite")
	shared.waitReady(t, namespace, "app")
}

func TestABundleCannotLeaveItsNamespace(t *testing.T) {
	t.Parallel()
	namespace, group, member := shared.namespace(t), uniqueGroup(t), shared.Member("eu-1")
	byHand(t, member, "", aCRD(group, "Gate", "Cluster"))
	shared.applyBundle(t, namespace, "app", specOf(onOne, `{apiVersion: `+group+`/v1, kind: Gate, metadata: {name: out}}`))
	waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonOutsideNamespace)
	if requests := member.Proxy.Requests(func(r fleet.Request) bool { return strings.HasSuffix(r.Path, group+"/v1/gates/out") }); len(requests) > 0 {
		t.Errorf("the hub sent %+v", requests)
	}
	shared.deleteBundle(t, namespace, "app")

	// A pod there could use the hub's own ServiceAccount.
	name := uniqueName(t)
	shared.applyBundle(t, fleet.Namespace, name, specOf(onOne, aConfigMap(name, "1")))
	expectText(t, waitReason(t, fleet.Namespace, name, v1alpha1.StateFailed, v1alpha1.ReasonOutsideNamespace).Message, "reserved")
	shared.deleteBundle(t, fleet.Namespace, name)
}

func TestATenantsServiceAccountDoesAllItsWriting(t *testing.T) {
	t.Parallel()
	namespace, member := shared.tenantNamespace(t, fleet.TenantRestricted), shared.Member("eu-1")
	user := "system:serviceaccount:" + namespace + ":" + fleet.TenantServiceAccount
	grant := func(verbs string) {
		byHand(t, member, namespace,
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deploy}, rules: [{apiGroups: [""], resources: [configmaps], verbs: [`+verbs+`]}]}`,
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deploy}, roleRef: {kind: Role, name: deploy},
  subjects: [{kind: ServiceAccount, name: `+fleet.TenantServiceAccount+`}]}`)
	}
	shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonRefused).Message, user)
	grant("get, create, patch")
	shared.waitReady(t, namespace, "app")

	// The tenant loses its admission, and the withdrawal still has only the tenant's rights.
	kubectl(t, shared.Host, "label", "namespace", namespace, fleet.TenantLabel+"="+fleet.TenantDenied, "--overwrite")
	waitPlacement(t, namespace, "app", "eu-1:Held")
	must(t, sendApproval(t, namespace, "app", v1alpha1.Approval{Withdrawals: []string{"eu-1"}}))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateRemoving, v1alpha1.ReasonDeleteFailed).Message, user)
	inOne(t, configMaps, namespace, "settings").expect("data.value", "1")
	grant("get, delete")
	inOne(t, configMaps, namespace, "settings").awaitGone()
	for _, request := range member.Proxy.Requests(writesIn(namespace)) {
		if request.User != user {
			t.Errorf("%s %s was sent as %q", request.Method, request.Path, request.User)
		}
	}
}

func TestOneTenantsBurstDoesNotStarveAnother(t *testing.T) {
	loud, quiet, proxy := shared.namespace(t), shared.namespace(t), shared.Member("eu-1").Proxy
	deliver(t, quiet, "app", specOf(onOne, aConfigMap("settings", "1")))
	const burst = 100
	heal := proxy.Inject(fleet.Fault{Delay: 3 * time.Second, Match: writesIn(loud)})
	defer heal()
	var group errgroup.Group
	for i := range burst {
		name := fmt.Sprint("b", i)
		group.Go(func() error { return shared.tryBundle(t.Context(), loud, name, specOf(onOne, aConfigMap(name, "1"))) })
	}
	must(t, group.Wait())

	shared.applyBundle(t, quiet, "app", specOf(onOne, aConfigMap("settings", "2")))
	inOne(t, configMaps, quiet, "settings").await("data.value", "2")
	if sent := len(proxy.Requests(writesIn(loud))); sent >= burst {
		t.Errorf("the change went out behind all %d writes of the burst", sent)
	}
	heal()
	must(t, shared.bundles(loud).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	eventually(t, func() error {
		if left, err := shared.bundles(loud).List(t.Context(), metav1.ListOptions{}); err != nil || len(left.Items) > 0 {
			return fmt.Errorf("the burst has not been cleared away: %w", err)
		}
		return nil
	})
}

func TestTheValuesOfARefusedSecretAppearNowhere(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	const value = "correct-horse-battery"
	// A member quotes a value of the wrong type in its error.
	shared.applyBundle(t, namespace, "app", specOf(onOne, `{apiVersion: v1, kind: Secret, metadata: {name: keys}, data: {a: [`+value+`]}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: docker}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: `+value+`}}`))
	entry := waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonRefused)
	expectText(t, entry.Message, "data[.dockerconfigjson]")
	told := fmt.Sprint(apiGet(t, namespace, "app").Status, waitEvent(t, namespace, "app", v1alpha1.ReasonRefused))
	for _, text := range []string{value, base64.StdEncoding.EncodeToString([]byte(value))} {
		if strings.Contains(told, text) || len(shared.logLines(t, text)) > 0 {
			t.Errorf("%s is in the log, or in %s", text, told)
		}
	}
}
