package e2e

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestVariablesFollowTheMembersLabels(t *testing.T) {
	namespace := shared.namespace(t)
	applyExample(t, namespace, "variables")
	shared.waitReady(t, namespace, "variables")
	eu, us := shared.Member("eu-1"), shared.Member("us-1")
	waitField(t, eu, configMaps, namespace, "site", "map[host:eu-1.eu.example.com literal:${{ not an expression }} zone:none]", "data")
	waitField(t, eu, deployments, namespace, "web", 1, "spec", "replicas")
	waitField(t, us, deployments, namespace, "web", 2, "spec", "replicas")

	// Were the label read as YAML, it would be a number, which a ConfigMap cannot hold.
	labelWith(t, "zone", "007", "eu-1")
	waitField(t, eu, configMaps, namespace, "site", "007", "data", "zone")
	if status := shared.waitReady(t, namespace, "variables"); status.Revision != 1 {
		t.Errorf("a label made revision %d", status.Revision)
	}
}

func TestAMissingLabelFailsOnlyItsMemberAndIsNamed(t *testing.T) {
	namespace := shared.namespace(t)
	labelWith(t, "rack", "a", "eu-1", "eu-2")
	shared.applyBundle(t, namespace, "app", configMapSpec("settings", "${{ cluster.labels.rack }}")+"substitute: true")
	entry := shared.waitState(t, namespace, "app", "us-1", v1alpha1.StateFailed)
	expectText(t, entry.Message, "no such key: rack")
	waitSetting(t, "eu-1", namespace, "value", "a")

	labelWith(t, "rack", "b", "us-1")
	shared.waitReady(t, namespace, "app")
	waitSetting(t, "us-1", namespace, "value", "b")
}

func TestContentFromTheHostIsNeverSubstituted(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	kubectl(t, shared.Host, "create", "configmap", "settings", "-n", namespace, "--from-literal=value=${{ cluster.name }}")
	shared.applyBundle(t, namespace, "app", `
placement: {clusters: [eu-1]}
substitute: true
fromHost: [{apiVersion: v1, kind: ConfigMap, name: settings}]
`)
	waitSetting(t, "eu-1", namespace, "value", "${{ cluster.name }}")
}

func TestBadExpressionsAreRefused(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	for spec, path := range map[string]string{
		configMapSpec("${{ cluster.name }}", "one"):        "spec.resources[0].metadata.name",
		configMapSpec("settings", "${{ cluster.labels }}"): "spec.resources[0].data.value",
		configMapSpec("settings", "${{ cluster.name"):      "spec.resources[0].data.value",
	} {
		err := shared.tryBundle(t.Context(), namespace, "app", spec+"substitute: true")
		if !apierrors.IsInvalid(err) {
			t.Fatalf("%s: got %v, want a 422", spec, err)
		}
		expectText(t, err.Error(), path)
	}
}
