package inspect

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// descendants returns the roots, and after them the candidates that they own, each once and with its Owner set.
func descendants(roots, candidates []*node) []*node {
	owned, taken := map[types.UID][]*node{}, map[types.UID]bool{}
	for _, n := range candidates {
		for _, owner := range n.owners {
			owned[types.UID(owner.uid)] = append(owned[types.UID(owner.uid)], n)
		}
	}
	for _, root := range roots {
		taken[root.UID] = true
	}
	all := slices.Clone(roots)
	for depth, level := 0, roots; depth < maxDepth && len(level) > 0; depth++ {
		known := len(all)
		for _, owner := range level {
			for _, n := range owned[owner.UID] {
				// An owner in another namespace is none, to Kubernetes too.
				if !taken[n.UID] && (owner.Namespace == "" || owner.Namespace == n.Namespace) {
					taken[n.UID], n.Owner, n.confidential = true, owner.UID, n.confidential || owner.confidential
					if n.confidential && n.discreet != "" {
						n.Message = n.discreet
					}
					all = append(all, n)
				}
			}
		}
		level = all[known:]
	}
	return all
}

// withStatus adds what only the hub knows: why an object was not applied, or has drifted.
func withStatus(nodes []*node, reported []v1alpha1.ObjectStatus) []*node {
	for _, status := range reported {
		i := slices.IndexFunc(nodes, func(n *node) bool {
			return n.Owner == "" && n.ObjectReference == status.ObjectReference
		})
		if i < 0 {
			i = len(nodes)
			nodes = append(nodes, &node{
				TreeObject: v1alpha1.TreeObject{ObjectReference: status.ObjectReference, State: v1alpha1.StateUnknown},
			})
		}
		// How an object runs has just been read, which is later than status can be.
		n := nodes[i]
		if n.State == v1alpha1.StateUnknown ||
			status.Reason != v1alpha1.ReasonNotReady && status.Reason != v1alpha1.ReasonUnhealthy {
			n.State = status.State
			n.Message = cmp.Or(status.Message, status.Reason)
		}
	}
	return nodes
}

// severity is lowest for the worst.
func severity(state v1alpha1.ClusterState) int {
	switch state {
	case v1alpha1.StateFailed, v1alpha1.StateConflict:
		return 0
	case v1alpha1.StateUnknown, v1alpha1.StateRemoving:
		return 2
	case v1alpha1.StateReady:
		return 3
	}
	return 1
}

// arrange is given owners before what they own. It returns the worst objects, with their owners, depth first.
func arrange(nodes []*node, limit int) (objects []v1alpha1.TreeObject, omitted int32) {
	// An object counts as badly off as the worst that it owns.
	worst, owned := map[*node]int{}, map[types.UID][]*node{}
	var shown []*node
	for _, n := range slices.Backward(nodes) {
		if n.idle && n.Owner != "" && owned[n.UID] == nil {
			continue
		}
		worst[n] = severity(n.State)
		if n.UID != "" {
			for _, child := range owned[n.UID] {
				worst[n] = min(worst[n], worst[child])
			}
		}
		owned[n.Owner], shown = append(owned[n.Owner], n), append(shown, n)
	}
	// The sort is stable, so an owner is never cut off before what it owns.
	slices.Reverse(shown)
	slices.SortStableFunc(shown, func(a, b *node) int { return cmp.Compare(worst[a], worst[b]) })
	for _, n := range shown[min(limit, len(shown)):] {
		delete(worst, n)
		omitted++
	}
	var walk func(owner types.UID)
	walk = func(owner types.UID) {
		slices.SortFunc(owned[owner], func(a, b *node) int {
			return cmp.Or(cmp.Compare(worst[a], worst[b]), manifest.ID.Compare(a.id(), b.id()))
		})
		for _, n := range owned[owner] {
			if _, kept := worst[n]; kept {
				objects = append(objects, n.TreeObject)
				if n.UID != "" {
					walk(n.UID)
				}
			}
		}
	}
	walk("")
	return objects, omitted
}
