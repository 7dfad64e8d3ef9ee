package placement

import (
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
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
}

// Moves reports whether a rule, under a placement, moves replicas by itself: back to a member, or away from one.
func Moves(p *v1alpha1.Placement, rule *v1alpha1.ReplicaRule) bool {
	return len(p.Preferences) > 0 || p.FailbackAfter != nil || rule.RescheduleAfter != nil
}

// Remembers reports whether a division starts from the shares that members have. If not, weights alone decide.
func Remembers(p *v1alpha1.Placement, rule *v1alpha1.ReplicaRule) bool {
	return rule.Strategy == v1alpha1.ReplicasCapacity || Moves(p, rule)
}

// Taker is a member that shares a workload.
type Taker struct {
	Member *Member
	// Group is the index of the member's preference.
	Group int
	// Previous is its present share, or nil.
	Previous *v1alpha1.ReplicaShare
	// Returns is true if it had failed over, so that others have its share as well.
	Returns bool
	// Running is true if the Bundle is known to be Ready in the member, and Troubled if it is known not to be.
	Running, Troubled bool
	// GainsOther is true if the same decision gives the member more replicas of another workload.
	GainsOther bool
}

// Need is how much a division depends on an answer.
type Need int

const (
	// Wanted is an answer without which the shares stay as they are.
	Wanted Need = iota
	// Needed is an answer without which there is no division.
	Needed
)

// Survey has members count the pods of one workload. answered is false if the answer is yet to come.
// The count is nil then, and if the member has failed to make it.
type Survey interface {
	// Room counts how many of the pods fit.
	Room(m *Member, need Need) (count *room.Count, answered bool)
	// Pods counts only those that there are, which costs much less. The answer is Wanted.
	Pods(m *Member) (count *room.Count, answered bool)
}

// Evening is whether shares are to be as a first division would make them.
type Evening int

const (
	// Leave moves only what fails back, or cannot be scheduled.
	Leave Evening = iota
	// Even evens the shares out, for an edit or for a rebalance that has been waiting.
	Even
	// Rebalance evens them out for a new request. It also forgets what limits members have shown.
	Rebalance
)

// Sharing is all that Divide knows.
type Sharing struct {
	Owner     manifest.Owner
	Placement *v1alpha1.Placement
	Workload  Workload
	Takers    []Taker
	// Survey is asked only when the answer could change a share.
	Survey  Survey
	Evening Evening
	// Still forbids all moves that the total does not call for.
	Still bool
	Now   time.Time
}

// Division is how a workload is shared.
type Division struct {
	// Shares has an entry for each taker, in their order. Their details have only what this division has found out.
	Shares []v1alpha1.ReplicaShare
	// Unplaced is how many replicas no member can take.
	Unplaced int32
	// Moved are the indexes of the takers whose shares have changed although the total did not call for it.
	Moved []int
	// Deferred is true if the shares were to be evened out, and that has to wait.
	Deferred bool
	// Recheck is when to divide again even if nothing changes. Zero is never.
	Recheck time.Time
}

// Divide shares a workload among members. It changes none of its input.
func Divide(s Sharing) (Division, error) {
	w := s.Workload
	aboveMaximum := w.MaxReplicas != nil && w.Replicas > *w.MaxReplicas
	if w.Replicas < 0 || aboveMaximum {
		return Division{}, fmt.Errorf("%s: the replicas are negative, or more than their maximum", w.ID)
	}
	lottery := newLottery(s.Owner.String() + " " + w.ID.String())
	claims := make([]claim, len(s.Takers))
	for i := range s.Takers {
		claims[i] = claim{weight: 1, most: math.MaxInt32, score: lottery.score(s.Takers[i].Member.Name)}
	}
	if err := weigh(claims, s.Takers, w.Rule.Weights); err != nil {
		return Division{}, fmt.Errorf("%s: %w", w.ID, err)
	}

	division := Division{Shares: make([]v1alpha1.ReplicaShare, len(s.Takers))}
	var shares []int32
	if Remembers(s.Placement, w.Rule) {
		shares = newDivider(&s, claims, &division).divide()
	} else {
		shares = apportion(w.Replicas, claims)
	}
	division.Unplaced = remainder(w.Replicas, shares)
	for i, share := range shares {
		division.Shares[i].ObjectReference = w.ID.Reference()
		division.Shares[i].Replicas = share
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
		if w.Rule.Strategy == v1alpha1.ReplicasCapacity {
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
func weigh(claims []claim, takers []Taker, weights []v1alpha1.ReplicaWeight) error {
	// Going backwards lets the first entry that matches have the last word.
	for n, entry := range slices.Backward(weights) {
		selector, err := NewSelector(entry.MemberSelector)
		if err != nil {
			return fmt.Errorf("weights[%d]: %w", n, err)
		}
		for i := range takers {
			if m := takers[i].Member; selector.Matches(m.Name, m.Labels) {
				c := &claims[i]
				c.weight = max(ptr.Deref(entry.Weight, 1), 0)
				c.most = max(ptr.Deref(entry.Max, math.MaxInt32), 0)
				c.least = min(max(entry.Min, 0), c.most)
			}
		}
	}
	return nil
}

func remainder(total int32, shares []int32) int32 {
	for _, share := range shares {
		total -= share
	}
	return total
}
