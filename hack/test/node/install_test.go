package node

import (
	"fmt"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

func TestAHubFromInstallToUninstall(t *testing.T) {
	h := newHub(t)
	h.take(t,
		step{"the image and the chart install", h.install},
		step{"an agent connects once it can pull its image", h.join},
		step{"a chart's hook runs", h.deliverChart},
		step{"a container that exits at once fails its canary", h.failCanary("no-soak", "0s")},
		step{"it fails a canary with a soak too", h.failCanary("soak", "30s")},
		step{"a chart that eats memory fails alone", h.eatMemory},
		step{"an agent that cannot connect replaces none that can", h.failToReplaceAgent},
		step{"uninstall leaves nothing behind", h.uninstall},
	)
}

func (h hub) install(t *testing.T) {
	h.run(t, `helm install flotilla $ROOT/artifacts/chart -n flotilla-system \
		--set image.repository=$IMAGE,image.tag=$VERSION,resources.limits.memory=512Mi`)
	h.awaitServer(t)
}

func (h hub) join(t *testing.T) {
	h.run(t, "flotilla join simulated --member-context simulated --member-server $SIMULATED --tenant shop --timeout 5m")

	registry := machine.Registry
	join := "flotilla join real --member-context host --tenant shop --agent --host-server $HOST --agent-image " +
		machine.PrivateImage() + ":$VERSION"
	h.exits(t, 1, join+" --timeout 30s", "cannot be pulled", "--agent-pull-secret")
	h.set("PASSWORD", registry.Password)
	h.run(t, fmt.Sprintf(`kubectl create secret docker-registry registry -n flotilla-system \
		--docker-server %s --docker-username %s --docker-password $PASSWORD`,
		machine.InPods(registry.Address), registry.Username))
	h.run(t, join+" --agent-pull-secret registry --timeout 5m", "real has joined and is Ready")
	h.awaitAgent(t)
}

func (h hub) deliverChart(t *testing.T) {
	h.run(t, "flotilla apply notes -n shop --chart $ROOT/$NOTES --set image=$SERVES --all-clusters --wait")
	h.run(t, "kubectl logs -n shop job/notes-migrate", "migrated")
	h.run(t, "flotilla logs notes -n shop --member real", "serving")
	h.run(t, "kubectl exec -n shop deployment/notes -- sh -c 'echo ${#password} && wget -qO- localhost:8080'",
		"24\nserved")
}

const canaryBundle = `kubectl apply --server-side -f - <<END
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata: {name: %[1]s, namespace: shop}
spec:
  placement: {clusterSelector: {}}
  rollout:
    stages: [{name: canary, clusters: [real], soak: %[2]s}, {name: production, clusters: [simulated]}]
    progressDeadline: 90s
    onFailure: Rollback
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: %[1]s}
      spec:
        selector: {matchLabels: {app: %[1]s}}
        template:
          metadata: {labels: {app: %[1]s}}
          spec: {containers: [{name: web, image: %[3]s}]}
END`

// The container has no readiness probe, so the kubelet calls it Ready each time that it starts.
func (h hub) failCanary(name, soak string) func(*testing.T) {
	return func(t *testing.T) {
		status := "kubectl get bundle " + name + " -n shop -o jsonpath=" +
			"'{.status.revision} {.status.rollout.phase} {.status.lastGoodRevision} {.status.clusters[*].state}'"
		h.run(t, fmt.Sprintf(canaryBundle, name, soak, fleet.ServingImage))
		h.until(t, status, "1 Complete 1 Ready Ready")

		h.run(t, fmt.Sprintf(canaryBundle, name, soak, fleet.ExitingImage))
		h.until(t, "kubectl get pods -n shop -l app="+name+" -o jsonpath={..lastState.terminated.reason}", "Error")
		h.until(t, status, "2 RolledBack 1 Ready Ready")
		h.run(t, "flotilla status -n shop "+name+" || true", "canary")
		h.until(t, "kubectl get pods -n shop -l app="+name+" -o jsonpath='[{.items[*].spec.containers[0].image}]'",
			"["+fleet.ServingImage+"]")
		h.run(t, "kubectl get deployment "+name+" -n shop --context simulated -o jsonpath='[{.metadata.generation}]'",
			"[1]")
	}
}

// A kubelet has the kernel kill a whole container if one of its processes passes the limit.
func (h hub) eatMemory(t *testing.T) {
	const server = "kubectl get pods -n flotilla-system -l app.kubernetes.io/name=flotilla -o jsonpath="
	h.run(t, server+"'{..limits.memory}'", "512Mi")
	eaters := map[string]string{"gulp": "bites=1,size=700000000", "nibble": "bites=100000,size=500000"}
	for name, values := range eaters {
		h.run(t, "flotilla apply "+name+" -n shop --chart $ROOT/$EATER --all-clusters --set "+values)
	}
	for name := range eaters {
		h.until(t, "kubectl get bundle "+name+" -n shop -o jsonpath="+
			"'{.status.clusters[*].reason}: {.status.clusters[*].message}'", "RenderFailed RenderFailed:", "memory")
	}
	h.run(t, "flotilla apply modest -n shop --chart $ROOT/$EATER --all-clusters --set bites=3,size=10 --wait")
	h.run(t, "kubectl wait bundle/notes -n shop --for=condition=Ready")
	h.run(t, server+"'restarts: {..restartCount}'", "restarts: 0")
}

func (h hub) failToReplaceAgent(t *testing.T) {
	const agents = "kubectl get pods -n flotilla-system -l 'app.kubernetes.io/name!=flotilla' " +
		"--sort-by=.metadata.creationTimestamp"
	working := h.run(t, agents+" -o jsonpath={.items[0].metadata.name}")
	// The simulated cluster answers, and is not the host. The timeout outlasts the Deployment's minReadySeconds.
	h.exits(t, 1, "flotilla join real --member-context host --agent --host-server $SIMULATED --timeout 60s",
		"goes on with its earlier agent", "certificate", "--host-server")
	h.run(t, agents+" -o jsonpath='{.items[0].metadata.name} {..containerStatuses[0].ready}'", working+" true false")

	// The earlier agent's settings are its own, so it even survives the loss of its pod.
	h.run(t, "kubectl delete pod -n flotilla-system "+working)
	h.until(t, agents+" -o jsonpath='{..containerStatuses[0].ready}'", "false true")
	h.run(t, "flotilla apply modest -n shop --chart $ROOT/$EATER --set bites=4,size=10 --wait")
}
