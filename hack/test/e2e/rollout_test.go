package e2e

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func waitPhase(t *testing.T, namespace, name string, phase v1alpha1.RolloutPhase, stage string) *v1alpha1.RolloutStatus {
	t.Helper()
	return shared.waitStatus(t, namespace, name, func(status v1alpha1.BundleStatus) error {
		if r := status.Rollout; r == nil || r.Revision != status.Revision || r.Phase != phase || r.Stage != stage {
			return fmt.Errorf("the rollout of revision %d is %+v, want %s in stage %q", status.Revision, r, phase, stage)
		}
		return nil
	}).Rollout
}

// waitAssigned waits until status gives the members their revisions, as in "1 2 1".
func waitAssigned(t *testing.T, namespace, name, want string) v1alpha1.BundleStatus {
	t.Helper()
	return waitEach(t, namespace, name, want, func(entry v1alpha1.ClusterStatus) string { return fmt.Sprint(entry.Revision) })
}

// startStaged has a good first revision everywhere, and then adds spec.rollout.
func startStaged(t *testing.T, rollout string) (namespace string) {
	t.Helper()
	namespace = shared.namespace(t)
	shared.applyBundle(t, namespace, "app", configMapSpec("settings", "one"))
	shared.waitReady(t, namespace, "app")
	amend(t, namespace, "app", "rollout: "+rollout)
	waitPhase(t, namespace, "app", v1alpha1.RolloutComplete, "")
	return namespace
}

func TestABadImageReachesOnlyTheCanaryWhichReturnsAlthoughTheServerIsKilled(t *testing.T) {
	shared.restoreServer(t)
	namespace := shared.namespace(t)
	applyExample(t, namespace, "rollout")
	waitPhase(t, namespace, "rollout", v1alpha1.RolloutComplete, "")
	amend(t, namespace, "rollout", "rollout: {progressDeadline: 8s}")

	writes := countWrites(namespace, "eu-1", "us-1")
	amendResource(t, namespace, "rollout", firstImage, fleet.BadImage)
	waitImage(t, "eu-2", namespace, "web", fleet.BadImage)
	shared.Server.Kill()
	must(t, shared.Server.Start(t.Context()))

	if rollout := waitPhase(t, namespace, "rollout", v1alpha1.RolloutRolledBack, "canary"); rollout.Reason != v1alpha1.ReasonProgressDeadlineExceeded {
		t.Errorf("the reason is %s", rollout.Reason)
	}
	waitImage(t, "eu-2", namespace, "web", "nginx:1.27")
	shared.waitState(t, namespace, "rollout", "eu-2", v1alpha1.StateReady)
	expectText(t, waitStalledBy(t, namespace, "rollout", v1alpha1.ReasonRolledBack), "eu-2", "revision 1")
	if n := writes(); n > 0 {
		t.Errorf("production got %d writes", n)
	}
	bundle, err := shared.api.Bundles(namespace).Get(t.Context(), "rollout", metav1.GetOptions{})
	must(t, err)
	expectText(t, string(bundle.Spec.Resources[0].Raw), fleet.BadImage)

	amend(t, namespace, "rollout", "rollout: {progressDeadline: 2m}")
	amendResource(t, namespace, "rollout", firstImage, "nginx:1.28")
	if status := shared.waitReady(t, namespace, "rollout"); status.LastGoodRevision != 3 {
		t.Errorf("the last good revision is %d", status.LastGoodRevision)
	}
	waitImage(t, "us-1", namespace, "web", "nginx:1.28")
}

func TestAStageWaitsForApprovalAndItsMembersStayOnTheirRevision(t *testing.T) {
	t.Parallel()
	namespace := startStaged(t, "{stages: [{name: canary, clusters: [eu-2]}, {name: production, clusterSelector: {}, approval: true}]}")
	amendResource(t, namespace, "app", "/data/value", "two")
	waitPhase(t, namespace, "app", v1alpha1.RolloutAwaitingApproval, "production")
	waitSetting(t, "eu-2", namespace, "value", "two")
	kubectl(t, shared.Member("us-1"), "patch", "configmap", "settings", "-n", namespace, "-p", `{"data":{"value":"drifted"}}`)
	waitSetting(t, "us-1", namespace, "value", "one")

	amendResource(t, namespace, "app", "/data/value", "three")
	waitPhase(t, namespace, "app", v1alpha1.RolloutAwaitingApproval, "production")
	if err := sendApproval(t, namespace, "app", v1alpha1.Approval{Revision: 2, Stage: "production"}); !apierrors.IsConflict(err) {
		t.Errorf("a stale approval got %v, want a conflict", err)
	}
	waitAssigned(t, namespace, "app", "1 3 1")
	must(t, sendApproval(t, namespace, "app", v1alpha1.Approval{Revision: 3, Stage: "production"}))
	if approvals := waitPhase(t, namespace, "app", v1alpha1.RolloutComplete, "").Approvals; len(approvals) != 1 || approvals[0].User == "" || approvals[0].Time.IsZero() {
		t.Errorf("the record is %+v", approvals)
	}
	waitSetting(t, "us-1", namespace, "value", "three")
}

func TestAMistypedCanaryStallsTheRollout(t *testing.T) {
	t.Parallel()
	namespace := startStaged(t, "{stages: [{name: canary, clusters: [typo]}]}")
	amendResource(t, namespace, "app", "/data/value", "two")
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonEmptyStage), "canary")
	waitAssigned(t, namespace, "app", "1 1 1")
	amend(t, namespace, "app", "rollout: {stages: [{name: canary, clusters: [eu-2]}]}")
	shared.waitReady(t, namespace, "app")
}

func TestARefusedChangePausesTheRollout(t *testing.T) {
	t.Parallel()
	namespace := startStaged(t, "{stages: [{name: canary, clusters: [eu-2]}]}")
	amendResource(t, namespace, "app", "/data/not a key", "two")
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonRolloutPaused), "eu-2", "not a key")
	waitAssigned(t, namespace, "app", "1 2 1")

	amend(t, namespace, "app", "rollout: {onFailure: Rollback}")
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonRolledBack)
	waitAssigned(t, namespace, "app", "1 1 1")
}

func TestAMemberThatJoinsInMidRolloutGetsTheLastGoodRevision(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	shared.applyBundle(t, namespace, "app", configMapSpec("settings", "one"))
	shared.waitReady(t, namespace, "app")
	amend(t, namespace, "app", `placement: {clusterSelector: {matchLabels: {region: eu}}},
  rollout: {stages: [{name: canary, clusters: [eu-2], soak: 1h}]}`)
	waitPlacement(t, namespace, "app", "eu-1 eu-2")
	amendResource(t, namespace, "app", "/data/value", "two")
	waitPhase(t, namespace, "app", v1alpha1.RolloutSoaking, "canary")

	amend(t, namespace, "app", "placement: {clusterSelector: {matchLabels: null}}")
	waitAssigned(t, namespace, "app", "1 2 1")
	waitSetting(t, "us-1", namespace, "value", "one")
}

func TestTheSoakClockSurvivesARestartAndAnUnreachableMemberNeedsApproval(t *testing.T) {
	shared.restoreServer(t)
	namespace := startStaged(t, "{stages: [{name: canary, clusters: [eu-2], soak: 1h}]}")
	amendResource(t, namespace, "app", "/data/value", "two")
	started := waitPhase(t, namespace, "app", v1alpha1.RolloutSoaking, "canary").SoakStartedAt

	shared.Server.Kill()
	must(t, shared.Server.Start(t.Context()))
	reconnect := darken(t, "us-1")
	shared.waitState(t, namespace, "app", "us-1", v1alpha1.StateUnknown)
	shared.waitState(t, namespace, "app", "eu-2", v1alpha1.StateReady)
	if now := waitPhase(t, namespace, "app", v1alpha1.RolloutSoaking, "canary").SoakStartedAt; !now.Equal(started) {
		t.Errorf("the soak began at %s, and after the restart at %s", started, now)
	}

	amend(t, namespace, "app", "rollout: {stages: [{name: canary, clusters: [eu-2]}]}")
	expectText(t, waitPhase(t, namespace, "app", v1alpha1.RolloutBlocked, v1alpha1.LastStage).Message, "us-1")
	waitAssigned(t, namespace, "app", "1 2 1")
	must(t, sendApproval(t, namespace, "app", v1alpha1.Approval{Revision: 2, Stage: v1alpha1.LastStage}))
	waitPhase(t, namespace, "app", v1alpha1.RolloutComplete, "")
	reconnect()
	waitSetting(t, "us-1", namespace, "value", "two")
}

func TestARolloutKeepsReplicasDivided(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	applyExample(t, namespace, "replicas")
	shared.waitReady(t, namespace, "replicas")
	amend(t, namespace, "replicas", "rollout: {stages: [{name: canary, clusters: [eu-2]}, {name: production, clusterSelector: {}, approval: true}]}")
	amendResource(t, namespace, "replicas", firstImage, "nginx:1.28")
	amendResource(t, namespace, "replicas", "/spec/replicas", 8)
	waitPhase(t, namespace, "replicas", v1alpha1.RolloutAwaitingApproval, "production")
	waitImage(t, "eu-2", namespace, "web", "nginx:1.28")
	waitImage(t, "eu-1", namespace, "web", "nginx:1.27")
	// The new total is part of the change, so it too has reached only the canary.
	waitDivided(t, namespace, "replicas", "web", "2 2 1")

	must(t, sendApproval(t, namespace, "replicas", v1alpha1.Approval{Revision: 3, Stage: "production"}))
	waitDivided(t, namespace, "replicas", "web", "4 2 2")
}
