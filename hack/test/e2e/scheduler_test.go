package e2e

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// scheduled is a hub whose members eu-1 and us-1 have the real kube-scheduler, each with one simulated node at first.
type scheduled struct {
	*hub
	eu, us *fleet.Cluster
}

func TestTheRealScheduler(t *testing.T) {
	h := newHub(t, fleet.Options{Members: []fleet.Member{
		{Name: "eu-1", Labels: map[string]string{"region": "eu"}, Scheduler: true},
		{Name: "us-1", Labels: map[string]string{"region": "us"}, Scheduler: true},
	}})
	s := scheduled{hub: h, eu: h.Member("eu-1"), us: h.Member("us-1")}
	t.Run("places what is counted", s.testRoom)
	t.Run("two Bundles want the same room", s.testContest)
	t.Run("overflow", s.testOverflow)
	t.Run("unschedulable", s.testUnschedulable)
	t.Run("update in a full member", s.testUpdate)
	t.Run("rebalance", s.testRebalance)
}

// addNode gives a member a node that only pods which tolerate the taint "pool" can use. It has the label pool too.
// allocatable and fields are YAML.
func addNode(t *testing.T, member *fleet.Cluster, pool, allocatable, fields string) string {
	t.Helper()
	var node corev1.Node
	must(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &node))
	must(t, yaml.UnmarshalStrict([]byte("{pods: 20, memory: 64Gi, "+allocatable+"}"), &node.Status.Allocatable))
	node.Name = uniqueName(t)
	metav1.SetMetaDataLabel(&node.ObjectMeta, "pool", pool)
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, node.Name)
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "pool", Effect: corev1.TaintEffectNoSchedule})
	node.Status.Capacity = node.Status.Allocatable
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	_, err := member.Client.CoreV1().Nodes().Create(t.Context(), &node, metav1.CreateOptions{})
	must(t, err)
	return node.Name
}

// onPool is the part of a Bundle's spec that lists the Deployment web, whose pods run on the nodes of a pool.
func onPool(pool string, replicas int, podFields string) string {
	return fmt.Sprintf(`
resources:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    replicas: %d
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec: {nodeSelector: {pool: %s}, tolerations: [{key: pool, operator: Exists}, {key: spot, operator: Exists}], %s}
`, replicas, pool, podFields)
}

func requesting(resources string) string {
	return "containers: [{name: a, image: nginx, resources: {" + resources + "}}]"
}

// waitRunning waits until a member has exactly some replicas of a Deployment, and all are Ready.
func waitRunning(t *testing.T, member *fleet.Cluster, namespace, name string, want int32) (d *appsv1.Deployment) {
	t.Helper()
	eventually(t, func() (err error) {
		d, err = member.Client.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && (*d.Spec.Replicas != want || d.Status.ReadyReplicas != want) {
			err = fmt.Errorf("%s runs %d of %d, want %d", member.Name, d.Status.ReadyReplicas, *d.Spec.Replicas, want)
		}
		return err
	})
	return d
}

// testRoom asks for more replicas than fit. All that Flotilla counts room for must run, and one more must not.
func (s scheduled) testRoom(t *testing.T) {
	t.Parallel()
	oneCPU := requesting("requests: {cpu: 1}")
	type node struct{ allocatable, fields string }
	for name, c := range map[string]struct {
		nodes []node
		// others are objects in the namespace. NODE stands for the first node.
		others []string
		pod    string
		want   int32
	}{
		"fragments": {
			nodes:  []node{{"cpu: 8", ""}, {"cpu: 5", ""}, {"cpu: 2900m", ""}},
			others: []string{"{apiVersion: v1, kind: Pod, metadata: {name: other}, spec: {nodeName: NODE, " + requesting("requests: {cpu: 2500m}") + "}}"},
			pod:    requesting("requests: {cpu: 3}"), want: 2,
		},
		"taints": {
			nodes: []node{
				{"cpu: 1", "spec: {taints: [{key: spot, effect: NoSchedule}]}"},
				{"cpu: 2", "spec: {taints: [{key: old, effect: PreferNoSchedule}]}"},
				{"cpu: 4", "spec: {taints: [{key: reserved, effect: NoExecute}]}"},
				{"cpu: 8", "spec: {unschedulable: true}"},
			},
			pod: oneCPU, want: 3,
		},
		"affinity": {
			nodes: []node{{"cpu: 2", "metadata: {labels: {disk: ssd}}"}, {"cpu: 4", "metadata: {labels: {disk: hdd}}"}},
			pod: oneCPU + ", affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
				"{nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: NotIn, values: [hdd]}]}]}}}",
			want: 2,
		},
		"apart": {
			nodes: []node{{"cpu: 4", ""}, {"cpu: 4", ""}},
			pod: oneCPU + ", affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
				"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}",
			want: 2,
		},
		"init": {
			nodes: []node{{"cpu: 11", ""}},
			pod: oneCPU + ", initContainers: [{name: side, image: nginx, restartPolicy: Always, resources: {requests: {cpu: 1}}}, " +
				"{name: setup, image: nginx, resources: {requests: {cpu: 3}}}]",
			want: 2,
		},
		"gpus": {
			nodes: []node{{"cpu: 8, example.com/gpu: 5", ""}, {"cpu: 8", ""}},
			pod:   requesting("limits: {example.com/gpu: 2}"), want: 2,
		},
		"quota": {
			nodes: []node{{"cpu: 16", ""}},
			others: []string{
				"{apiVersion: v1, kind: Pod, metadata: {name: other}, spec: {nodeName: NODE, " + requesting("limits: {cpu: 1}") + "}}",
				"{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, default: {cpu: 2}}]}}",
				"{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {limits.cpu: 8}}}",
			},
			pod: oneCPU, want: 3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := s.namespace(t)
			var nodes []string
			for _, n := range c.nodes {
				nodes = append(nodes, addNode(t, s.eu, name, n.allocatable, n.fields))
			}
			if len(c.others) > 0 {
				kubectl(t, s.eu, "create", "namespace", namespace)
				waitObject(t, s.eu, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), namespace, "default")
				kubectlApply(t, s.eu, "---\n"+strings.ReplaceAll(strings.Join(c.others, "\n---\n"), "NODE", nodes[0]), "-n", namespace)
			}
			s.applyBundle(t, namespace, "web", "placement: {clusters: [eu-1]}\nreplicas: [{strategy: Capacity}]"+onPool(name, 50, c.pod))
			s.waitCondition(t, namespace, "web", v1alpha1.ConditionStalled)
			template := waitRunning(t, s.eu, namespace, "web", c.want).Spec.Template

			pods := s.eu.Client.CoreV1().Pods(namespace)
			extra := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "extra"}, Spec: template.Spec}
			_, err := pods.Create(t.Context(), extra, metav1.CreateOptions{})
			if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota") {
				return
			}
			must(t, err)
			eventually(t, func() error {
				pod, err := pods.Get(t.Context(), "extra", metav1.GetOptions{})
				if err == nil && !strings.Contains(pod.Status.String(), corev1.PodReasonUnschedulable) {
					err = fmt.Errorf("one more pod is not refused, and has the node %q", pod.Spec.NodeName)
				}
				return err
			})
		})
	}
}

// testContest has two Bundles that are created together, and whose counts both find the same room.
func (s scheduled) testContest(t *testing.T) {
	t.Parallel()
	addNode(t, s.eu, "contest", "cpu: 4", "")
	addNode(t, s.us, "contest", "cpu: 8", "")
	namespaces := []string{s.namespace(t), s.namespace(t)}
	for _, namespace := range namespaces {
		s.applyBundle(t, namespace, "web", `
placement: {clusterSelector: {}, preferences: [{name: home, clusters: [eu-1]}]}
replicas: [{strategy: Capacity}]`+onPool("contest", 3, requesting("requests: {cpu: 1}")))
	}
	var atHome int32
	for _, namespace := range namespaces {
		s.waitReady(t, namespace, "web")
		d, err := s.eu.Client.AppsV1().Deployments(namespace).Get(t.Context(), "web", metav1.GetOptions{})
		must(t, err)
		atHome += d.Status.ReadyReplicas
	}
	if atHome != 4 {
		t.Errorf("%d replicas run in eu-1, which has room for 4", atHome)
	}
}

// testOverflow goes through the example as a tenant. Each member's first node has room for two of its pods.
func (s scheduled) testOverflow(t *testing.T) {
	t.Parallel()
	namespace := s.namespace(t)
	sh := s.shellOf(t, "tina", namespace, []string{"flotilla:tenant"}, nil)
	sh.write(t, "bundle.yaml", readFromRoot(t, "artifacts/examples/overflow/bundle.yaml"))
	sh.run(t, "sed -i 's/failbackAfter: 10m/failbackAfter: 3s/' bundle.yaml && kubectl apply -n $NS -f bundle.yaml")
	sh.until(t, "flotilla status overflow -n $NS", "ReplicasDoNotFit", "2 replicas of Deployment.apps "+namespace+"/renderer fit in no member")
	sh.run(t, "sed -i 's/replicas: 6/replicas: 3/' bundle.yaml && kubectl apply -n $NS -f bundle.yaml && flotilla wait overflow -n $NS")
	waitRunning(t, s.eu, namespace, "renderer", 2)
	waitRunning(t, s.us, namespace, "renderer", 1)
	sh.run(t, "flotilla status overflow -n $NS --why",
		"It prefers home, then away", "it is in the group home", "2 of 3 replicas, by room", "Earlier groups have 2")

	kubectl(t, s.eu, "patch", "node", fleet.NodeName, "--subresource=status", "-p",
		`{"status":{"allocatable":{"cpu":"32"},"capacity":{"cpu":"32"}}}`)
	waitRunning(t, s.us, namespace, "renderer", 0)
	waitRunning(t, s.eu, namespace, "renderer", 3)
	sh.run(t, "flotilla wait overflow -n $NS")
}

// testUnschedulable has pods that must run beside another pod, which no count of room can see.
func (s scheduled) testUnschedulable(t *testing.T) {
	t.Parallel()
	namespace := s.namespace(t)
	addNode(t, s.eu, "beside", "cpu: 8", "")
	node := addNode(t, s.us, "beside", "cpu: 2", "")
	s.applyBundle(t, namespace, "cache", `
placement: {clusters: [us-1]}
resources:
- {apiVersion: v1, kind: Pod, metadata: {name: cache, labels: {app: cache}}, spec: {nodeName: `+node+`, `+requesting("")+`}}`)
	s.waitReady(t, namespace, "cache")
	beside := ", affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}]}}"
	rules := `
placement: {clusterSelector: {}, preferences: [{name: home, clusters: [eu-1]}], failbackAfter: 1s}
replicas: [{strategy: Capacity, rescheduleAfter: 2s}]`
	s.applyBundle(t, namespace, "web", rules+onPool("beside", 3, requesting("requests: {cpu: 1}")+beside))
	waitRunning(t, s.us, namespace, "web", 2)
	sh := newShell(t, s.Kubeconfig).with("NS", namespace)
	sh.until(t, "flotilla status web -n $NS", "1 replicas of", "cannot be scheduled in eu-1", "no other member has room")
	waitField(t, s.eu, deployments, namespace, "web", 1, "spec", "replicas")
	sh.run(t, "flotilla status web -n $NS --why", "It cannot schedule 1 of them", "It could schedule only 0")

	s.applyBundle(t, namespace, "web", rules+onPool("beside", 2, requesting("requests: {cpu: 1}")+beside))
	waitRunning(t, s.eu, namespace, "web", 0)
	waitRunning(t, s.us, namespace, "web", 2)

	// Without what it has learnt of eu-1, a restored Bundle would send the replicas back there.
	sh.run(t, `flotilla backup hub.backup && kubectl delete bundle web -n $NS --cascade=orphan &&
		flotilla restore hub.backup web -n $NS && flotilla resume web -n $NS && flotilla wait web -n $NS`)
	sh.run(t, "flotilla status web -n $NS --why", "It could schedule only 0", "2 of 2 replicas")
}

// testUpdate has a Deployment so small that its rolling update may take no pod away before a new one runs.
func (s scheduled) testUpdate(t *testing.T) {
	t.Parallel()
	namespace := s.namespace(t)
	addNode(t, s.eu, "full", "cpu: 2", "")
	addNode(t, s.us, "full", "cpu: 8", "")
	spec := `
placement: {clusterSelector: {}, preferences: [{name: home, clusters: [eu-1]}]}
replicas: [{strategy: Capacity, rescheduleAfter: 1s}]` + onPool("full", 2, requesting("requests: {cpu: 1}"))
	s.applyBundle(t, namespace, "web", spec)
	s.waitReady(t, namespace, "web")
	s.applyBundle(t, namespace, "web", strings.Replace(spec, "nginx", "nginx:1.28", 1))
	s.waitReady(t, namespace, "web")
	waitRunning(t, s.eu, namespace, "web", 1)
	waitRunning(t, s.us, namespace, "web", 1)
}

func (s scheduled) testRebalance(t *testing.T) {
	t.Parallel()
	namespace := s.namespace(t)
	addNode(t, s.eu, "later", "cpu: 1", "")
	addNode(t, s.us, "later", "cpu: 8", "")
	s.applyBundle(t, namespace, "web", `
placement: {clusterSelector: {}, preferences: [{name: home, clusters: [eu-1]}]}
replicas: [{strategy: Capacity}]`+onPool("later", 4, requesting("requests: {cpu: 1}")))
	sh := s.shellOf(t, "tom", namespace, []string{"flotilla:tenant"}, nil)
	sh.run(t, "flotilla wait web -n $NS && flotilla rebalance web -n $NS --dry-run", "Nothing would move")

	addNode(t, s.eu, "later", "cpu: 2", "")
	sh.run(t, "flotilla rebalance web -n $NS --dry-run", "1 -> 3", "3 -> 1")
	sh.run(t, "flotilla status web -n $NS --why", "1 of 4 replicas", "return only by a rebalance")
	sh.run(t, "flotilla rebalance web -n $NS --wait", "1 -> 3", "3 -> 1")
	waitRunning(t, s.eu, namespace, "web", 3)
	waitRunning(t, s.us, namespace, "web", 1)

	sh.exits(t, 1, "flotilla suspend web -n $NS && flotilla rebalance web -n $NS", "it is suspended")
	sh.exits(t, 1, `kubectl patch bundle web -n $NS --type merge -p '{"spec":{"replicas":null}}'`,
		"spec.placement.preferences", "needs placement.count or spec.replicas")
}
