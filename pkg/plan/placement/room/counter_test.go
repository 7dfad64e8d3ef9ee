package room_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// cluster has its objects as YAML lists.
type cluster struct{ nodes, pods, quotas, ranges string }

// count counts for the pods of shop/web, which have some spec.
func (c cluster) count(t *testing.T, spec string) room.Count {
	t.Helper()
	template := decode[corev1.PodTemplateSpec](t, "{metadata: {labels: {app: web}}, spec: {"+spec+"}}")
	pods, err := room.Describe("shop", labels.SelectorFromSet(template.Labels), template)
	if err != nil {
		t.Fatal(err)
	}
	own, err := room.NewOwn(pods)
	if err != nil {
		t.Fatal(err)
	}
	var counter room.Counter
	w := counter.AddWorkload(own, decode[[]corev1.ResourceQuota](t, c.quotas), decode[[]corev1.LimitRange](t, c.ranges))
	for _, node := range decode[[]corev1.Node](t, c.nodes) {
		node.Status.Allocatable = decode[corev1.ResourceList](t, "{cpu: 4, memory: 8Gi, pods: 10}")
		if node.Status.Conditions == nil {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		counter.AddNode(&node)
	}
	for _, pod := range decode[[]corev1.Pod](t, c.pods) {
		counter.AddPod(&pod)
	}
	return w.Count()
}

const (
	twoNodes = "[{metadata: {name: a}}, {metadata: {name: b, labels: {disk: ssd}}}]"
	oneCPU   = "containers: [{resources: {requests: {cpu: 1}}}]"
	ownPod   = "{metadata: {namespace: shop, labels: {app: web}}, spec: {nodeName: a, " + oneCPU + "}}"
	otherPod = "{metadata: {namespace: shop}, spec: {nodeName: a, " + oneCPU + "}}"
)

func TestRoomIsCountedNodeByNode(t *testing.T) {
	quota := func(spec string) cluster {
		return cluster{nodes: twoNodes, pods: "[" + ownPod + "," + otherPod + "]", quotas: "[{spec: {" + spec + "}}]"}
	}
	tainted := cluster{nodes: `[{metadata: {name: a}, spec: {taints: [{key: gpu, effect: NoSchedule}]}},
		{metadata: {name: b}, spec: {taints: [{key: old, effect: PreferNoSchedule}]}}]`}
	for name, c := range map[string]struct {
		cluster cluster
		spec    string
		want    int32
	}{
		"no requests":         {cluster{nodes: twoNodes}, "", 20},
		"what is left of two": {cluster{nodes: twoNodes}, "containers: [{resources: {requests: {cpu: 2500m}}}]", 2},
		"a limit alone":       {cluster{nodes: twoNodes}, "containers: [{resources: {limits: {memory: 3Gi}}}]", 4},
		"an init container":   {cluster{nodes: twoNodes}, oneCPU + ", initContainers: [{resources: {requests: {cpu: 3}}}]", 2},
		"a missing resource":  {cluster{nodes: twoNodes}, "containers: [{resources: {limits: {example.com/gpu: 1}}}]", 0},
		"a node selector":     {cluster{nodes: twoNodes}, oneCPU + ", nodeSelector: {disk: ssd}", 4},
		"a host port":         {cluster{nodes: twoNodes}, "containers: [{ports: [{containerPort: 80, hostPort: 80}]}]", 2},
		"a taint":             {tainted, oneCPU, 4},
		"a toleration":        {tainted, oneCPU + ", tolerations: [{key: gpu, operator: Exists}]", 8},
		"own pods are room":   {cluster{nodes: twoNodes, pods: "[" + ownPod + "," + otherPod + "]"}, oneCPU, 7},
		"a cordon": {
			cluster{nodes: "[{metadata: {name: a}, spec: {unschedulable: true}}]", pods: "[" + ownPod + "]"}, oneCPU, 1,
		},
		"a node that is down": {
			cluster{nodes: "[{metadata: {name: a}, status: {conditions: []}}]", pods: "[" + ownPod + "]"}, oneCPU, 0,
		},
		"a quota":                 {quota("hard: {requests.cpu: 3500m}"), oneCPU, 2},
		"a quota of pods":         {quota("hard: {count/pods: 4, secrets: 0}"), oneCPU, 3},
		"a quota of unset limits": {quota("hard: {limits.memory: 1Ti}"), oneCPU, 0},
		"a quota of other pods":   {quota("hard: {pods: 0}, scopes: [BestEffort]"), oneCPU, 7},
		"a quota of a class": {
			quota("hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}"),
			oneCPU + ", priorityClassName: high", 1,
		},
		"a limit range": {
			cluster{nodes: twoNodes, ranges: "[{spec: {limits: [{type: Container, defaultRequest: {cpu: 2}}]}}]"},
			"containers: [{}]", 4,
		},
	} {
		if got := c.cluster.count(t, c.spec).Room; got != c.want {
			t.Errorf("%s: there is room for %d, want %d", name, got, c.want)
		}
	}
}

func TestOnlyOwnPodsThatTheSchedulerHasRefusedAreUnschedulable(t *testing.T) {
	pending := func(app, reason, year string) string {
		return "{metadata: {namespace: shop, labels: {app: " + app + "}}, status: {conditions: [" +
			"{type: PodScheduled, reason: " + reason + ", lastTransitionTime: '" + year + "-01-01T00:00:00Z'}]}},"
	}
	pods := pending("other", "Unschedulable", "2001") + pending("web", "SchedulingGated", "2002") +
		pending("web", "Unschedulable", "2004") + pending("web", "Unschedulable", "2003") + ownPod
	got := cluster{nodes: twoNodes, pods: "[" + pods + "]"}.count(t, oneCPU)
	if got.Scheduled != 1 || !got.UnschedulableSince.Equal(time.Date(2003, 1, 1, 0, 0, 0, 0, time.UTC)) {
		t.Errorf("got %+v", got)
	}
}
