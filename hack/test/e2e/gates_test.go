package e2e

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// Gates hold up every Bundle of a member, so these tests have a hub of their own, and take turns.
func TestGates(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Replicas: 2, Borrow: shared.Members})
	kubectl(t, h.Host, "wait", "memberclusters", "--all", "--for=condition=Ready", "--timeout=2m")
	t.Run("the example", h.testGatesExample)
	t.Run("a tenant gets nothing in alone", h.testTenantAtAGate)
	t.Run("maintenance", h.testMaintenance)
	t.Run("alerts", h.testAlerts)
	t.Run("a change of leader", h.testGatesOutliveTheLeader)
}

// exposeRequests plays the app in eu-2, which fails a quarter of its requests if its image is the faulty one.
func (h *hub) exposeRequests(t *testing.T, namespace string) func(io.Writer) {
	var good, bad int
	return func(w io.Writer) {
		web, err := h.Member("eu-2").Client.AppsV1().Deployments(namespace).Get(t.Context(), "web", metav1.GetOptions{})
		if good += 3; err == nil && web.Spec.Template.Spec.Containers[0].Image == "nginx:faulty" {
			bad++
		}
		fmt.Fprintf(w, "http_requests_total{cluster=\"eu-2\",code=\"200\"} %d\nhttp_requests_total{cluster=\"eu-2\",code=\"500\"} %d\n", good, bad)
	}
}

// dailyAt returns the schedule of a window that opens each day at some time's hour in a zone.
func dailyAt(t *testing.T, at time.Time, zoneName string) string {
	zone, err := time.LoadLocation(zoneName)
	must(t, err)
	return fmt.Sprintf(`"0 %d * * *", duration: 4h, timeZone: %s`, at.In(zone).Hour(), zoneName)
}

func (h *hub) testGatesExample(t *testing.T) {
	namespace, chat := h.namespace(t), newReceiver(t, nil)
	prometheus := h.startPrometheus(t, "", h.exposeRequests(t, namespace))
	sh := newShell(t, h.Kubeconfig).with("NS", namespace).with("CHAT", chat.URL)
	release := func(image string) {
		sh.write(t, "bundle.yaml", strings.Replace(readFromRoot(t, "artifacts/examples/gates/bundle.yaml"), "nginx:1.27", image, 1))
		sh.run(t, "kubectl apply -n $NS -f bundle.yaml")
	}
	windows := func(berlin, newYork time.Duration) {
		const shipped = `"0 2 * * 1-4", duration: 4h, timeZone: `
		sh.write(t, "fleet.yaml", strings.NewReplacer("http://prometheus.monitoring.svc:9090", prometheus.URL,
			shipped+"Europe/Berlin", dailyAt(t, time.Now().Add(berlin), "Europe/Berlin"), shipped+"America/New_York", dailyAt(t, time.Now().Add(newYork), "America/New_York"),
		).Replace(readFromRoot(t, "artifacts/examples/gates/fleet.yaml")))
		sh.run(t, "kubectl apply --server-side --force-conflicts -f fleet.yaml")
	}
	runs := func(member, image string) {
		sh.run(t, "kubectl --context "+member+" get deployment web -n $NS -o wide", image)
	}
	for _, member := range []string{"eu-1", "us-1"} {
		h.gateMember(t, member, "{}")
	}
	sh.run(t, "kubectl create secret generic chat -n flotilla-system --from-literal=url=$CHAT")
	windows(0, 0)
	release("nginx:1.27")
	sh.run(t, "flotilla wait gates -n $NS --timeout 90s")

	release("nginx:faulty")
	sh.exits(t, 1, "flotilla wait gates -n $NS --timeout 90s", "RolledBack", "check errors failed in member eu-2 on revision 2", "errors eu-2 Failed 0.")
	chat.await(t, 1, "RolledBack: Bundle/"+namespace+"/gates, revision 2, in eu-2", "the value 0.")
	sh.until(t, "kubectl --context eu-2 get deployment web -n $NS -o wide", "nginx:1.27")
	runs("eu-1", "nginx:1.27")
	// The next revision must not be blamed for this one's errors.
	sh.until(t, `flotilla status gates -n $NS`, "eu-2 Ready 1")
	awaitQuiet(t, prometheus)

	windows(0, 12*time.Hour)
	release("nginx:1.28")
	sh.exits(t, 3, "flotilla wait gates -n $NS --timeout 90s", "is Waiting", "us-1, which has no window open until 20", "--emergency REASON")
	runs("eu-1", "nginx:1.28")
	runs("us-1", "nginx:1.27")
	sh.exits(t, 4, "flotilla wait gates -n $NS --through-gates --timeout 1s", "is not Ready after 1s")
	sh.exits(t, 2, "flotilla wait nothing -n $NS", "there is no Bundle")
	sh.exits(t, 1, "flotilla diff gates -n $NS", "warning: OutsideWindow: us-1 has no window open")
	windows(12*time.Hour, 0)
	sh.run(t, "flotilla wait gates -n $NS --through-gates --timeout 90s")
	runs("us-1", "nginx:1.28")
}

// awaitQuiet waits until no error is within the range of the example's query.
func awaitQuiet(t *testing.T, prometheus *fleet.Prometheus) {
	client, err := api.NewClient(api.Config{Address: prometheus.URL})
	must(t, err)
	eventually(t, func() error {
		answer, _, err := prometheusv1.NewAPI(client).Query(t.Context(), `rate(http_requests_total{code="500"}[3s]) > 0`, time.Time{})
		if err == nil && answer.String() != "" {
			err = fmt.Errorf("there are still errors: %s", answer)
		}
		return err
	})
}

func (h *hub) testTenantAtAGate(t *testing.T) {
	namespace := h.namespace(t)
	kubectlApply(t, h.Host, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: everything},
  rules: [{apiGroups: [federation.flotilla.dev], resources: ["*"], verbs: ["*"]}]}`)
	tenant := h.shellOf(t, "tina", namespace, []string{"everything"}, nil)
	owner := h.shellOf(t, "omar", namespace, nil, []string{"flotilla:member-approver", "flotilla:approver"})
	onCall := h.shellOf(t, "erin", namespace, nil, []string{"flotilla:emergency", "flotilla:approver"})
	admin, hook := newShell(t, h.Kubeconfig).with("NS", namespace), newReceiver(t, nil)
	h.addWebhook(t, namespace, hook.URL)
	h.gateMember(t, "eu-1", "{approval: true}")
	settings := inOne(t, configMaps, namespace, "settings")
	apply := func(value string) string {
		return "kubectl create configmap settings --from-literal=value=" + value + " --dry-run=client -o yaml | flotilla apply app -n $NS -f - --clusters eu-1,eu-2 --cause 'for " + value + "'"
	}
	waits := func(script, value string) string {
		t.Helper()
		out := tenant.exits(t, 3, script+"; flotilla wait app -n $NS", "needs its owner's approval", "flotilla approve app -n "+namespace+" --clusters eu-1")
		if value == "" {
			settings.expectAbsent()
		} else {
			settings.expect("data.value", value)
		}
		return regexp.MustCompile(`flotilla approve .*`).FindString(out)
	}

	stale := waits(apply("one"), "")
	hook.await(t, 1, `"type":"dev.flotilla.AwaitingApproval"`, `"members":["eu-1"]`)
	owner.run(t, stale+" --wait", "approved revision 1 for eu-1", "is Ready")
	waits(apply("two"), "one")
	owner.run(t, "flotilla approve app -n $NS --wait")
	waits(apply("three"), "two")

	tenant.exits(t, 1, "flotilla approve app -n $NS", `does not have the verb "approve"`)
	tenant.exits(t, 1, "flotilla approve app -n $NS --emergency now", `does not have the verb "emergency"`)
	tenant.exits(t, 1, `kubectl patch mc eu-1 --type merge -p '{"spec":{"changes":null}}'`, "Forbidden")
	for _, patch := range []string{
		`{"op":"add","path":"/status/clusters/0/revision","value":3}`,
		`{"op":"add","path":"/status/memberApprovals","value":[{"user":"omar","time":"2030-01-01T00:00:00Z","revision":3,"clusters":["eu-1"]}]}`,
		`{"op":"remove","path":"/status/clusters"}`,
	} {
		tenant.exits(t, 1, "kubectl patch fb app -n $NS --subresource status --type json -p '["+patch+"]'", "could get a change past its gate")
	}
	tenant.exits(t, 1, `kubectl get bundlerevision app-3 -n $NS -o json | sed 's/"app-3"/"app-9"/; s/"revision": 3/"revision": 9/; /"resourceVersion"/d' | kubectl create --validate=false -f -`, "Forbidden")
	waits(`kubectl patch fb app -n $NS --type merge -p '{"spec":{"rollout":{"stages":[{"name":"all","clusterSelector":{}}]}}}'; flotilla approve app -n $NS --stage all || true`, "two")
	waits("flotilla rollback app -n $NS --to-revision 1", "two")
	tenant.run(t, "flotilla history app -n $NS", "tina", "for three")
	admin.run(t, `kubectl patch fb app -n $NS --type merge -p '{"spec":{"adoption":"Always"}}'`)
	admin.run(t, "flotilla backup hub.backup; flotilla delete app -n $NS --orphan; flotilla restore hub.backup app -n $NS; flotilla resume app -n $NS")
	waits("flotilla history app -n $NS | grep -q 'tina.*for two'", "two")

	// The approval of the first Bundle's first revision is not one of this one's.
	waits("flotilla delete app -n $NS --orphan; "+apply("four")+" --adopt", "two")
	owner.exits(t, 1, stale, "created again since it was reviewed")
	admin.run(t, apply("five"))
	admin.exits(t, 3, "flotilla wait app -n $NS")
	admin.exits(t, 1, "flotilla approve app -n $NS", "wrote revision 2", "somebody else has to approve it")

	onCall.run(t, "flotilla approve app -n $NS --emergency 'checkout is down' --wait")
	settings.expect("data.value", "five")
	tenant.run(t, "flotilla status app -n $NS", "Emergency: erin let revision 2 pass all gates", "checkout is down")
	hook.await(t, 1, `"type":"dev.flotilla.Emergency"`, "erin", "checkout is down")
	waits(apply("six"), "five")
}

func (h *hub) testGatesOutliveTheLeader(t *testing.T) {
	namespace, hook := h.namespace(t), newReceiver(t, nil)
	sh := newShell(t, h.Kubeconfig).with("NS", namespace)
	h.addWebhook(t, namespace, hook.URL)
	scrapes := 0
	prometheus := h.startPrometheus(t, "", func(w io.Writer) {
		scrapes++
		fmt.Fprintln(w, "scrapes", scrapes)
	})
	kubectlApply(t, h.Host, "{apiVersion: federation.flotilla.dev/v1alpha1, kind: Integration, metadata: {name: counter}, spec: {type: Prometheus, namespaceSelector: {}, url: '"+prometheus.URL+"'}}")
	h.gateMember(t, "eu-1", "{approval: true}")
	h.gateMember(t, "us-1", freezeUntil(time.Now().Add(time.Hour)))
	h.applyBundle(t, namespace, "gated", configMapSpec("gated", "one"))
	h.applyBundle(t, namespace, "checked", specOf(`placement: {clusters: [eu-2]}
rollout: {stages: [{name: all, clusterSelector: {}, soak: 1h, checks: [{name: up, integration: counter, query: scrapes, pass: value > 0, interval: 1s}]}]}`, aConfigMap("checked", "one")))
	sh.exits(t, 3, "flotilla wait gated -n $NS", "is frozen (holidays), and takes no change until")
	sh.until(t, "flotilla status checked -n $NS", "Soaking at stage all until", "up eu-2 Passed")
	hook.await(t, 1, "AwaitingApproval")

	// sampled returns once some replica has led for so many samples.
	sampled := func(samples float64) (leader *fleet.Server, count float64) {
		eventually(t, func() error {
			server, metrics, err := h.Leader(t.Context())
			if leader, count = server, metrics.Sum("flotilla_check_samples_total"); err == nil && count < samples {
				err = fmt.Errorf("there are %v samples", count)
			}
			return err
		})
		return leader, count
	}
	const versions = "kubectl get bundles -n $NS -o jsonpath={..resourceVersion}"
	before := sh.run(t, versions)
	_, count := sampled(1)
	leader, _ := sampled(count + 3)
	leader.Kill()
	sampled(3)
	sh.until(t, versions, before)
	inOne(t, configMaps, namespace, "gated").expectAbsent()

	h.amendMember(t, "us-1", "spec: {changes: "+freezeUntil(time.Now().Add(3*time.Second))+"}", "{}")
	inOne(t, configMaps, namespace, "gated").in(h.Member("us-1")).await("data.value", "one")
	h.shellOf(t, "olga", namespace, nil, []string{"flotilla:member-approver", "flotilla:approver"}).run(t, "flotilla wait gated -n $NS || flotilla approve gated -n $NS --wait")
	hook.await(t, 1, "dev.flotilla.Complete")
	if letters := hook.with("dev.flotilla.AwaitingApproval"); len(letters) != 1 {
		t.Errorf("the wait was told %d times", len(letters))
	}
}
