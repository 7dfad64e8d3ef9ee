package e2e

import (
	"fmt"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestADependentWaitsInEachMemberOnItsOwn(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	applyExample(t, namespace, "dependson/database.yaml")
	amend(t, namespace, "database", fmt.Sprintf(
		"overrides: [{name: broken, clusters: [us-1], type: JSON, patch: [{op: replace, path: %s, value: %s}]}]", firstImage, fleet.BadImage))
	shared.waitState(t, namespace, "database", "us-1", v1alpha1.StateProgressing)

	applyExample(t, namespace, "dependson/web.yaml")
	shared.waitState(t, namespace, "web", "eu-1", v1alpha1.StateReady)
	entry := shared.waitState(t, namespace, "web", "us-1", v1alpha1.StatePending)
	expectText(t, entry.Reason+" "+entry.Message, v1alpha1.ReasonWaitingForDependency, "database")
	waitGone(t, shared.Member("us-1"), deployments, namespace, "web")

	amend(t, namespace, "database", "overrides: null")
	shared.waitReady(t, namespace, "web")
}

func TestAMissingDependencyIsReportedAndTakesNothingAway(t *testing.T) {
	t.Parallel()
	namespace, base := shared.namespace(t), uniqueName(t)
	shared.applyBundle(t, namespace, "app", configMapSpec("settings", "one")+"dependsOn: [{kind: ClusterBundle, name: "+base+"}]")
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonDependencyMissing), base)
	shared.applyBundle(t, "", base, configMapSpec("base", "one")+"defaultNamespace: "+namespace)
	shared.waitReady(t, namespace, "app")

	shared.deleteBundle(t, "", base)
	amendResource(t, namespace, "app", "/data/value", "two")
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonDependencyMissing)
	waitAssigned(t, namespace, "app", "1 1 1")
	waitSetting(t, "eu-1", namespace, "value", "one")
}

func TestADependencyCycleIsReportedUntilItIsBroken(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	ring := map[string]string{"rock": "paper", "paper": "scissors", "scissors": "rock"}
	for name, next := range ring {
		shared.applyBundle(t, namespace, name, configMapSpec(name, "one")+"dependsOn: [{name: "+next+"}]")
	}
	for name := range ring {
		expectText(t, waitStalledBy(t, namespace, name, v1alpha1.ReasonDependencyCycle), "rock", "paper", "scissors")
	}
	amend(t, namespace, "scissors", "dependsOn: null")
	shared.waitReady(t, namespace, "rock")
}
