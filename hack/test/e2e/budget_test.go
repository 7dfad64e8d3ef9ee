package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// budgetSpec has budgetObjects objects, with much that a member defaults, respells or fills in.
const (
	budgetObjects = 6
	budgetSpec    = `
placement: {clusterSelector: {}}
defaultNamespace: %[1]s
resources:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: %[2]s}}
- {apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {value: secret}}
- {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        hostNetwork: false
        containers:
        - name: web
          image: "web:%[2]s"
          ports: [{containerPort: 80}]
          env: [{name: EMPTY, value: ""}]
          resources: {requests: {cpu: 1000m, memory: 1024Mi}, limits: {cpu: 1.5}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: gauges.%[1]s.example.com}
  spec:
    group: %[1]s.example.com
    scope: Namespaced
    names: {kind: Gauge, plural: gauges}
    versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}, unit: {type: string, default: bar}}}}}}
- {apiVersion: %[1]s.example.com/v1, kind: Gauge, metadata: {name: one}, spec: {size: 1}}
`
)

func TestAnObjectCostsOneWriteAndNoRead(t *testing.T) {
	t.Parallel()
	name := uniqueName(t)
	requests := budgetRequests(name)
	expect := func(step string, count int) {
		t.Helper()
		shared.waitReady(t, "", name)
		budgetProbes(t, 1)
		for member, sent := range requests() {
			paths := map[string]bool{}
			for _, r := range sent {
				paths[r.Path] = true
			}
			if len(sent) != count || len(paths) != count || slices.ContainsFunc(sent, func(r fleet.Request) bool { return !r.IsWrite() }) {
				t.Errorf("%s: %s got %v, want one write for each of %d objects", step, member, sent, count)
			}
		}
	}
	// With no readiness probe, the pods would be read until they have settled.
	spec := strings.Replace(budgetSpec, "ports: [{containerPort: 80}]", "ports: [{containerPort: 80}]\n          readinessProbe: {tcpSocket: {port: 80}}", 1)
	shared.applyBundle(t, "", name, fmt.Sprintf(spec, name, "one"))
	expect("new", budgetObjects)

	requests = budgetRequests(name)
	must(t, shared.tryBundle(t.Context(), "", name, fmt.Sprintf(spec, name, "two")))
	expect("changed", 2)
}

// The server's counters cannot tell one test's requests from another's, so the tests below are serial.

func TestANewBundleCostsAtMostFourHubWrites(t *testing.T) {
	const bundles = 10
	namespace := shared.namespace(t)
	// The first delivery of a kind waits for a watch, which can be long enough to be worth a status.
	shared.applyBundle(t, namespace, "first", configMapSpec("first", "one"))
	shared.waitReady(t, namespace, "first")
	before := budgetSettled(t)

	for i := range bundles {
		name := fmt.Sprint("app-", i)
		shared.applyBundle(t, namespace, name, configMapSpec(name, "one"))
		shared.waitReady(t, namespace, name)
	}
	// Fewer than the client's and one status each would mean that the counting is broken.
	if writes := budgetSettled(t).HubWrites() - before.HubWrites(); writes > 4*bundles || writes < 2*bundles {
		t.Errorf("%d new Bundles took %v hub writes, want 2 to 4 each", bundles, writes)
	}
}

func TestNothingIsWrittenAtRestOrAfterARestart(t *testing.T) {
	name := uniqueName(t)
	shared.applyBundle(t, "", name, fmt.Sprintf(budgetSpec, name, "one"))
	shared.waitReady(t, "", name)
	before, requests := budgetSettled(t), budgetRequests(name)
	expectNone := func(when string) {
		t.Helper()
		for member, sent := range requests() {
			if len(sent) > 0 {
				t.Errorf("%s, %s got %v", when, member, sent)
			}
		}
	}

	// Enough probes for a member's version and nodes to be read again.
	budgetProbes(t, 7)
	after := budgetMetrics(t)
	if hub, members := after.HubWrites()-before.HubWrites(), after.MemberWrites()-before.MemberWrites(); hub != 0 || members != 0 {
		t.Errorf("at rest, there were %v hub writes and %v member writes", hub, members)
	}
	expectNone("at rest")

	shared.restoreServer(t)
	must(t, shared.Server.Stop())
	must(t, shared.Server.Start(t.Context()))
	after = shared.waitResynchronised(t, 1, budgetObjects*len(shared.Members))
	if writes := after.MemberWrites(); writes != 0 {
		t.Errorf("after a restart, there were %v member writes", writes)
	}
	expectNone("after a restart")

	// Silence proves nothing unless the new server is looking after the objects.
	for _, member := range shared.Members {
		must(t, member.Dynamic.Resource(configMaps).Namespace(name).Delete(t.Context(), "settings", metav1.DeleteOptions{}))
		waitObject(t, member, configMaps, name, "settings")
	}
}

// budgetRequests returns a function that gives, by member, the requests from now on for single objects of budgetSpec.
func budgetRequests(name string) func() map[string][]fleet.Request {
	match := func(r fleet.Request) bool {
		return strings.Contains(r.Path, "/namespaces/"+name+"/") || strings.HasSuffix(r.Path, "/gauges."+name+".example.com")
	}
	earlier := map[string]int{}
	for _, member := range shared.Members {
		earlier[member.Name] = len(member.Proxy.Requests(match))
	}
	return func() map[string][]fleet.Request {
		sent := map[string][]fleet.Request{}
		for _, member := range shared.Members {
			sent[member.Name] = member.Proxy.Requests(match)[earlier[member.Name]:]
		}
		return sent
	}
}

// budgetProbes lets time pass by the server's own clock: that many whole intervals between probes of a member.
func budgetProbes(t *testing.T, intervals int) {
	t.Helper()
	probes := func() int {
		return len(shared.Members[0].Proxy.Requests(func(r fleet.Request) bool { return r.Path == "/api/v1/namespaces/"+metav1.NamespaceSystem }))
	}
	want := probes() + intervals + 1
	eventually(t, func() error {
		if got := probes(); got < want {
			return fmt.Errorf("%d probes are still to come", want-got)
		}
		return nil
	})
}

func budgetMetrics(t *testing.T) fleet.Metrics {
	t.Helper()
	metrics, err := shared.Server.Metrics(t.Context())
	must(t, err)
	return metrics
}

// budgetSettled returns the metrics once writes have stopped, those that clean up after earlier tests included.
func budgetSettled(t *testing.T) (metrics fleet.Metrics) {
	t.Helper()
	for _, member := range shared.Members {
		shared.waitMember(t, member.Name, v1alpha1.ReasonConnected)
	}
	eventually(t, func() error {
		namespaces, err := shared.Host.Client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Terminating"})
		if err == nil && len(namespaces.Items) > 0 {
			err = fmt.Errorf("namespace %s is still being deleted", namespaces.Items[0].Name)
		}
		return err
	})
	eventually(t, func() error {
		earlier := budgetMetrics(t)
		budgetProbes(t, 1)
		if metrics = budgetMetrics(t); metrics.HubWrites() != earlier.HubWrites() || metrics.MemberWrites() != earlier.MemberWrites() {
			return errors.New("the server keeps writing")
		}
		return nil
	})
	return metrics
}

// waitResynchronised waits until a server that has just started has checked some number of Bundles, by some number of watches.
func (h *hub) waitResynchronised(t *testing.T, bundles, watches int) (later fleet.Metrics) {
	t.Helper()
	eventually(t, func() error {
		earlier, err := h.Server.Metrics(t.Context())
		if err != nil {
			return err
		}
		budgetProbes(t, 2)
		if later, err = h.Server.Metrics(t.Context()); err == nil && !earlier.Resynchronised(later, bundles, watches) {
			err = errors.New("the server has not resynchronised")
		}
		return err
	})
	return later
}
