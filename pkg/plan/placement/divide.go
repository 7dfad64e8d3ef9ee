package placement

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Workload is an object whose replicas are to be divided.
type Workload struct {
	ID   manifest.ID
	Rule *v1alpha1.ReplicaRule
	// Replicas is the total, or the minimum of the workload's autoscaler.
	Replicas int32
	// MaxReplicas is the maximum of the workload's autoscaler, if it has one.
	MaxReplicas *int32
	// Requests are those of one pod. Only strategy Capacity needs them.
	Requests corev1.ResourceList
	// Selector matches the workload's pods. Only strategy Capacity needs it.
	Selector labels.Selector
}

// Division is how a workload is shared.
type Division struct {
	// Shares has an entry for each member, in their order.
	Shares []v1alpha1.ReplicaShare
	// Unplaced is how many replicas no member can take.
	Unplaced int32
}

// Divide shares a workload among members. previous holds their present shares,
// in the same order, with nil for none. room says how many of the workload's
// pods a member fits in all; it is called only when replicas must be added.
func Divide(
	owner manifest.Owner, w Workload, members []*Member, previous []*v1alpha1.ReplicaShare,
	room func(member string) int32,
) (Division, error) {
	aboveMaximum := w.MaxReplicas != nil && w.Replicas > *w.MaxReplicas
	if w.Replicas < 0 || aboveMaximum {
		return Division{}, fmt.Errorf("%s: the replicas are negative, or more than their maximum", w.ID)
	}
	lottery := newLottery(owner.String() + " " + w.ID.String())
	claims := make([]claim, len(members))
	for i, m := range members {
		claims[i] = claim{weight: 1, most: math.MaxInt32, score: lottery.score(m.Name)}
	}
	var shares []int32
	byCapacity := w.Rule.Strategy == v1alpha1.ReplicasCapacity
	if byCapacity {
		capacityOf := func(i int) int32 { return room(members[i].Name) }
		shares = divideByCapacity(w.Replicas, slices.Clone(claims), previous, capacityOf)
	} else {
		if err := weigh(claims, members, w.Rule.Weights); err != nil {
			return Division{}, fmt.Errorf("%s: %w", w.ID, err)
		}
		shares = apportion(w.Replicas, claims)
	}
	division := Division{Shares: make([]v1alpha1.ReplicaShare, len(members)), Unplaced: remainder(w.Replicas, shares)}
	for i, share := range shares {
		division.Shares[i] = v1alpha1.ReplicaShare{ObjectReference: w.ID.Reference(), Replicas: share}
	}
	if w.MaxReplicas == nil {
		return division, nil
	}

	// An autoscaler cannot start from zero, so headroom is of use only where the minimum put something.
	for i, share := range shares {
		claims[i].least = share
		if share == 0 {
			claims[i].most = 0
		}
		if byCapacity {
			claims[i].weight = share
		}
	}
	maxima := apportion(*w.MaxReplicas, claims)
	for i := range maxima {
		division.Shares[i].MaxReplicas = &maxima[i]
	}
	division.Unplaced = max(division.Unplaced, remainder(*w.MaxReplicas, maxima))
	return division, nil
}

// weigh gives each claim the weight and the bounds of the first entry that matches its member.
func weigh(claims []claim, members []*Member, weights []v1alpha1.ReplicaWeight) error {
	// Going backwards lets the first entry that matches have the last word.
	for n, entry := range slices.Backward(weights) {
		selector, err := NewSelector(entry.MemberSelector)
		if err != nil {
			return fmt.Errorf("weights[%d]: %w", n, err)
		}
		for i, m := range members {
			if selector.Matches(m.Name, m.Labels) {
				c := &claims[i]
				c.weight = max(ptr.Deref(entry.Weight, 1), 0)
				c.most = max(ptr.Deref(entry.Max, math.MaxInt32), 0)
				c.least = min(max(entry.Min, 0), c.most)
			}
		}
	}
	return nil
}

// divideByCapacity adds replicas where members have capacity for them. It moves no replica that has a place,
// so that shares do not follow usage.
func divideByCapacity(total int32, claims []claim, previous []*v1alpha1.ReplicaShare, room func(i int) int32) []int32 {
	for i := range claims {
		claims[i].most = 0
		if i < len(previous) && previous[i] != nil {
			claims[i].most = max(previous[i].Replicas, 0)
		}
	}
	// The weights are equal, so a total that has shrunk is taken off the largest shares.
	shares := apportion(total, claims)
	lacking := remainder(total, shares)
	if lacking == 0 {
		return shares
	}
	for i := range claims {
		free := max(room(i), shares[i]) - shares[i]
		claims[i].weight = free
		claims[i].most = free
	}
	for i, added := range apportion(lacking, claims) {
		shares[i] += added
	}
	return shares
}

func remainder(total int32, shares []int32) int32 {
	for _, share := range shares {
		total -= share
	}
	return total
}
