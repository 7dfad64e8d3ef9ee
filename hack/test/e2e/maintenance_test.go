package e2e

import (
	"strings"
	"testing"
)

func (h *hub) testMaintenance(t *testing.T) {
	namespace := h.namespace(t)
	sh := newShell(t, h.Kubeconfig).with("NS", namespace)
	web, addOn, single := inOne(t, deployments, namespace, "web"), inOne(t, configMaps, namespace, "add-on"), inOne(t, configMaps, namespace, "single")
	addOnSpec := func(value string) string {
		return specOf(everywhere, aConfigMap("add-on", value), aMigration("migrate:1", ""))
	}
	h.applyBundle(t, namespace, "add-on", addOnSpec("one"))
	h.applyBundle(t, namespace, "web", specOf(everywhere+"replicas: [{strategy: Weighted}]", aDeployment("web", "web:1", "replicas: 6,")))
	h.applyBundle(t, namespace, "single", specOf("placement: {clusters: [eu-1], count: 1}", aConfigMap("single", "one")))
	for _, name := range []string{"add-on", "web", "single"} {
		h.waitReady(t, namespace, name)
	}
	seen := watchHistory(t, namespace, configMaps, jobsResource, deployments)
	h.amendMember(t, "eu-1", "{}", "spec: {maintenance: null}")

	sh.run(t, "flotilla drain eu-1 --dry-run", "web 2 replicas of web", "single all of it", "2 Bundles will move")
	web.expect("spec.replicas", 2)
	sh.exits(t, 1, "flotilla drain eu-1", namespace+"/web has moved", namespace+"/single stays in eu-1, because no other member can take over")
	web.expect("spec.replicas", 0)
	web.in(h.Member("us-1")).expect("status.readyReplicas", 3)
	single.get()
	must(t, h.mergePatch(t.Context(), namespace, "single", `{"spec":{"placement":{"clusters":["eu-1","eu-2"]}}}`))
	single.awaitGone()
	single.in(h.Member("eu-2")).get()
	sh.run(t, "flotilla drain eu-1", "eu-1 is in maintenance")

	h.applyBundle(t, namespace, "add-on", addOnSpec("two"))
	sh.run(t, "flotilla wait add-on -n $NS; flotilla status add-on -n $NS; flotilla status", "is in maintenance", "flotilla undrain eu-1", "eu-1 Maintenance")
	addOn.expect("data.value", "one")
	sh.run(t, "flotilla undrain eu-1")
	addOn.await("data.value", "two")
	web.await("spec.replicas", 2)
	if history := seen.String(); strings.Count(history, "-single") != 1 || strings.Count(history, "+migrate") != 1 || strings.Contains(history, "-add-on") || strings.Contains(history, "-web") {
		t.Errorf("the member saw %s", history)
	}
}

func TestDeleteShowsWhatGoesAndWhatStays(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace)
	goes, stays := inOne(t, configMaps, namespace, "goes"), inOne(t, configMaps, namespace, "stays")
	deliver(t, namespace, "app", specOf(everywhere, aConfigMap("goes", "1"), withMetadata(aConfigMap("stays", "1"), `annotations: {flotilla.dev/prune: "false"},`)))

	sh.run(t, "flotilla delete app -n $NS --dry-run --orphan", "0 objects will go and 6 will stay")
	sh.run(t, "flotilla delete app -n $NS --dry-run", "eu-1, eu-2, us-1", "- prune ConfigMap "+namespace+"/goes", "> release ConfigMap "+namespace+"/stays", "In 3 members, 3 objects will go and 3 will stay")
	goes.get()
	sh.exits(t, 1, "flotilla suspend app -n $NS; flotilla delete app -n $NS", "the Bundle is suspended", "has not left all members")
	sh.run(t, "flotilla resume app -n $NS; flotilla wait app -n $NS || true")
	goes.awaitGone()
	stays.awaitOwner("")

	deliver(t, namespace, "other", specOf(onOne, aConfigMap("goes", "2")))
	sh.run(t, "flotilla delete other -n $NS", "is deleted")
	goes.expectAbsent()
}

func TestDeleteTakesNoClusterBundleForAMissingBundle(t *testing.T) {
	t.Parallel()
	sh := newShell(t, shared.Kubeconfig).with("NAME", uniqueName(t)).with("NS", shared.namespace(t))
	sh.write(t, "a.yaml", aConfigMap("a", "1"))
	sh.run(t, "flotilla apply $NAME --cluster-scoped --default-namespace $NS --clusters eu-1 -f a.yaml --wait")
	sh.run(t, "flotilla apply rival -n $NS --clusters eu-1 -f a.yaml --dry-run=server", "this would be in conflict", "eu-1: ConfigMap")
	sh.exits(t, 1, "flotilla delete $NAME", "add --cluster-scoped")
	sh.run(t, "flotilla delete $NAME --cluster-scoped", "is deleted")
}
