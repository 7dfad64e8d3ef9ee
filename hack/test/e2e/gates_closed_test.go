package e2e

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

func TestGatesHoldAllThatAnAuthorControls(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: shared.Members})
	kubectl(t, h.Host, "wait", "memberclusters", "--all", "--for=condition=Ready", "--timeout=2m")
	t.Run("nothing passes", h.testNothingPassesAClosedGate)
	t.Run("what passes", h.testWhatPassesAClosedGate)
	t.Run("an approver", h.testAnApproverSeesWhatWaits)
	t.Run("a namespace is deleted", h.testDeletingANamespaceWaitsAtAGate)
	t.Run("a restore", h.testARestoreWaitsAtAGate)
	t.Run("a waiting member fails", h.testAWaitingMemberThatFails)
}

var approverRoles = []string{"flotilla:member-approver", "flotilla:approver"}

// aCertificate returns a Secret with a new certificate and its key, and the certificate as the Secret's data has it.
func aCertificate(t *testing.T) (manifest, certificate string) {
	pem, key, err := certutil.GenerateSelfSignedCertKey("shop.example.com", nil, nil)
	must(t, err)
	manifest = fmt.Sprintf("{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: tls}, stringData: {tls.crt: %q, tls.key: %q}}", pem, key)
	return manifest, base64.StdEncoding.EncodeToString(pem)
}

func secretField(o object, key string) any { return o.get().Object["data"].(map[string]any)[key] }

func (h *hub) testWhatPassesAClosedGate(t *testing.T) {
	namespace := h.namespace(t)
	sh := newShell(t, h.Kubeconfig).with("NS", namespace)
	secret, _ := aCertificate(t)
	byHand(t, h.Host, namespace, secret, aSecret)
	const head = "placement: {clusters: [eu-1, eu-2]}\nreplicas: [{strategy: Weighted}]\n" +
		"fromHost: [{apiVersion: v1, kind: Secret, name: tls}, {apiVersion: v1, kind: Secret, name: keys}]"
	h.applyBundle(t, namespace, "app", specOf(head, aDeployment("web", "web:1", "replicas: 2,")))
	h.applyBundle(t, namespace, "orphan", configMapSpec("orphan", "one"))
	h.waitReady(t, namespace, "app")
	h.waitReady(t, namespace, "orphan")
	h.gateMember(t, "eu-1", "{approval: true}")
	h.awaitTerms(t, namespace, "app")
	tls, keys, web := inOne(t, secretsResource, namespace, "tls"), inOne(t, secretsResource, namespace, "keys"), inOne(t, deployments, namespace, "web")

	keys.in(h.Host).edit("stringData: {a: new}")
	sh.until(t, "flotilla status app -n $NS", "new host values wait")
	secret, renewed := aCertificate(t)
	byHand(t, h.Host, namespace, secret)
	waitField(t, tls.cluster, secretsResource, namespace, "tls", renewed, "data", "tls.crt")
	if secretField(keys, "a") == "bmV3" {
		t.Error("another Secret has passed with the certificate")
	}
	h.gateMember(t, "eu-1", "{approval: true, allow: [HostValues]}")
	keys.await("data.a", "bmV3")

	must(t, h.mergePatch(t.Context(), namespace, "app", `{"spec":{"replicas":[{"weights":[{"clusters":["eu-1"],"max":0},{"clusters":["eu-2"],"weight":1}]}]}}`))
	sh.until(t, "flotilla status app -n $NS", "new shares of replicas wait")
	web.expect("spec.replicas", 1)
	h.amendMember(t, "eu-1", "spec: {changes: {allow: [Scaling]}}", "{}")
	web.await("spec.replicas", 0)

	sh.run(t, "flotilla delete orphan -n $NS --orphan")
	inOne(t, configMaps, namespace, "orphan").awaitOwner("")
	sh.run(t, "kubectl delete fb app -n $NS --wait=false")
	sh.until(t, "flotilla status app -n $NS", "the removal waits")
	sh.exits(t, 1, "flotilla delete app -n $NS --timeout 1s", "warning: eu-1: AwaitingMemberApproval: the removal waits")
	h.amendMember(t, "eu-1", "spec: {changes: {allow: [Removal]}}", "{}")
	web.awaitGone()

	sh.run(t, `flotilla drain eu-1; kubectl get mc eu-1 -o yaml | grep -v '^  maintenance: true' | kubectl replace -f -`)
	if got := kubectl(t, h.Host, "get", "mc", "eu-1", "-o", "jsonpath={.spec.maintenance}"); got != "" {
		t.Errorf("after kubectl replace, maintenance is %s", got)
	}
}

func (h *hub) testAnApproverSeesWhatWaits(t *testing.T) {
	namespace := h.namespace(t)
	author := h.shellOf(t, "ada", namespace, []string{"flotilla:tenant", "edit"}, approverRoles)
	approver := h.shellOf(t, "ben", namespace, nil, approverRoles)
	byHand(t, h.Host, namespace, aSecret)
	spec := func(value string) string {
		return specOf(onOne+"fromHost: [{apiVersion: v1, kind: Secret, name: keys}]", aConfigMap("settings", value))
	}
	h.applyBundle(t, namespace, "app", spec("one"))
	h.waitReady(t, namespace, "app")
	h.gateMember(t, "eu-1", "{approval: true}")
	h.awaitTerms(t, namespace, "app")
	settings, keys := inOne(t, configMaps, namespace, "settings"), inOne(t, secretsResource, namespace, "keys")
	commandFor := func(waits string) string {
		t.Helper()
		approver.until(t, "flotilla status app -n $NS", waits)
		return regexp.MustCompile(`flotilla approve .*`).FindString(approver.run(t, "flotilla status app -n $NS"))
	}

	h.applyBundle(t, namespace, "app", spec("two"))
	first := commandFor("revision 2 waits")
	approver.exits(t, 1, "flotilla diff app -n $NS", "- value: one", "+ value: two")
	approver.exits(t, 1, "flotilla diff app -n $NS --revision 1 --from 2", "- value: two", "+ value: one")
	approver.exits(t, 1, `kubectl patch fb app -n $NS --type merge -p 'spec: {adoption: Always}'`, "Forbidden")
	approver.exits(t, 2, "flotilla diff app -n $NS --adopt", "forbidden")

	author.run(t, `kubectl patch fb app -n $NS --type merge -p 'spec: {adoption: Always}'`)
	second := commandFor("revision 2 and new settings wait")
	approver.exits(t, 1, first, "To see what waits now")
	author.exits(t, 1, second, "somebody else has to approve it")

	keys.in(h.Host).edit("stringData: {a: top-secret}")
	third := commandFor("revision 2, new settings and new host values wait")
	approver.exits(t, 1, second, "To see what waits now")
	settings.expect("data.value", "one")
	encoded := base64.StdEncoding.EncodeToString([]byte("top-secret"))
	shown := approver.run(t, third+" --wait", "+ adoption: Always", "+ value: two", "Secret", "is Ready")
	if strings.Contains(shown, "top-secret") || strings.Contains(shown, encoded) {
		t.Error("the approver has seen a host Secret")
	}
	settings.expect("data.value", "two")
	keys.expect("data.a", encoded)

	keys.in(h.Host).edit("stringData: {a: later}")
	commandFor("new host values wait")
	keys.expect("data.a", encoded)
}

func (h *hub) testDeletingANamespaceWaitsAtAGate(t *testing.T) {
	namespace := h.namespace(t)
	admin := newShell(t, h.Kubeconfig).with("NS", namespace)
	approver := h.shellOf(t, "cleo", namespace, nil, approverRoles)
	byHand(t, h.Host, namespace, aSecret)
	h.applyBundle(t, namespace, "app", specOf("placement: {clusters: [eu-1, eu-2]}\nfromHost: [{apiVersion: v1, kind: Secret, name: keys}]", aConfigMap("settings", "one")))
	h.waitReady(t, namespace, "app")
	h.gateMember(t, "eu-1", "{approval: true}")
	h.awaitTerms(t, namespace, "app")
	settings, writes := inOne(t, configMaps, namespace, "settings"), h.followWrites(t, namespace)

	admin.run(t, "kubectl delete namespace $NS --wait=false")
	settings.in(h.Member("eu-2")).awaitGone()
	inOne(t, secretsResource, namespace, "keys").in(h.Host).awaitGone()
	admin.until(t, "kubectl get namespace $NS -o jsonpath={.status.conditions}", "bundles.federation.flotilla.dev has 1 resource instances")
	admin.until(t, "kubectl get fb app -n $NS -o jsonpath={.status.conditions}", "eu-1", "needs its owner's approval")
	approver.run(t, "flotilla status app -n $NS", "the removal waits", "flotilla approve app")
	if written := writes(); len(written) > 0 {
		t.Errorf("these were written while the removal waited: %v", written)
	}

	approver.run(t, "flotilla approve app -n $NS", "approved the removal for eu-1")
	settings.awaitGone()
	admin.run(t, "kubectl wait namespace $NS --for delete --timeout 90s")
}

func (h *hub) testARestoreWaitsAtAGate(t *testing.T) {
	namespace := h.namespace(t)
	admin := newShell(t, h.Kubeconfig).with("NS", namespace)
	approver := h.shellOf(t, "dora", namespace, nil, approverRoles)
	h.applyBundle(t, namespace, "app", configMapSpec("settings", "old"))
	h.waitReady(t, namespace, "app")
	admin.run(t, "flotilla backup hub.backup")
	h.applyBundle(t, namespace, "app", configMapSpec("settings", "new"))
	h.waitReady(t, namespace, "app")
	h.gateMember(t, "eu-1", "{approval: true}")
	settings := inOne(t, configMaps, namespace, "settings")

	admin.run(t, "flotilla delete app -n $NS --orphan; flotilla restore hub.backup app -n $NS")
	admin.run(t, "kubectl patch fb app -n $NS --type merge -p 'spec: {adoption: Always}'; flotilla resume app -n $NS")
	settings.in(h.Member("eu-2")).await("data.value", "old")
	approver.until(t, "flotilla status app -n $NS", "the restored copy waits")
	settings.expect("data.value", "new")
	approver.run(t, "flotilla approve app -n $NS --wait", "- value: new", "+ value: old")
	settings.expect("data.value", "old")
}

func (h *hub) testAWaitingMemberThatFails(t *testing.T) {
	namespace, hook := h.namespace(t), newReceiver(t, nil)
	h.addWebhook(t, namespace, hook.URL)
	spec := func(image string) string { return specOf(onOne, aDeployment("web", image, "")) }
	h.applyBundle(t, namespace, "app", spec("web:1"))
	h.waitReady(t, namespace, "app")
	h.gateMember(t, "eu-1", "{approval: true}")
	h.applyBundle(t, namespace, "app", "rollout: {progressDeadline: 2s}\n"+spec("web:2"))
	hook.await(t, 1, "dev.flotilla.AwaitingApproval")

	// A quota lets no pod replace the one that is deleted.
	byHand(t, h.Member("eu-1"), namespace, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: 0}}}")
	kubectl(t, h.Member("eu-1"), "patch", "resourcequota", "none", "-n", namespace, "--subresource=status", "-p", "status: {hard: {pods: 0}, used: {pods: 0}}")
	kubectl(t, h.Member("eu-1"), "delete", "pods", "--all", "-n", namespace, "--wait=false")
	hook.await(t, 1, "dev.flotilla.Stalled", `"members":["eu-1"]`, "revision 1 has not been Ready for 2s in eu-1")
	sh := newShell(t, h.Kubeconfig).with("NS", namespace)
	sh.exits(t, 1, "flotilla wait app -n $NS", "is Stalled", "exceeded quota", "revision 2 waits")
}
