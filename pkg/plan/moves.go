package plan

import (
	"cmp"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file follows a rebalance, and an edit of the rules, from the request until the gates have let all of it in.

// moves is the part of a decision that concerns work which moves although it does not have to.
type moves struct {
	// rebalancing is true in the decision that answers a request, and stillRebalancing while that one's moves wait.
	rebalancing, stillRebalancing bool
	// rules is the digest for status, and edited is true if the shares have yet to be brought in line with it.
	rules  string
	edited bool
	// scalingWaits is true if the stored status has a share that waits at a gate.
	scalingWaits bool
	// changingHands is true if it has replicas that are on their way from one member to another.
	changingHands bool
	// again is true while the replicas are divided for the second time, among the members that gates leave free.
	again bool
	// deferred is true if a division has had to put off evening out.
	deferred bool

	failbacks []v1alpha1.MemberFailback
	// divided has the workloads whose shares have details, each with the least total that a revision in use gives it.
	divided    []placement.Workload
	agreements map[agreement]bool
	surveys    map[surveyKey]*survey
	unanswered []assignment.Question
	// promised has, by member, what the workloads of a revision that have been divided so far will take.
	promised map[string]room.Promised
}

// RebalanceOf returns the account of the requests to rebalance a Bundle. It is zero if there has been none.
func RebalanceOf(status *v1alpha1.BundleStatus) v1alpha1.RebalanceStatus {
	if status.Placement == nil || status.Placement.Rebalance == nil {
		return v1alpha1.RebalanceStatus{}
	}
	return *status.Placement.Rebalance
}

// RequestRebalance notes in a status that a user asks for a rebalance, and returns the number of the request.
func RequestRebalance(status *v1alpha1.BundleStatus, user string) int64 {
	rebalance := RebalanceOf(status)
	rebalance.Requested++
	if !slices.Contains(rebalance.Users, user) {
		rebalance.Users = append(slices.Clip(rebalance.Users), user)
	}
	updated := *cmp.Or(status.Placement, &v1alpha1.PlacementStatus{})
	updated.Rebalance = &rebalance
	status.Placement = &updated
	return rebalance.Requested
}

// askedForMove reports whether what waits at a member's gate may come from a rebalance that a user has asked for.
func askedForMove(status *v1alpha1.BundleStatus, entry *v1alpha1.ClusterStatus, user string) bool {
	isMove := entry.Revision == 0 || entry.GivesWay || scalingWaits(entry)
	return isMove && slices.Contains(RebalanceOf(status).Users, user)
}

func scalingWaits(entry *v1alpha1.ClusterStatus) bool {
	return entry.Gate != nil && entry.Gate.Changes.Scaling
}

// isOfferedMove reports whether a member's new shares come from a move. Once another member's gate has let in one half
// of a move, the other half looks as if the total called for it.
func (d *decision) isOfferedMove(m *memberPlan) bool {
	return m.moved || d.moves.changingHands && scalingWaits(m.was)
}

// findMoves works out what has been asked for since the last decision.
func (d *decision) findMoves() error {
	rebalance := RebalanceOf(d.stored)
	d.moves.rebalancing = rebalance.Requested > rebalance.Observed
	d.moves.stillRebalancing = rebalance.Waiting
	for i := 0; len(d.stored.Terms) > 0 && i < len(d.stored.Clusters); i++ {
		entry := &d.stored.Clusters[i]
		d.moves.scalingWaits = d.moves.scalingWaits || scalingWaits(entry)
		d.moves.changingHands = d.moves.changingHands || slices.ContainsFunc(entry.Replicas, isChangingHands)
	}
	if len(d.spec.Replicas) > 0 {
		d.moves.agreements = map[agreement]bool{}
	}
	p := &d.spec.Placement
	remembersWeights := func(rule v1alpha1.ReplicaRule) bool {
		return rule.Strategy != v1alpha1.ReplicasCapacity && placement.Moves(p, &rule)
	}
	if slices.ContainsFunc(d.spec.Replicas, remembersWeights) {
		d.moves.rules = digestOf(struct {
			Members     v1alpha1.MemberSelector
			Preferences []v1alpha1.Preference
			Rules       []v1alpha1.ReplicaRule
		}{p.MemberSelector, p.Preferences, d.spec.Replicas})
		d.moves.edited = d.moves.rules != d.storedPlacement().Rules
	}
	return nil
}

func (d *decision) storedPlacement() v1alpha1.PlacementStatus {
	if d.stored.Placement == nil {
		return v1alpha1.PlacementStatus{}
	}
	return *d.stored.Placement
}

// eveningOf says whether the shares of a rule are to be evened out.
func (d *decision) eveningOf(rule *v1alpha1.ReplicaRule) placement.Evening {
	switch {
	case d.moves.rebalancing:
		return placement.Rebalance
	case d.moves.edited && rule.Strategy != v1alpha1.ReplicasCapacity:
		return placement.Even
	case d.moves.stillRebalancing && !d.moves.again:
		// The members that gates leave free have been evened out once, and must not follow their room from then on.
		return placement.Even
	}
	return placement.Leave
}

// storeMoves puts in status what the next decision must know of moves.
func (d *decision) storeMoves() error {
	heldBack := d.moves.deferred
	mayNeedApproval := false
	for _, m := range d.members {
		heldBack = heldBack || m.moved && !assignment.SameShares(m.offered, m.entry.Replicas)
		mayNeedApproval = mayNeedApproval || m.GivesWay || scalingWaits(&m.entry)
	}
	stored := d.storedPlacement()
	status := v1alpha1.PlacementStatus{Rules: d.moves.rules, Failbacks: d.moves.failbacks}
	if d.moves.edited && heldBack {
		status.Rules = stored.Rules
	}
	if stored.Rebalance != nil {
		rebalance := *stored.Rebalance
		rebalance.Observed = rebalance.Requested
		rebalance.Waiting = heldBack && (d.moves.rebalancing || d.moves.stillRebalancing)
		if !rebalance.Waiting && !mayNeedApproval {
			rebalance.Users = nil
		}
		status.Rebalance = &rebalance
	}
	d.plan.DecideAgain = d.plan.DecideAgain || heldBack
	d.plan.Status.Placement = nil
	if status.Rules != "" || len(status.Failbacks) > 0 || status.Rebalance != nil {
		d.plan.Status.Placement = &status
	}
	return nil
}

// forgetMoves takes out of a restored status the requests and the waits that were under way. The members may have
// gone on since, and nobody has watched them meanwhile.
func forgetMoves(status *v1alpha1.BundleStatus) {
	if status.Placement != nil {
		status.Placement.Failbacks = nil
	}
	if status.Placement != nil && status.Placement.Rebalance != nil {
		rebalance := status.Placement.Rebalance
		rebalance.Observed = rebalance.Requested
		rebalance.Waiting = false
	}
	for _, entry := range status.Clusters {
		for _, share := range entry.Replicas {
			if share.Detail != nil {
				share.Detail.Failback = nil
			}
		}
	}
}

// MovesBetween returns, sorted by member, how the places and shares of one status differ from those of an earlier one.
func MovesBetween(before, after *v1alpha1.BundleStatus) (all []v1alpha1.Move) {
	var names []string
	for _, entry := range slices.Concat(before.Clusters, after.Clusters) {
		names = append(names, entry.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		was, is := placedEntry(before, name), placedEntry(after, name)
		move := v1alpha1.Move{Cluster: name, Change: v1alpha1.PlacementKeep, Shares: shareChanges(was, is)}
		switch {
		case was == is:
			continue
		case was == &noEntry:
			move.Change = v1alpha1.PlacementGain
		case is == &noEntry:
			move.Change = v1alpha1.PlacementLose
		case len(move.Shares) == 0:
			continue
		}
		all = append(all, move)
	}
	return all
}

func placedEntry(status *v1alpha1.BundleStatus, member string) *v1alpha1.ClusterStatus {
	entry := Entry(status, member)
	if entry == nil || entry.Placement != v1alpha1.PlacementPlaced {
		return &noEntry
	}
	return entry
}

func shareChanges(was, is *v1alpha1.ClusterStatus) (changes []v1alpha1.ShareChange) {
	for n, share := range is.Replicas {
		from := cmp.Or(shareOf(was.Replicas, share.ObjectReference, n), &noShare).Replicas
		if from != share.Replicas {
			changes = append(changes, v1alpha1.ShareChange{
				ObjectReference: share.ObjectReference, From: from, To: share.Replicas,
			})
		}
	}
	for n, share := range was.Replicas {
		if share.Replicas > 0 && shareOf(is.Replicas, share.ObjectReference, n) == nil {
			changes = append(changes, v1alpha1.ShareChange{
				ObjectReference: share.ObjectReference, From: share.Replicas,
			})
		}
	}
	return changes
}
