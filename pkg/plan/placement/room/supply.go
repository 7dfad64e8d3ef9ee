package room

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Each count takes all that is free for its own workload. This file says what that room is made of, so that two
// workloads which are given replicas at the same moment do not both take it.

// maxSupplies is how many supplies a count keeps.
const maxSupplies = 16

// Supply is one resource of some nodes, or of a quota, of which each pod of a workload takes a part.
type Supply struct {
	// Name is the same in the counts of two workloads if they have the same nodes, or the same quota.
	Name string
	// Available is how much the workload could use. Like Count.Room, it includes what its pods have already.
	Available int64
	PerPod    int64
}

// Promised has, by the names of supplies, what pods will take that have no node yet.
type Promised map[string]int64

// Add adds what a workload is yet to take, if it is to have some replicas.
func (p Promised) Add(count Count, replicas int32) {
	lacking := int64(max(replicas-count.Scheduled, 0))
	for _, supply := range count.Supplies {
		// No more than the whole supply can be taken, and the bound keeps the product from overflowing.
		p[supply.Name] += min(lacking, supply.pods()) * supply.PerPod
	}
}

// RoomBeside returns how many of the workload's pods fit once other workloads have what they were promised.
// The pods that it has already keep their room.
func (c Count) RoomBeside(promised Promised) int32 {
	room := int64(c.Room)
	for _, supply := range c.Supplies {
		supply.Available -= promised[supply.Name]
		room = min(room, supply.pods())
	}
	return int32(max(room, int64(min(c.Room, c.Scheduled))))
}

func (s Supply) pods() int64 { return max(s.Available, 0) / s.PerPod }

// supplies returns those of a workload whose pods have some needs, the scarcest first.
func (w *Workload) supplies(needs amounts) []Supply {
	supplies := w.suppliesOfNodes(needs)
	usage := usageOf(w.own.pod)
	for _, q := range w.quotas {
		for resource, left := range q.left {
			if usage[resource] > 0 {
				name := fmt.Sprintf("%s of quota %s", resource, q.name)
				supplies = append(supplies, Supply{Name: name, Available: left, PerPod: usage[resource]})
			}
		}
	}
	slices.SortFunc(supplies, func(a, b Supply) int {
		return cmp.Or(cmp.Compare(a.pods(), b.pods()), cmp.Compare(a.Name, b.Name))
	})
	return slices.Clip(supplies[:min(len(supplies), maxSupplies)])
}

func (w *Workload) suppliesOfNodes(needs amounts) (supplies []Supply) {
	usable := amounts{}
	for node, access := range w.access {
		free, taken := w.counter.free[node], w.taken[node]
		if access == barred || fit(needs, free, taken) == 0 {
			continue
		}
		for resource, need := range needs {
			if access == closed {
				usable[resource] += taken[resource]
			} else if need > 0 {
				// A pod cannot lie across two nodes, so what is left over on one is of no use.
				usable[resource] += (free[resource] + taken[resource]) / need * need
			}
		}
	}
	for resource, need := range needs {
		if need > 0 {
			name := fmt.Sprintf("%s of nodes %x", resource, w.openNodes)
			supplies = append(supplies, Supply{Name: name, Available: usable[resource], PerPod: need})
		}
	}
	return supplies
}

// noteOpen adds a node to the digest of those that take the workload's pods. A sum does not depend on their order.
func (w *Workload) noteOpen(node *corev1.Node) {
	w.openNodes += uint64(crc32.ChecksumIEEE([]byte(node.Name)))
}
