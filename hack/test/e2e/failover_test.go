package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const promptFailover = "placement: {failoverAfter: 1s}"

func TestTheShareOfAStoppedMemberMovesToTheOthersAndBack(t *testing.T) {
	namespace := shared.namespace(t)
	applyExample(t, namespace, "regions")
	amend(t, namespace, "regions", promptFailover)
	shared.applyBundle(t, namespace, "patient", configMapSpec("settings", "one"))
	shared.waitReady(t, namespace, "regions")
	waitDivided(t, namespace, "regions", "frontend", "6 3 3")
	for member, region := range map[string]string{"eu-1": "eu", "eu-2": "eu", "us-1": "us"} {
		waitImage(t, member, namespace, "frontend", region+".example.com/shop/frontend:1.0")
		waitField(t, shared.Member(member), deployments, namespace, "cart", 1, "status", "availableReplicas")
	}

	stopped := shared.Member("eu-2")
	uid := waitObject(t, stopped, deployments, namespace, "frontend").GetUID()
	stopped.Stop()
	restart := sync.OnceFunc(func() {
		must(t, stopped.Start(context.Background()))
		shared.waitMember(t, stopped.Name, v1alpha1.ReasonConnected)
	})
	t.Cleanup(restart)
	waitPlacement(t, namespace, "regions", "eu-1 eu-2:FailedOver us-1")
	waitDivided(t, namespace, "regions", "frontend", "8 - 4")
	shared.waitReady(t, namespace, "regions")
	shared.waitState(t, namespace, "patient", "eu-2", v1alpha1.StateUnknown)
	waitPlacement(t, namespace, "patient", "eu-1 eu-2 us-1")

	restart()
	waitDivided(t, namespace, "regions", "frontend", "6 3 3")
	waitField(t, stopped, deployments, namespace, "frontend", uid, "metadata", "uid")
}

// startFailoverExample returns the member that was picked, and the other one of its region.
func startFailoverExample(t *testing.T, namespace string) (picked, spare string) {
	t.Helper()
	applyExample(t, namespace, "failover")
	picked = shared.waitReady(t, namespace, "failover").Clusters[0].Name
	return picked, map[string]string{"eu-1": "eu-2", "eu-2": "eu-1"}[picked]
}

// waitHandover waits until the spare is Placed, and the member that was picked first is in a state.
func waitHandover(t *testing.T, namespace, picked, spare string, state v1alpha1.PlacementState) {
	t.Helper()
	want := fmt.Sprintf("%s:%s %s", picked, state, spare)
	if spare < picked {
		want = fmt.Sprintf("%s %s:%s", spare, picked, state)
	}
	waitPlacement(t, namespace, "failover", want)
}

func TestAMemberThatReturnsAfterItWasReplacedIsCleanedUp(t *testing.T) {
	namespace := shared.namespace(t)
	picked, spare := startFailoverExample(t, namespace)
	amend(t, namespace, "failover", promptFailover)
	reconnect := darken(t, picked)
	waitHandover(t, namespace, picked, spare, v1alpha1.PlacementFailedOver)
	shared.waitState(t, namespace, "failover", spare, v1alpha1.StateReady)

	reconnect()
	waitPlacement(t, namespace, "failover", spare)
	waitGone(t, shared.Member(picked), deployments, namespace, "web")
}

func TestADrainedMemberKeepsItsCopyUntilTheReplacementIsReady(t *testing.T) {
	namespace := shared.namespace(t)
	picked, spare := startFailoverExample(t, namespace)
	amend(t, namespace, "failover", fmt.Sprintf(
		"overrides: [{name: broken, clusters: [%s], type: JSON, patch: [{op: replace, path: %s, value: %s}]}]", spare, firstImage, fleet.BadImage))
	shared.waitReady(t, namespace, "failover")

	writes := countWrites(namespace, picked)
	taintWith(t, picked, "example.com/repair", v1alpha1.TaintEffectNoExecute)
	shared.waitState(t, namespace, "failover", spare, v1alpha1.StateProgressing)
	waitField(t, shared.Member(spare), deployments, namespace, "web", 1, "status", "updatedReplicas")
	waitHandover(t, namespace, picked, spare, v1alpha1.PlacementDraining)
	if n := writes(); n > 0 {
		t.Errorf("%s got %d writes while its replacement was not Ready", picked, n)
	}

	amend(t, namespace, "failover", "overrides: null")
	waitPlacement(t, namespace, "failover", spare)
	waitGone(t, shared.Member(picked), deployments, namespace, "web")
	waitField(t, shared.Member(spare), deployments, namespace, "web", 1, "status", "availableReplicas")
}

func TestADrainWaitsForTheOthersToRunTheirLargerShares(t *testing.T) {
	namespace := shared.namespace(t)
	applyExample(t, namespace, "regions")
	shared.waitReady(t, namespace, "regions")
	heal := shared.Member("eu-1").Proxy.Inject(fleet.Fault{Match: writesIn(namespace), Code: http.StatusServiceUnavailable})
	t.Cleanup(heal)

	writes := countWrites(namespace, "eu-2")
	taintWith(t, "eu-2", "example.com/repair", v1alpha1.TaintEffectNoExecute)
	waitShares(t, namespace, "regions", "frontend", "8 - 4")
	shared.waitState(t, namespace, "regions", "us-1", v1alpha1.StateReady)
	waitPlacement(t, namespace, "regions", "eu-1 eu-2:Draining us-1")
	if n := writes(); n > 0 {
		t.Errorf("eu-2 got %d writes while eu-1 lacked its replicas", n)
	}

	heal()
	waitPlacement(t, namespace, "regions", "eu-1 us-1")
	waitField(t, shared.Member("eu-1"), deployments, namespace, "frontend", 8, "status", "availableReplicas")
	waitGone(t, shared.Member("eu-2"), deployments, namespace, "frontend")
}

func TestNothingMovesWhenMostMembersGoDarkTogether(t *testing.T) {
	namespace := shared.namespace(t)
	picked, spare := startFailoverExample(t, namespace)
	amend(t, namespace, "failover", promptFailover)
	writes := countWrites(namespace, spare)
	reconnect := darken(t, picked, "us-1")

	// Only time can show that nothing happens: this is twice what a failover takes on this fleet.
	until := time.Now().Add(6 * time.Second)
	shared.waitStatus(t, namespace, "failover", func(status v1alpha1.BundleStatus) error {
		if len(status.Clusters) != 1 || status.Clusters[0].Placement != v1alpha1.PlacementPlaced {
			t.Fatalf("it moved: %+v", status.Clusters)
		}
		if time.Now().Before(until) {
			return fmt.Errorf("watching until %s", until)
		}
		return nil
	})
	reconnect()
	shared.waitReady(t, namespace, "failover")
	waitPlacement(t, namespace, "failover", picked)
	if n := writes(); n > 0 {
		t.Errorf("%s got %d writes", spare, n)
	}
}
