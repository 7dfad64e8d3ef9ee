package e2e

import (
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func waitLeftOut(t *testing.T, namespace, name, member, reason string) {
	t.Helper()
	shared.waitStatus(t, namespace, name, func(status v1alpha1.BundleStatus) error {
		if !slices.ContainsFunc(status.Excluded, func(e v1alpha1.Exclusion) bool { return e.Reason == reason && slices.Contains(e.Clusters, member) }) {
			return fmt.Errorf("%s is not left out for %s: %+v", member, reason, status.Excluded)
		}
		return nil
	})
}

func TestPicksAreSpreadAndSurviveEditsNewCandidatesAndARestart(t *testing.T) {
	shared.restoreServer(t)
	namespace := shared.namespace(t)
	taintWith(t, "us-1", "example.com/trial", v1alpha1.TaintEffectNoSchedule)
	untaint := taintWith(t, "eu-1", "example.com/repair", v1alpha1.TaintEffectNoSchedule)
	// This Bundle shows when the controller has seen the taints.
	shared.applyBundle(t, namespace, "witness", configMapSpec("witness", "one"))
	waitLeftOut(t, namespace, "witness", "eu-1", v1alpha1.ReasonTainted)

	applyExample(t, namespace, "scheduling")
	waitPlacement(t, namespace, "scheduling", "eu-2 us-1")
	waitLeftOut(t, namespace, "scheduling", "eu-1", v1alpha1.ReasonTainted)
	untaint()
	waitLeftOut(t, namespace, "scheduling", "eu-1", v1alpha1.ReasonNotPicked)

	// NoSchedule keeps out what is new, and leaves what is there.
	taintWith(t, "eu-2", "example.com/repair", v1alpha1.TaintEffectNoSchedule)
	shared.Server.Kill()
	must(t, shared.Server.Start(t.Context()))
	amendResource(t, namespace, "scheduling", "/data/value", "two")
	shared.waitReady(t, namespace, "scheduling")
	waitPlacement(t, namespace, "scheduling", "eu-2 us-1")
	waitSetting(t, "eu-2", namespace, "value", "two")
	waitGone(t, shared.Member("eu-1"), configMaps, namespace, "settings")
}

func TestTooFewMembersGetTheBundleAndStatusSaysSo(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	applyExample(t, namespace, "scheduling")
	if status := shared.waitReady(t, namespace, "scheduling"); len(status.Clusters) != 2 || status.Clusters[1].Name != "us-1" {
		t.Errorf("two picks are not in two regions: %+v", status.Clusters)
	}
	amend(t, namespace, "scheduling", "placement: {count: 5}")
	waitStalledBy(t, namespace, "scheduling", v1alpha1.ReasonTooFewMembers)
	for _, member := range shared.Members {
		waitSetting(t, member.Name, namespace, "value", "one")
	}
}

func TestTooManyWithdrawalsAreHeldUntilUndoneOrApproved(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	shared.applyBundle(t, namespace, "app", configMapSpec("settings", "one"))
	shared.waitReady(t, namespace, "app")
	writes := countWrites(namespace, "eu-1", "eu-2", "us-1")

	amend(t, namespace, "app", "placement: {clusterSelector: {matchLabels: {region: typo}}}")
	waitPlacement(t, namespace, "app", "eu-1:Held eu-2:Held us-1:Held")
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonWithdrawalsHeld)
	amend(t, namespace, "app", "placement: {clusterSelector: {matchLabels: null}}")
	shared.waitReady(t, namespace, "app")
	waitPlacement(t, namespace, "app", "eu-1 eu-2 us-1")

	amend(t, namespace, "app", "placement: {clusterSelector: {matchLabels: {region: us}}}")
	waitPlacement(t, namespace, "app", "eu-1:Held eu-2:Held us-1")
	if err := sendApproval(t, namespace, "app", v1alpha1.Approval{Withdrawals: []string{"eu-1"}}); !apierrors.IsConflict(err) {
		t.Errorf("approving another set than is held: got %v, want a conflict", err)
	}
	if n := writes(); n > 0 {
		t.Errorf("the members got %d writes before any approval", n)
	}
	must(t, sendApproval(t, namespace, "app", v1alpha1.Approval{Withdrawals: []string{"eu-1", "eu-2"}}))
	status := waitPlacement(t, namespace, "app", "us-1")
	if status.Withdrawals == nil || status.Withdrawals.Approval == nil || status.Withdrawals.Approval.User == "" {
		t.Errorf("nobody is on record: %+v", status.Withdrawals)
	}
	waitGone(t, shared.Member("eu-1"), configMaps, namespace, "settings")
	shared.waitReady(t, namespace, "app")
}
