package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOnlyTheFieldsThatABundleSetsAreItsOwn(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "web", specOf(everywhere, aDeployment("web", "web:1", "replicas: 2, revisionHistoryLimit: 3,")))
	for _, member := range shared.Members {
		web := inOne(t, deployments, namespace, "web").in(member)
		web.edit("{metadata: {labels: {team: ours}}, spec: {minReadySeconds: 0, progressDeadlineSeconds: 77}}")
		kubectl(t, member, "scale", "-n", namespace, "deployment/web", "--replicas=5")
		web.await("spec.replicas", 2)
		kubectl(t, member, "set", "image", "-n", namespace, "deployment/web", "app=hotfix:1")
		waitImage(t, member.Name, namespace, "web", "web:1")
	}
	expectText(t, waitEvent(t, namespace, "web", "DriftCorrected"), "eu-1", "/spec/replicas changed by kubectl")

	deliver(t, namespace, "web", specOf(everywhere, aDeployment("web", "web:1", "replicas: 2,")))
	for _, member := range shared.Members {
		web := inOne(t, deployments, namespace, "web").in(member)
		web.expect("spec.revisionHistoryLimit", 10)
		web.expect("spec.progressDeadlineSeconds", 77)
		web.expect("metadata.labels.team", "ours")
	}
}

// inOldestAndNewest runs a test in a member of each Kubernetes version.
func inOldestAndNewest(t *testing.T, test func(*testing.T, *fleet.Cluster)) {
	for _, name := range []string{"us-1", "eu-1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, shared.Member(name))
		})
	}
}

func TestEveryWayOfChangingAnObjectIsUndone(t *testing.T) {
	t.Parallel()
	inOldestAndNewest(t, everyChangeIsUndone)
}

func everyChangeIsUndone(t *testing.T, member *fleet.Cluster) {
	namespace, placement := shared.namespace(t), "placement: {clusters: ["+member.Name+"]}\n"
	owner := "Bundle/" + namespace + "/app"
	secret := func(keys string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {` + keys + `}}`
	}
	others := []string{
		aConfigMap("deleted", "1"), aConfigMap("unlabelled", "1"), aConfigMap("replaced", "1"), aConfigMap("reowned", "1"), aConfigMap("disguised", "1"),
		`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{name: a, port: 1}, {name: b, port: 2}]}}`,
	}
	deliver(t, namespace, "app", specOf(placement, append(others, secret("a: one, b: two"))...))
	at := func(name string) object { return inOne(t, configMaps, namespace, name).in(member) }

	at("deleted").delete()
	at("deleted").await("data.value", "1")

	uid := at("unlabelled").get().GetUID()
	kubectl(t, member, "label", "-n", namespace, "configmap/unlabelled", v1alpha1.LabelHub+"-")
	at("unlabelled").awaitOwner(owner)
	at("unlabelled").expect("metadata.uid", uid)

	uid = at("replaced").get().GetUID()
	_, err := fleet.Kubectl(t.Context(), member.Kubeconfig, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"replaced"},"data":{"value":"2"}}`, "replace", "-n", namespace, "-f", "-")
	must(t, err)
	at("replaced").awaitOwner(owner)
	at("replaced").expect("data.value", "1")
	at("replaced").expect("metadata.uid", uid)

	at("reowned").edit("metadata: {annotations: {flotilla.dev/owner: ClusterBundle/nobody}}")
	at("reowned").awaitOwner(owner)

	// These leave managedFields as they were.
	kubectl(t, member, "patch", "-n", namespace, "configmap/disguised", "--field-manager=flotilla", "-p", `{"data":{"value":"2"}}`)
	at("disguised").await("data.value", "1")
	keys, web := inOne(t, secretsResource, namespace, "keys").in(member), inOne(t, servicesResource, namespace, "web").in(member)
	keys.edit("stringData: {a: changed}")
	keys.await("data.a", base64.StdEncoding.EncodeToString([]byte("one")))
	ports := fmt.Sprint(web.get().Object["spec"].(map[string]any)["ports"])
	kubectl(t, member, "patch", "-n", namespace, "service/web", "--type=json", "-p", `[{"op":"move","from":"/spec/ports/1","path":"/spec/ports/0"}]`)
	web.await("spec.ports", ports)
	web.edit("spec: {selector: {narrower: now}}")
	web.await("spec.selector", "map[app:web]")

	deliver(t, namespace, "app", specOf(placement, append(others, secret("a: one"))...))
	keys.expect("data.b", nil)
}

func TestReportedDriftIsLeftAndNamed(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne+"drift: {mode: Report}", aConfigMap("settings", "1")))
	settings := inOne(t, configMaps, namespace, "settings")
	settings.edit("data: {value: edited}")
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateDrifted, v1alpha1.ReasonFieldsChanged).Message, "/data/value changed by a-person")

	kubectl(t, settings.cluster, "label", "-n", namespace, "configmap/settings", v1alpha1.LabelHub+"-")
	settings.awaitOwner("Bundle/" + namespace + "/app")
	settings.expect("data.value", "edited")

	deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	settings.expect("data.value", "1")
}

func TestAnIgnoredFieldIsSetOnceAndThenLeft(t *testing.T) {
	t.Parallel()
	inOldestAndNewest(t, ignoredFieldIsLeft)
}

func ignoredFieldIsLeft(t *testing.T, member *fleet.Cluster) {
	namespace, placement := shared.namespace(t), "placement: {clusters: ["+member.Name+"]}\n"
	spec := func(data string) string {
		return specOf(placement+"drift: {ignore: [{target: {kind: ConfigMap}, paths: [/data/edited, /data/untouched, /data/removed]}]}",
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {`+data+`}}`)
	}
	deliver(t, namespace, "app", spec("edited: a, untouched: a, removed: a, other: a"))
	settings := inOne(t, configMaps, namespace, "settings").in(member)
	settings.expect("data", "map[edited:a other:a removed:a untouched:a]")
	settings.edit("data: {edited: mine, removed: null, other: mine}")
	settings.await("data", "map[edited:mine other:a untouched:a]")

	deliver(t, namespace, "app", spec("edited: b, untouched: b, removed: b, other: b"))
	settings.expect("data", "map[edited:mine other:b untouched:a]")
	deliver(t, namespace, "app", spec("other: c"))
	settings.expect("data", "map[edited:mine other:c untouched:a]")
}

func TestReplicasAreLeftToAnAutoscaler(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	autoscaler := `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 1, maxReplicas: 9}}`
	web := inOne(t, deployments, namespace, "web")
	deliver(t, namespace, "web", specOf(onOne, aDeployment("web", "web:1", "replicas: 3,")))
	deliver(t, namespace, "web", specOf(onOne, aDeployment("web", "web:2", ""), autoscaler))
	web.expect("spec.replicas", 3)

	kubectl(t, web.cluster, "scale", "-n", namespace, "deployment/web", "--replicas=4")
	deliver(t, namespace, "web", specOf(onOne, aDeployment("web", "web:3", "replicas: 1,"), autoscaler))
	web.expect("spec.replicas", 4)
}

func TestAnAggregatedRoleKeepsTheRulesThatItsControllerGivesIt(t *testing.T) {
	t.Parallel()
	name := uniqueName(t)
	role := func(more string) string {
		return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {%s name: %s}, rules: [],
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: %[2]s}}]}}`, more, name)
	}
	part := fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s-part, labels: {part-of: %[1]s}},
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`, name)
	deliver(t, "", name, specOf(onOne, role(""), part))
	live := inOne(t, schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterroles"}, "", name)
	const rules = "[map[apiGroups:[] resources:[pods] verbs:[get]]]"
	live.await("rules", rules)
	deliver(t, "", name, specOf(onOne, role("labels: {edited: now},"), part))
	live.expect("rules", rules)
	writes := live.cluster.Proxy.Requests(func(r fleet.Request) bool { return r.IsWrite() && strings.HasSuffix(r.Path, "/clusterroles/"+name) })
	if len(writes) != 2 {
		t.Errorf("the role was written %d times for two manifests", len(writes))
	}
}

func TestAFightOverAFieldIsGivenUpAndTheRivalNamed(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	settings, writes := inOne(t, configMaps, namespace, "settings"), countWrites(namespace, "eu-1")
	watch, err := settings.cluster.Client.CoreV1().ConfigMaps(namespace).Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=settings"})
	must(t, err)
	over := make(chan struct{})
	go func() {
		defer close(over)
		for event := range watch.ResultChan() {
			if live, ok := event.Object.(*corev1.ConfigMap); ok && live.Data["value"] != "theirs" {
				live.Data["value"] = "theirs"
				// After a conflict, the next event brings another chance.
				_, _ = settings.cluster.Client.CoreV1().ConfigMaps(namespace).Update(t.Context(), live, metav1.UpdateOptions{FieldManager: "rival"})
			}
		}
	}()
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateDrifted, v1alpha1.ReasonFieldsContested).Message, "/data/value changed by rival", "drift.ignore")
	if writes() > 10 {
		t.Errorf("%d writes before backing off", writes())
	}
	watch.Stop()
	<-over
	settings.await("data.value", "1")
	shared.waitReady(t, namespace, "app")
}

func TestWhatAMutatingWebhookRewritesIsNotFoughtOver(t *testing.T) {
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: ptr.To(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op":"add","path":"/data/value","value":"rewritten"}]`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer server.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	byHand(t, member, namespace, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s},
  webhooks: [{name: rewrite.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %[2]q, caBundle: %[3]s},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}]}`,
		namespace, server.URL, base64.StdEncoding.EncodeToString(authority)))
	defer kubectl(t, member, "delete", "mutatingwebhookconfiguration", namespace)
	eventually(t, func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Data: map[string]string{"value": "1"}}
		probe, err := member.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil || probe.Data["value"] != "rewritten" {
			return fmt.Errorf("the webhook is not in force yet: %w", err)
		}
		return nil
	})

	writes := countWrites(namespace, "eu-1")
	health := `health: [{kind: ConfigMap, healthy: "has(object.data.seen)"}]`
	shared.applyBundle(t, namespace, "app", specOf(onOne+health, aConfigMap("settings", "1")))
	expectText(t, waitEvent(t, namespace, "app", "Rewritten"), "/data/value", "mutating webhook")
	waitReason(t, namespace, "app", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)
	whileDown(t, func() { inOne(t, configMaps, namespace, "settings").edit("data: {seen: now}") })
	shared.waitReady(t, namespace, "app")
	if writes() != 1 {
		t.Errorf("%d writes, want the first only", writes())
	}
}

func TestAJobThatRemovedItselfRunsAgainOnlyWhenItChanges(t *testing.T) {
	namespace := shared.namespace(t)
	spec := func(image, value string) string {
		return specOf(onOne, aConfigMap("settings", value), `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate},
  spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: c, image: "`+image+`"}]}}}}`)
	}
	job := inOne(t, jobsResource, namespace, "migrate")
	expectRuns := func(want int) {
		t.Helper()
		job.awaitGone()
		// A run takes two writes, because the Job gets its TTL only once the ledger has it.
		if runs := job.cluster.Proxy.Requests(func(r fleet.Request) bool { return writesIn(namespace)(r) && strings.Contains(r.Path, "/jobs/") }); len(runs) != 2*want {
			t.Fatalf("the Job was written %d times, want %d", len(runs), 2*want)
		}
	}
	deliver(t, namespace, "app", spec("migrate:1", "1"))
	expectRuns(1)
	whileDown(t, func() {})
	deliver(t, namespace, "app", spec("migrate:1", "2"))
	expectRuns(1)
	deliver(t, namespace, "app", spec("migrate:2", "2"))
	expectRuns(2)
}
