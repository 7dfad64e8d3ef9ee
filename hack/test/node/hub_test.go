package node

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// thisVersion is the tag of the image that is built from the checkout.
const thisVersion = "v9.9.9"

// hub is Flotilla on the real node. Its members are "real", which is the host itself and has an agent, and
// "simulated", which it dials. Both admit the namespace shop.
type hub struct{ *shell }

func newHub(t *testing.T) hub {
	t.Helper()
	must(t, machine.PushRelease(t.Context(), fleet.Release{}, thisVersion))
	h := hub{newShell(t)}
	h.set("IMAGE", fleet.FlotillaImage)
	h.set("VERSION", thisVersion)
	h.set("NOTES", "artifacts/examples/chart/notes")
	h.set("EATER", "hack/test/node/testdata/eater")
	h.set("SERVES", fleet.ServingImage)
	h.set("HOST", machine.InPods(machine.Cluster.Config.Host))
	h.set("SIMULATED", machine.InPods(machine.Simulated.Config.Host))
	h.run(t, `kubectl create namespace shop
		kubectl create namespace flotilla-system
		kubectl label namespace flotilla-system pod-security.kubernetes.io/enforce=restricted`)
	return h
}

type step struct {
	name string
	run  func(*testing.T)
}

// take runs steps, each of which leaves what the next needs.
func (h hub) take(t *testing.T, steps ...step) {
	for _, step := range steps {
		if !t.Run(step.name, step.run) {
			h.explainFailure(t)
			return
		}
	}
}

func (h hub) awaitServer(t *testing.T) {
	t.Helper()
	h.run(t, `kubectl rollout status deployment/flotilla -n flotilla-system --timeout=10m
		kubectl wait apiservice/v1alpha1.federation.flotilla.dev --for=condition=Available --timeout=5m`)
	h.until(t, "kubectl get memberclusters")
}

// awaitAgent waits until the agent's newest pod has passed its probe, and is the only one.
func (h hub) awaitAgent(t *testing.T) {
	t.Helper()
	h.run(t, `agent=$(kubectl get deployments -n flotilla-system -o name | grep agent)
		kubectl rollout status -n flotilla-system --timeout=5m $agent`)
	h.until(t, "kubectl get pods -n flotilla-system -o name | grep -c agent | grep -x 1")
}

// workloads describes the pods in shop. It changes if one is replaced or restarted.
func (h hub) workloads(t *testing.T) string {
	t.Helper()
	return h.run(t, `for context in host simulated; do
		kubectl get pods --context $context -n shop -l app \
			-o custom-columns=NAME:.metadata.name,STATE:.status.containerStatuses[0].state
	done`)
}

// uninstall follows docs/how-to/uninstall.md, and then looks at every object of both clusters.
func (h hub) uninstall(t *testing.T) {
	before := h.workloads(t)
	h.run(t, "flotilla uninstall --yes | tee said", "Removed the agent from real", "Removed the hub's account from simulated")
	// The records stay until the administrator runs the command that uninstall prints.
	h.run(t, "$(grep 'kubectl delete secrets' said) --context simulated", "bundle.shop.notes")
	// The agent's member is the host, so deleting the namespace below would hide what the agent had left in it.
	h.until(t, `kubectl get clusterrolebindings,serviceaccounts,secrets,deployments,pods -A -o name >left
		! grep -e flotilla-agent- -e agent-real left`)
	h.run(t, "helm uninstall flotilla -n flotilla-system; kubectl delete namespace flotilla-system --timeout=5m")
	for _, cluster := range []*fleet.Cluster{machine.Cluster, machine.Simulated} {
		eventually(t, func() error { return h.findLeftovers(t, cluster) })
	}
	if after := h.workloads(t); after != before {
		t.Errorf("the workloads were\n%s\nand are\n%s", before, after)
	}
	h.run(t, "kubectl delete namespace shop --timeout=5m; kubectl delete namespace shop --context simulated --timeout=5m")
}

// findLeftovers returns an error if any object has Flotilla's name in its own, or in its labels, annotations or
// finalizers. A member keeps the namespace flotilla-system, with what Kubernetes puts into every namespace.
func (h hub) findLeftovers(t *testing.T, cluster *fleet.Cluster) error {
	out, err := h.try(t.Context(), 0, fmt.Sprintf(`
		kinds=$(kubectl --context %s api-resources --verbs=list -o name |
			grep -v -e '^events' -e componentstatuses | paste -sd,)
		kubectl --context %[1]s get $kinds -A -o json 2>warnings`, cluster.Name))
	if err != nil {
		return err
	}
	var all unstructured.UnstructuredList
	if err := json.Unmarshal([]byte(out), &all); err != nil {
		return err
	}
	var left []string
	for _, object := range all.Items {
		name := object.GetKind() + " " + object.GetNamespace() + "/" + object.GetName()
		switch name {
		case "Namespace /flotilla-system", "ServiceAccount flotilla-system/default",
			"ConfigMap flotilla-system/kube-root-ca.crt":
			continue
		}
		text := fmt.Sprint(name, object.GetLabels(), ownAnnotations(object), object.GetFinalizers())
		if strings.Contains(text, "flotilla") {
			left = append(left, text)
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("%s still has:\n%s", cluster.Name, strings.Join(left, "\n"))
	}
	return nil
}

// ownAnnotations leaves out those that a workload is documented to keep.
func ownAnnotations(object unstructured.Unstructured) map[string]string {
	annotations := object.GetAnnotations()
	// These say what a chart's object is, and not who owns it. The first keeps a later Bundle from showing its secrets.
	delete(annotations, v1alpha1.AnnotationConfidential)
	delete(annotations, v1alpha1.AnnotationHook)
	// This lets a Bundle take its objects back when the member joins again.
	delete(annotations, v1alpha1.AnnotationReleasedBy)
	if object.GetKind() == "Namespace" {
		delete(annotations, v1alpha1.AnnotationCreatedBy)
	}
	if object.GetKind() == "ReplicaSet" {
		// Kubernetes copies a Deployment's annotations to its ReplicaSets, and never takes one away.
		delete(annotations, v1alpha1.AnnotationOwner)
		delete(annotations, v1alpha1.AnnotationHash)
	}
	return annotations
}
