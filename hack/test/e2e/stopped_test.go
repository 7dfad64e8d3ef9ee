package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const refusingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules:
    - {apiGroups: [federation.flotilla.dev], apiVersions: ["*"], operations: ["*"], resources: [%[2]s]}
    - {apiGroups: [federation.flotilla.dev], apiVersions: ["*"], operations: [CREATE], resources: [bundles], resourceNames: [probe]}
  validations: [{expression: "false", message: the policy says no}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`

// refuseWrites has a policy of the host refuse every write of a resource in a namespace, the server's own included.
func refuseWrites(t *testing.T, namespace, resource string) (allow func()) {
	t.Helper()
	kubectlApply(t, shared.Host, fmt.Sprintf(refusingPolicy, namespace, resource))
	allow = func() {
		policies := shared.Host.Client.AdmissionregistrationV1()
		mustBeDeleted(t, policies.ValidatingAdmissionPolicyBindings().Delete(context.Background(), namespace, metav1.DeleteOptions{}))
		mustBeDeleted(t, policies.ValidatingAdmissionPolicies().Delete(context.Background(), namespace, metav1.DeleteOptions{}))
	}
	t.Cleanup(allow)
	eventually(t, func() error {
		_, err := shared.api.Bundles(namespace).Create(t.Context(), apiBundle("probe", apiSpec(apiConfigMap("probe", "1"))), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil || !strings.Contains(err.Error(), "the policy says no") {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})
	return allow
}

// expectSuspension shows that a Bundle on eu-1 repairs its ConfigMap "settings" until it is suspended, and then does not.
func expectSuspension(t *testing.T, namespace, name, value string, awaitSuspended func()) {
	t.Helper()
	settings := inOne(t, configMaps, namespace, "settings")
	settings.edit("data: {value: drifted}")
	settings.await("data.value", value)
	amend(t, namespace, name, "suspend: true")
	awaitSuspended()
	settings.edit("data: {value: hotfix}")
	budgetProbes(t, 1)
	settings.expect("data.value", "hotfix")
}

func TestARevisionThatCannotBeStoredShowsInStatusAndSuspendStillWorks(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	staged, plain := onOne+"rollout: {}\n", onOne
	deliver(t, namespace, "staged", specOf(staged, aConfigMap("settings", "1")))
	deliver(t, namespace, "plain", specOf(plain, aConfigMap("plain", "1")))
	allow := refuseWrites(t, namespace, "bundlerevisions")

	shared.applyBundle(t, namespace, "staged", specOf(staged, aConfigMap("settings", "2")))
	shared.applyBundle(t, namespace, "plain", specOf(plain, aConfigMap("plain", "2")))
	for _, name := range []string{"staged", "plain"} {
		expectText(t, waitStalledBy(t, namespace, name, v1alpha1.ReasonHubRequestFailed), "storing revision 2", "the policy says no")
	}
	// Only a Bundle whose members can stay behind needs its revision stored first.
	inOne(t, configMaps, namespace, "plain").await("data.value", "2")
	expectSuspension(t, namespace, "staged", "1", func() {
		expectText(t, waitStalledBy(t, namespace, "staged", v1alpha1.ReasonSuspended), "the policy says no")
	})

	allow()
	amend(t, namespace, "staged", "suspend: false")
	shared.waitReady(t, namespace, "staged")
	shared.waitReady(t, namespace, "plain")
	inOne(t, configMaps, namespace, "settings").expect("data.value", "2")
}

func TestAStatusThatCannotBeStoredShowsInAnEventAndSuspendStillWorks(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	allow := refuseWrites(t, namespace, "bundles/status")

	shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("settings", "2")))
	expectText(t, waitEvent(t, namespace, "app", v1alpha1.ReasonHubRequestFailed), "writing status", "the policy says no")
	// A decision that is not stored is not acted on.
	expectSuspension(t, namespace, "app", "1", func() { waitEvent(t, namespace, "app", v1alpha1.ReasonSuspended) })

	allow()
	amend(t, namespace, "app", "suspend: false")
	shared.waitReady(t, namespace, "app")
	inOne(t, configMaps, namespace, "settings").expect("data.value", "2")
}

func TestOnlyADecisionThatNeedsASearchWaitsForOneThatFailed(t *testing.T) {
	t.Parallel()
	name := uniqueName(t)
	heal := shared.Member("eu-1").Proxy.Inject(fleet.Fault{Code: http.StatusInternalServerError, Match: func(r fleet.Request) bool {
		return strings.HasSuffix(r.Path, "/serviceaccounts") && r.Query.Get("labelSelector") == v1alpha1.LabelHub+"="+name
	}})
	defer heal()
	h := newHub(t, fleet.Options{Borrow: shared.Members[:2], ServerArgs: []string{"--hub-name=" + name}})
	awaitSearched := func(reason string) {
		eventually(t, func() error {
			conditions := h.waitMember(t, "eu-1", v1alpha1.ReasonConnected).Status.Conditions
			if searched := meta.FindStatusCondition(conditions, v1alpha1.ConditionSearched); searched == nil || searched.Reason != reason {
				return fmt.Errorf("the conditions are %+v", conditions)
			}
			return nil
		})
	}
	awaitSearched(v1alpha1.ReasonSearchFailed)
	// A restart does not make up for the search.
	must(t, h.Server.Stop())
	must(t, h.Server.Start(t.Context()))

	const picked, account = "placement: {clusterSelector: {}, count: 1}", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}"
	namespace := h.namespace(t)
	h.applyBundle(t, namespace, "waits", specOf(picked, fmt.Sprintf(account, "waits")))
	h.applyBundle(t, namespace, "other-kind", specOf(picked, aConfigMap("settings", "1")))
	h.applyBundle(t, namespace, "named", specOf("placement: {clusters: [eu-2]}", fmt.Sprintf(account, "named")))
	h.waitReady(t, namespace, "other-kind")
	h.waitReady(t, namespace, "named")
	waiting := h.waitStatus(t, namespace, "waits", func(status v1alpha1.BundleStatus) error {
		if !strings.Contains(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady).Message, "eu-1 to be searched") {
			return errors.New("status does not say what the Bundle waits for")
		}
		return nil
	})
	if len(waiting.Clusters) > 0 {
		t.Errorf("the Bundle was placed on %+v", waiting.Clusters)
	}

	heal()
	h.waitReady(t, namespace, "waits")
	awaitSearched(v1alpha1.ReasonSucceeded)
}
