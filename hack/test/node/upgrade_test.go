package node

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

const secondRelease, secondVersion = "670c1a0", "v0.2.0"

func TestAHubOfTheSecondReleaseIsUpgraded(t *testing.T) {
	old, err := fleet.BuildRelease(t.Context(), secondRelease)
	if errors.Is(err, fleet.ErrNoHistory) {
		t.Skipf("%v %s", err, secondRelease)
	}
	must(t, err)
	must(t, machine.PushRelease(t.Context(), old, secondVersion))
	h := newHub(t)
	h.set("OLD_CHART", old.Chart)
	h.set("OLD_CLI", filepath.Join(old.Bin, "flotilla"))
	h.take(t,
		step{"the earlier release delivers a chart", h.installOld},
		step{"the upgrade keeps the data, the agent and the pods", h.upgrade},
		step{"the earlier agent serves the proxy, but for sessions", h.proxyThroughOldAgent},
		step{"joining again upgrades the agent", h.upgradeAgent},
		step{"uninstall leaves nothing behind", h.uninstall},
	)
}

func (h hub) installOld(t *testing.T) {
	h.run(t, "helm install flotilla $OLD_CHART -n flotilla-system --set image.repository=$IMAGE")
	h.awaitServer(t)
	h.run(t, `$OLD_CLI join simulated --member-context simulated --member-server $SIMULATED --tenant shop --timeout 5m
		$OLD_CLI join real --member-context host --tenant shop --agent --host-server $HOST --timeout 5m
		$OLD_CLI apply notes -n shop --chart $OLD_CHART/../examples/chart/notes --set image=$SERVES --all-clusters --wait`)
}

func (h hub) upgrade(t *testing.T) {
	const password = "kubectl get secret notes -n shop -o jsonpath={.data.password}"
	pods, drawn := h.workloads(t), h.run(t, password)
	h.run(t, "helm upgrade flotilla $ROOT/artifacts/chart -n flotilla-system --reuse-values --set image.tag=$VERSION")
	h.awaitServer(t)
	h.run(t, "kubectl get pods -n flotilla-system -l app.kubernetes.io/name=flotilla -o jsonpath={..image}", thisVersion)

	// Only a hub that has its data, and reaches the member through the earlier agent, puts this back.
	h.run(t, "kubectl delete secret notes -n shop")
	h.until(t, password, drawn)
	h.run(t, "kubectl wait bundle/notes -n shop --for=condition=Ready --timeout=5m")
	if now := h.workloads(t); now != pods {
		t.Errorf("the workloads were\n%s\nand are\n%s", pods, now)
	}
}

func (h hub) upgradeAgent(t *testing.T) {
	h.run(t, "flotilla join real --member-context host --agent --timeout 5m", "real has joined and is Ready")
	h.awaitAgent(t)
	h.run(t, "kubectl logs -n flotilla-system $(kubectl get pods -n flotilla-system -o name | grep agent)", thisVersion)
	h.run(t, "kubectl get secrets -n flotilla-system -o name | grep -c flotilla-agent- | grep -x 1")
	h.run(t, "kubectl --kubeconfig real.yaml exec deployment/notes -- true; kubectl delete rolebinding proxied -n shop")
	h.run(t, "flotilla apply notes -n shop --chart $ROOT/$NOTES --set image=$SERVES,expose=true --wait")
}
