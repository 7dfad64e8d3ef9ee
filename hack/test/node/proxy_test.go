package node

import (
	"fmt"
	"testing"
	"time"
)

// pastTwoMinutes is for how long a watch and a log must stay open. The host cuts most requests at one.
const pastTwoMinutes = 125 * time.Second

func TestKubectlReachesTheRealNodeThroughTheHub(t *testing.T) {
	h := newHub(t)
	h.take(t,
		step{"the image and the chart install", h.install},
		step{"the members join with their proxies on", h.joinWithProxy},
		step{"sessions work with a member that is dialled", h.openSessions},
		step{"the member moves to an agent", h.moveToAgent},
		step{"sessions work through the agent", h.openSessions},
		step{"streams last, until their caller loses the right", h.keepStreams},
		step{"uninstall leaves nothing behind", h.uninstallAfterProxy},
	)
}

// grantThroughProxy lets the host's administrator, who is nobody in a member, work in the namespace shop.
const grantThroughProxy = "kubectl create rolebinding proxied -n shop --clusterrole admin --user flotilla:user:admin"

func (h hub) joinWithProxy(t *testing.T) {
	h.run(t, `flags="--tenant shop --proxy --timeout 5m"
		flotilla join simulated --member-context simulated --member-server $SIMULATED $flags
		flotilla join real --member-context host --member-server $HOST $flags`,
		"It knows you as flotilla:user:admin")
	h.run(t, "flotilla apply notes -n shop --chart $ROOT/$NOTES --set image=$SERVES --all-clusters --wait")
	h.run(t, grantThroughProxy+"; "+grantThroughProxy+" --context simulated")
	h.run(t, "flotilla kubeconfig -n shop --output fleet.yaml; flotilla get pods -n shop", "real ", "simulated ")
}

func (h hub) moveToAgent(t *testing.T) {
	h.run(t, "flotilla join real --member-context host --agent --host-server $HOST --timeout 5m")
	h.awaitAgent(t)
}

// kubectl falls back from WebSocket to SPDY by itself, and says so only in its log.
const sessionsScript = `export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=%[1]t KUBECTL_PORT_FORWARD_WEBSOCKETS=%[1]t
	k="kubectl --kubeconfig fleet.yaml --context real"
	pod=$($k get pods -l app -o jsonpath={.items[0].metadata.name})

	echo typed | $k exec -v=4 -i $pod -- sh -c 'tr a-z A-Z; exit 7' 2>exec.log || echo "exit code $?"

	head -c 4000000 /dev/urandom >sent; rm -f back
	$k cp sent $pod:/copy; $k cp $pod:/copy back; cmp sent back; echo copied

	$k port-forward -v=4 $pod :8080 >ports 2>forward.log &
	trap "kill $!" EXIT
	until port=$(grep -o -m1 '127.0.0.1:[0-9]*' ports); do kill -0 $!; sleep 0.2; done
	exec 3<>/dev/tcp/${port/://}; printf 'GET / HTTP/1.0\r\n\r\n' >&3; cat <&3

	if grep -i -e fallback -e 'falling back' exec.log forward.log; then exit 1; fi`

func (h hub) openSessions(t *testing.T) {
	for _, byWebSocket := range []bool{true, false} {
		h.run(t, fmt.Sprintf(sessionsScript, byWebSocket), "TYPED", "exit code 7", "copied", "served")
	}
}

const streamsScript = `k="kubectl --kubeconfig fleet.yaml -n shop"
	trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
	for member in real simulated; do
		$k --context $member get configmaps --watch >watch-$member 2>&1 &
		$k --context $member logs -f deployment/notes >log-$member 2>&1 &
	done
	$k --context real exec deployment/notes -- sleep 1000 >session 2>&1 &
	sleep %d

	kubectl create configmap late -n shop; kubectl create configmap late -n shop --context simulated
	kubectl exec -n shop deployment/notes -- sh -c 'echo late >/proc/1/fd/1'
	timeout 30 sh -c 'for file in watch-real watch-simulated log-real; do until grep late $file; do sleep 1; done; done'
	echo "open: $(jobs -pr | wc -l)"

	# One member takes the right away itself, and the other has its proxy turned off.
	kubectl delete rolebinding proxied -n shop
	kubectl patch membercluster simulated --type merge -p '{"spec":{"proxy":null}}'
	SECONDS=0
	while [ -n "$(jobs -pr)" ] && [ $SECONDS -lt 60 ]; do sleep 1; done
	echo "left: $(jobs -pr | wc -l), after $SECONDS seconds"`

func (h hub) keepStreams(t *testing.T) {
	h.run(t, fmt.Sprintf(streamsScript, int(pastTwoMinutes.Seconds())), "open: 5", "left: 0")
}

func (h hub) uninstallAfterProxy(t *testing.T) {
	h.run(t, "kubectl delete rolebinding proxied -n shop --context simulated")
	h.uninstall(t)
}

// proxyThroughOldAgent is a step of the upgrade.
func (h hub) proxyThroughOldAgent(t *testing.T) {
	h.run(t, grantThroughProxy+`
		kubectl patch membercluster real --type merge -p '{"spec":{"proxy":{}}}'
		flotilla kubeconfig -n shop --member real --output real.yaml
		kubectl --kubeconfig real.yaml logs deployment/notes`, "serving")
	h.exits(t, 1, "kubectl --kubeconfig real.yaml exec deployment/notes -- true",
		"too old", "flotilla join real --agent")
}
