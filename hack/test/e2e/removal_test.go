package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func deletesIn(namespace string) func(fleet.Request) bool {
	return func(r fleet.Request) bool { return writesIn(namespace)(r) && r.Method == http.MethodDelete }
}

func listsOf(resource string) func(fleet.Request) bool {
	return func(r fleet.Request) bool { return !r.IsWatch() && strings.HasSuffix(r.Path, "/"+resource) }
}

const aSecret = `{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {a: one}}`

func TestARefusedDeleteIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("a", "1"), aConfigMap("b", "1")))
	heal := shared.Member("eu-1").Proxy.Inject(fleet.Fault{Code: http.StatusForbidden, Match: deletesIn(namespace)})
	defer heal()
	shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("a", "1")))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateRemoving, v1alpha1.ReasonDeleteFailed).Message, namespace+"/b")
	startDeleting(t, namespace, "app")
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonDeletionBlocked), "eu-1", "deletionPolicy to Orphan", "delete the MemberCluster")
	heal()
	waitNotFound(t, shared.bundles(namespace), "app")
	inOne(t, configMaps, namespace, "a").awaitGone()
	inOne(t, configMaps, namespace, "b").awaitGone()
}

func TestDeletionWaitsForFinalizersInTheMember(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("slow", "1")))
	slow := inOne(t, configMaps, namespace, "slow")
	slow.edit("metadata: {finalizers: [example.com/slow]}")
	startDeleting(t, namespace, "app")
	waitReason(t, namespace, "app", v1alpha1.StateRemoving, v1alpha1.ReasonTerminating)
	slow.edit("metadata: {finalizers: null}")
	waitNotFound(t, shared.bundles(namespace), "app")
}

func TestOrphanLeavesEverythingUnmarked(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "policy", specOf(onOne+"deletionPolicy: Orphan", aConfigMap("policy", "1")))
	deliver(t, namespace, "cascade", specOf(onOne, aConfigMap("cascade", "1")))
	shared.deleteBundle(t, namespace, "policy")
	kubectl(t, shared.Host, "delete", "-n", namespace, "fb/cascade", "--cascade=orphan", "--timeout=90s")
	for _, name := range []string{"policy", "cascade"} {
		inOne(t, configMaps, namespace, name).awaitOwner("")
		inOne(t, configMaps, namespace, name).expect("data.value", "1")
	}
}

func TestASuspendedBundleWritesNothingUntilItIsResumed(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	for _, name := range []string{"resumed", "orphaned"} {
		deliver(t, namespace, name, specOf(onOne, aConfigMap(name, "1")))
		shared.applyBundle(t, namespace, name, specOf(onOne+"suspend: true", aConfigMap(name, "2")))
		waitStalledBy(t, namespace, name, v1alpha1.ReasonSuspended)
		inOne(t, configMaps, namespace, name).edit("data: {value: edited}")
		waitReason(t, namespace, name, v1alpha1.StateDrifted, v1alpha1.ReasonFieldsChanged)
		startDeleting(t, namespace, name)
		expectText(t, waitStalledBy(t, namespace, name, v1alpha1.ReasonDeletionBlocked), "suspended", "Orphan")
		inOne(t, configMaps, namespace, name).expect("data.value", "edited")
	}
	amend(t, namespace, "resumed", "suspend: false")
	inOne(t, configMaps, namespace, "resumed").awaitGone()
	amend(t, namespace, "orphaned", "deletionPolicy: Orphan")
	waitNotFound(t, shared.bundles(namespace), "orphaned")
	inOne(t, configMaps, namespace, "orphaned").awaitOwner("")
}

func TestAKillBetweenTwoAppliesLeaksNothing(t *testing.T) {
	namespace := shared.namespace(t)
	secrets := func(r fleet.Request) bool { return writesIn(namespace)(r) && strings.Contains(r.Path, "/secrets/") }
	heal := shared.Member("eu-1").Proxy.Inject(fleet.Fault{BlackHole: true, Match: secrets})
	defer heal()
	shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("applied", "1"), aSecret))
	applied := inOne(t, configMaps, namespace, "applied")
	applied.await("data.value", "1")
	waitRequests(t, 1, secrets)
	whileDown(t, func() {})
	heal()
	shared.deleteBundle(t, namespace, "app")
	if left := kubectl(t, applied.cluster, "get", "-n", namespace, "configmaps,secrets", "-l", v1alpha1.LabelHub, "-o", "name"); left != "" {
		t.Errorf("the member still has %s", left)
	}
}

func TestWhatWasDroppedDuringAnOutageIsPrunedAfterIt(t *testing.T) {
	namespace := shared.namespace(t)
	deliver(t, namespace, "kinds", specOf(everywhere, aConfigMap("settings", "1"), aSecret))
	deliver(t, namespace, "members", specOf(everywhere, aConfigMap("elsewhere", "1")))
	deliver(t, namespace, "orphaned", specOf(everywhere, aConfigMap("orphaned", "1")))
	settings := inOne(t, configMaps, namespace, "settings")
	uid := settings.get().GetUID()

	reconnect := darken(t, "eu-1")
	waitReason(t, namespace, "kinds", v1alpha1.StateUnknown, v1alpha1.ReasonMemberUnreachable)
	shared.applyBundle(t, namespace, "kinds", specOf(everywhere, aConfigMap("settings", "2")))
	shared.applyBundle(t, namespace, "members", specOf("placement: {clusters: [eu-2, us-1]}", aConfigMap("elsewhere", "1")))
	shared.waitState(t, namespace, "kinds", "us-1", v1alpha1.StateReady)
	waitPlacement(t, namespace, "kinds", "eu-1 eu-2 us-1")
	waitPlacement(t, namespace, "members", "eu-1:Withdrawn eu-2 us-1")

	// A deletion waits for the member, unless it is told not to.
	startDeleting(t, namespace, "orphaned")
	expectText(t, waitStalledBy(t, namespace, "orphaned", v1alpha1.ReasonDeletionBlocked), "eu-1", "not Ready")
	amend(t, namespace, "orphaned", "deletionPolicy: Orphan")
	waitNotFound(t, shared.bundles(namespace), "orphaned")

	whileDown(t, func() {})
	reconnect()
	shared.waitReady(t, namespace, "kinds")
	settings.expect("data.value", "2")
	settings.expect("metadata.uid", uid)
	inOne(t, secretsResource, namespace, "keys").awaitGone()
	inOne(t, configMaps, namespace, "elsewhere").awaitGone()
	waitPlacement(t, namespace, "members", "eu-2 us-1")
	inOne(t, configMaps, namespace, "orphaned").expect("data.value", "1")
}

func TestNothingIsDeletedOnAnIncompletePicture(t *testing.T) {
	namespace, proxy := shared.namespace(t), shared.Member("eu-1").Proxy
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("kept", "1"), aConfigMap("dropped", "1"), aSecret))
	deliver(t, namespace, "deleted", specOf(onOne, strings.Replace(aSecret, "keys", "deleted", 1)))
	writes := countWrites(namespace, "eu-1")

	// After the restart, one list is slow and the other fails.
	healSlow := proxy.Inject(fleet.Fault{Delay: time.Second, Times: 1, Match: listsOf("configmaps")})
	defer healSlow()
	heal := proxy.Inject(fleet.Fault{Code: http.StatusInternalServerError, Match: listsOf("secrets")})
	defer heal()
	whileDown(t, func() {})
	shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("kept", "1")))
	startDeleting(t, namespace, "deleted")
	for _, name := range []string{"app", "deleted"} {
		expectText(t, waitReason(t, namespace, name, v1alpha1.StateRemoving, v1alpha1.ReasonRequestFailed).Message, "Secret", "cannot be listed")
	}
	if writes() != 0 {
		t.Errorf("%d writes while a kind could not be listed", writes())
	}

	heal()
	shared.waitReady(t, namespace, "app")
	waitNotFound(t, shared.bundles(namespace), "deleted")
	if left := kubectl(t, shared.Member("eu-1"), "get", "-n", namespace, "configmaps,secrets", "-l", v1alpha1.LabelHub, "-o", "name"); strings.TrimSpace(left) != "configmap/kept" {
		t.Errorf("the member has %q", left)
	}
}

func TestAMembersLabelsDecideWhatItHas(t *testing.T) {
	namespace := shared.namespace(t)
	labelWith(t, "shop", "open", "eu-2", "us-1")
	deliver(t, namespace, "app", specOf("placement: {clusterSelector: {matchLabels: {shop: open}}}", aConfigMap("settings", "1")))
	undo := shared.amendMember(t, "eu-1", "metadata: {labels: {shop: open}}", "metadata: {labels: {shop: null}}")
	inOne(t, configMaps, namespace, "settings").await("data.value", "1")
	undo()
	inOne(t, configMaps, namespace, "settings").awaitGone()
	waitPlacement(t, namespace, "app", "eu-2 us-1")
}
