package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// handOverSpec is the spec of a Bundle with some settings, and a ConfigMap of each name that holds value.
func handOverSpec(settings, value string, names ...string) string {
	lines := []string{settings, "resources:"}
	for _, name := range names {
		lines = append(lines, fmt.Sprintf("- {apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %s}}", name, value))
	}
	return strings.Join(lines, "\n")
}

const onFirstMember = "placement: {clusters: [eu-1]}"

func TestRelabellingHandsObjectsOverWithTheirUIDs(t *testing.T) {
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	paint := func(value string) {
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{"side":%s}}}`, value)
		_, err := shared.api.MemberClusters().Patch(context.Background(), member.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		must(t, err)
	}
	paint(`"left"`)
	t.Cleanup(func() { paint("null") })
	// With more Bundles than workers, some that leave are decided long before those that take over.
	uids := map[string]types.UID{}
	for i := range 20 {
		name := fmt.Sprint("pair", i)
		for _, side := range []string{"right", "left"} {
			placement := "placement: {maxWithdrawals: 100%, clusterSelector: {matchExpressions: [{key: side, operator: NotIn, values: [" + side + "]}]}}"
			shared.applyBundle(t, namespace, name+"-not-"+side, handOverSpec(placement, "not-"+side, name))
		}
		uids[name] = waitField(t, member, configMaps, namespace, name, "not-right", "data", "value").GetUID()
	}

	for _, turn := range [][2]string{{`"right"`, "not-left"}, {`"left"`, "not-right"}} {
		paint(turn[0])
		for name, uid := range uids {
			if now := waitField(t, member, configMaps, namespace, name, turn[1], "data", "value").GetUID(); now != uid {
				t.Fatalf("%s was deleted and created again", name)
			}
		}
	}
}

// The controller hears of the two kinds through separate watches, and of a large edit later than of a small one.
func TestALargeClusterBundleInheritsWhatIsDroppedRightAfter(t *testing.T) {
	namespace, name := shared.namespace(t), uniqueName(t)
	names := []string{"a", "b", "c"}
	deliver(t, namespace, "old", handOverSpec(onFirstMember, "old", append(names, "stays")...))
	padding := "overrides: [{name: padding, target: {name: own}, clusters: [nowhere], patch: {data: {value: " + strings.Repeat("a", 7<<20) + "}}}]"
	deliver(t, "", name, handOverSpec(onOne+"defaultNamespace: "+namespace+"\n"+padding, "new", "own"))

	// This client is sent no spec in return, so the second edit follows the first at once.
	client := metadata.NewForConfigOrDie(shared.Host.Config)
	edit := func(resource, namespace, name, operation string) {
		_, err := client.Resource(v1alpha1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).
			Patch(t.Context(), name, types.JSONPatchType, []byte("["+operation+"]"), metav1.PatchOptions{})
		must(t, err)
	}
	for _, object := range names {
		moved := inOne(t, configMaps, namespace, object)
		uid := moved.get().GetUID()
		edit("clusterbundles", "", name, `{"op":"add","path":"/spec/resources/-","value":`+apiConfigMap(object, "new")+"}")
		edit("bundles", namespace, "old", `{"op":"remove","path":"/spec/resources/0"}`)
		if moved.await("data.value", "new").GetUID() != uid {
			t.Fatalf("%s was deleted and created again", object)
		}
	}
}

func TestBundleWhoseWithdrawalIsHeldStillInherits(t *testing.T) {
	t.Parallel()
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	shared.applyBundle(t, namespace, "old", handOverSpec(onFirstMember, "old", "moved"))
	uid := waitObject(t, member, configMaps, namespace, "moved").GetUID()
	shared.applyBundle(t, namespace, "new", handOverSpec(onFirstMember, "new", "moved"))
	shared.waitState(t, namespace, "new", member.Name, v1alpha1.StateConflict)
	shared.applyBundle(t, namespace, "new", handOverSpec("placement: {clusters: [mistyped]}", "new", "moved"))
	shared.waitCondition(t, namespace, "new", v1alpha1.ConditionStalled)

	shared.deleteBundle(t, namespace, "old")
	if waitField(t, member, configMaps, namespace, "moved", "new", "data", "value").GetUID() != uid {
		t.Error("the object was deleted and created again")
	}
}

func TestEarlierOwnerLeavesWhatTheNextOwnerReleased(t *testing.T) {
	t.Parallel()
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	shared.applyBundle(t, namespace, "old", handOverSpec(onFirstMember, "old", "moved"))
	shared.waitReady(t, namespace, "old")
	shared.applyBundle(t, namespace, "new", handOverSpec(onFirstMember+"\ndeletionPolicy: Orphan", "new", "moved"))
	// A conflict keeps the earlier owner from pruning, which is when it would look at the object again.
	kubectl(t, member, "create", "configmap", "taken", "--namespace", namespace)
	shared.applyBundle(t, namespace, "old", handOverSpec(onFirstMember, "old", "taken"))
	shared.waitReady(t, namespace, "new")
	shared.deleteBundle(t, namespace, "new")

	shared.deleteBundle(t, namespace, "old")
	_, err := member.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "moved", metav1.GetOptions{})
	must(t, err)
}

func TestRolloutWaitsForAnObjectThatIsBeingHandedOver(t *testing.T) {
	t.Parallel()
	const staged = onFirstMember + "\nrollout: {onFailure: Rollback}"
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	shared.applyBundle(t, namespace, "old", handOverSpec(onFirstMember, "old", "moved", "left"))
	shared.applyBundle(t, namespace, "new", handOverSpec(staged, "new", "own"))
	shared.waitReady(t, namespace, "new")
	uid := waitObject(t, member, configMaps, namespace, "moved").GetUID()

	shared.applyBundle(t, namespace, "new", handOverSpec(staged, "new", "own", "moved"))
	if status := shared.waitStatus(t, namespace, "new", func(status v1alpha1.BundleStatus) error {
		if status.Rollout.Phase == v1alpha1.RolloutProgressing && status.Clusters[0].State != v1alpha1.StateConflict {
			return fmt.Errorf("the member is %s", status.Clusters[0].State)
		}
		return nil
	}); status.Rollout.Phase != v1alpha1.RolloutProgressing {
		t.Fatalf("the rollout is %s before the earlier owner could drop the object", status.Rollout.Phase)
	}
	shared.applyBundle(t, namespace, "old", handOverSpec(onFirstMember, "old", "left"))
	shared.waitReady(t, namespace, "new")
	if waitField(t, member, configMaps, namespace, "moved", "new", "data", "value").GetUID() != uid {
		t.Error("the object was deleted and created again")
	}
}
