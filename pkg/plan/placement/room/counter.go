package room

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// amounts has quantities as the scheduler counts them: CPU in thousandths, and the rest in units.
type amounts map[corev1.ResourceName]int64

func (a amounts) add(list corev1.ResourceList, sign int64) {
	for name, quantity := range list {
		a[name] += sign * amountOf(name, quantity)
	}
}

func amountOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	switch name {
	case corev1.ResourceCPU, corev1.ResourceRequestsCPU, corev1.ResourceLimitsCPU:
		return quantity.MilliValue()
	}
	return quantity.Value()
}

// requestsOf returns what a pod takes of its node, which includes one of the node's places for pods.
func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// access says what a node is to the pods of one workload.
type access uint8

const (
	// barred is a node that is not Ready, or that the pods do not select.
	barred access = iota
	// closed is a node that keeps the pods that it has, and takes no more because of a cordon or a taint.
	closed
	open
)

// Counter counts the room for several workloads in one pass over a member. It must be given all workloads first,
// then all nodes, and then all pods that have not finished. What it holds grows with the nodes, and not with the pods.
type Counter struct {
	workloads []*Workload
	// nodes has the index of each node.
	nodes map[string]int
	// free has, by index, what each node has left.
	free []amounts
}

// Workload is the count for one workload.
type Workload struct {
	own      *Own
	counter  *Counter
	affinity nodeaffinity.RequiredNodeAffinity
	quotas   []*quota
	// access has an entry for each node, and taken has what the workload's own pods take of some nodes.
	access []access
	taken  map[int]amounts
	// openNodes is a digest of the names of the nodes that are open.
	openNodes uint64
}

// AddWorkload begins the count for a workload, whose namespace has some quotas and limit ranges.
func (c *Counter) AddWorkload(own *Own, quotas []corev1.ResourceQuota, ranges []corev1.LimitRange) *Workload {
	applyDefaults(own.pod, ranges)
	w := &Workload{
		own: own, counter: c, affinity: nodeaffinity.GetRequiredNodeAffinity(own.pod), taken: map[int]amounts{},
	}
	for i := range quotas {
		if q := newQuota(&quotas[i]); q.covers(own.pod) {
			w.quotas = append(w.quotas, q)
		}
	}
	c.workloads = append(c.workloads, w)
	return w
}

// AddNode counts what a node offers.
func (c *Counter) AddNode(node *corev1.Node) {
	if c.nodes == nil {
		c.nodes = map[string]int{}
	}
	c.nodes[node.Name] = len(c.free)
	free := amounts{}
	free.add(node.Status.Allocatable, 1)
	c.free = append(c.free, free)
	for _, w := range c.workloads {
		access := w.accessTo(node)
		w.access = append(w.access, access)
		if access == open {
			w.noteOpen(node)
		}
	}
}

// IsReady reports whether a node says that it can run pods.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (w *Workload) accessTo(node *corev1.Node) access {
	// The scheduler, too, takes an affinity that it cannot parse to match no node.
	selected, _ := w.affinity.Match(node)
	if !selected || !IsReady(node) {
		return barred
	}
	taints := slices.Clip(node.Spec.Taints)
	if node.Spec.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	keepsOut := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, repelled := scheduling.FindMatchingUntoleratedTaint(
		klog.Logger{}, taints, w.own.pod.Spec.Tolerations, keepsOut, true)
	if repelled {
		return closed
	}
	return open
}

// AddPod counts what a pod takes of its node, and of its namespace's quotas.
func (c *Counter) AddPod(pod *corev1.Pod) {
	requests := requestsOf(pod)
	// The scheduler holds room for a pod on the node that it is making room on.
	node, hasNode := c.nodes[cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName)]
	if hasNode {
		c.free[node].add(requests, -1)
	}
	for _, w := range c.workloads {
		isOwn := w.own.AddPod(pod)
		if isOwn && hasNode {
			if w.taken[node] == nil {
				w.taken[node] = amounts{}
			}
			w.taken[node].add(requests, 1)
		}
		if isOwn || pod.Namespace != w.own.Namespace() {
			continue
		}
		for _, q := range w.quotas {
			q.charge(pod)
		}
	}
}

// Count returns the result, once the Counter has had all pods.
func (w *Workload) Count() Count {
	needs := amounts{}
	needs.add(requestsOf(w.own.pod), 1)
	perNode := int64(math.MaxInt32)
	if onePerNode(w.own.pod) {
		perNode = 1
	}
	var room int64
	for node, access := range w.access {
		fitting := min(perNode, fit(needs, w.counter.free[node], w.taken[node]))
		switch access {
		case open:
			room += fitting
		case closed:
			room += min(fitting, w.taken[node][corev1.ResourcePods])
		}
	}
	for _, q := range w.quotas {
		room = min(room, q.room(w.own.pod))
	}
	count := w.own.Count()
	count.Room = int32(min(room, math.MaxInt32))
	if room > 0 {
		count.Supplies = w.supplies(needs)
	}
	return count
}

// fit returns how many times some needs fit in what a node has left, together with what the workload has there.
func fit(needs, free, taken amounts) int64 {
	fitting := int64(math.MaxInt32)
	for name, need := range needs {
		if need > 0 {
			fitting = min(fitting, (free[name]+taken[name])/need)
		}
	}
	return max(fitting, 0)
}
