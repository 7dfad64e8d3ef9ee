package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file gives shares their details, once the gates have had their say. Divisions and gates know only the shares,
// which sum to the total. That a member keeps the replicas that it has given up until they run elsewhere is added here.

// arrivalRecheck is how soon to look again whether replicas have arrived. After a restart, a report that
// only repeats status leads to no decision.
const arrivalRecheck = 10 * time.Second

var (
	noShare  v1alpha1.ReplicaShare
	noDetail v1alpha1.ShareDetail
)

// shareOf returns the share of a workload, or nil. It is most likely the one with the index n.
func shareOf(shares []v1alpha1.ReplicaShare, workload v1alpha1.ObjectReference, n int) *v1alpha1.ReplicaShare {
	if n < len(shares) && shares[n].ObjectReference == workload {
		return &shares[n]
	}
	for i := range shares {
		if shares[i].ObjectReference == workload {
			return &shares[i]
		}
	}
	return nil
}

func detailOf(share *v1alpha1.ReplicaShare) *v1alpha1.ShareDetail {
	return cmp.Or(share.Detail, &noDetail)
}

func isKept(share v1alpha1.ReplicaShare) bool { return detailOf(&share).Kept != nil }

// keepsReplicas reports whether a member runs more than its shares, until other members run theirs.
func keepsReplicas(entry *v1alpha1.ClusterStatus) bool {
	return slices.ContainsFunc(entry.Replicas, isKept)
}

func isChangingHands(share v1alpha1.ReplicaShare) bool {
	return isKept(share) || detailOf(&share).Arriving
}

// toRun returns what a member is to run of a share.
func toRun(share v1alpha1.ReplicaShare) v1alpha1.ReplicaShare {
	kept := detailOf(&share).Kept
	share.Detail = nil
	if kept == nil {
		return share
	}
	share.Replicas = kept.Replicas
	if share.MaxReplicas != nil {
		share.MaxReplicas = new(max(*share.MaxReplicas, ptr.Deref(kept.MaxReplicas, kept.Replicas)))
	}
	return share
}

// bare returns a share without its detail.
func bare(share v1alpha1.ReplicaShare) v1alpha1.ReplicaShare {
	share.Detail = nil
	return share
}

// mapShares applies toRun or bare to each share. It returns the list itself if no share has a detail.
func mapShares(
	shares []v1alpha1.ReplicaShare, change func(v1alpha1.ReplicaShare) v1alpha1.ReplicaShare,
) []v1alpha1.ReplicaShare {
	if !slices.ContainsFunc(shares, func(share v1alpha1.ReplicaShare) bool { return share.Detail != nil }) {
		return shares
	}
	changed := make([]v1alpha1.ReplicaShare, len(shares))
	for i, share := range shares {
		changed[i] = change(share)
	}
	return changed
}

// sameKept reports whether a member keeps the same replicas in two lists of the same shares.
func sameKept(a, b []v1alpha1.ReplicaShare) bool {
	for i := range a {
		if a[i].Detail != b[i].Detail && toRun(a[i]).Replicas != toRun(b[i]).Replicas {
			return false
		}
	}
	return true
}

// holding is one placed member's share of one workload: as it was, as the first division offered it, and as it is now.
type holding struct {
	member           *memberPlan
	was, offered, is *v1alpha1.ReplicaShare
	detail           v1alpha1.ShareDetail
}

// detailShares works out the details of all shares that have any.
func (d *decision) detailShares() error {
	if len(d.moves.divided) == 0 {
		return nil
	}
	placed := d.placed()
	for _, m := range placed {
		// A member that has not been given new shares has the stored list, which must stay as it is.
		if len(m.entry.Replicas) > 0 && len(m.was.Replicas) > 0 && &m.entry.Replicas[0] == &m.was.Replicas[0] {
			m.entry.Replicas = slices.Clone(m.entry.Replicas)
		}
	}
	holdings := make([]holding, 0, len(placed))
	for n, workload := range d.moves.divided {
		holdings = holdings[:0]
		id := workload.ID.Reference()
		for _, m := range placed {
			h := holding{member: m, is: shareOf(m.entry.Replicas, id, n)}
			if h.is == nil {
				continue
			}
			h.was = &noShare
			if m.was.Placement != v1alpha1.PlacementWithdrawn {
				h.was = cmp.Or(shareOf(m.was.Replicas, id, n), &noShare)
			}
			h.offered = cmp.Or(shareOf(m.offered, id, n), h.was)
			holdings = append(holdings, h)
		}
		d.detailWorkload(workload, holdings)
	}
	return nil
}

func (d *decision) detailWorkload(workload placement.Workload, holdings []holding) {
	changed := slices.ContainsFunc(holdings, func(h holding) bool { return h.is.Replicas != h.was.Replicas })
	for i := range holdings {
		d.noteFindings(&holdings[i], workload.Rule, changed)
	}
	// A preview shows where things end.
	if !d.Ungated {
		d.keepUntilArrival(workload, holdings)
	}
	for i := range holdings {
		h := &holdings[i]
		switch h.detail {
		case noDetail:
			h.is.Detail = nil
		case *detailOf(h.was):
			h.is.Detail = h.was.Detail
		default:
			h.is.Detail = new(h.detail)
		}
	}
}

// noteFindings adds what the division has found out about a member to what was known, as far as it has been acted on.
func (d *decision) noteFindings(h *holding, rule *v1alpha1.ReplicaRule, sharesChanged bool) {
	was, found := detailOf(h.was), detailOf(h.offered)
	h.detail.Unschedulable = found.Unschedulable
	if h.is.Replicas <= h.was.Replicas {
		h.detail.Failback = found.Failback
	}
	// Room changes all the time, and status must rest while the shares do.
	h.detail.Room = was.Room
	if sharesChanged {
		h.detail.Room = found.Room
	}
	if rule.RescheduleAfter == nil {
		return
	}
	h.detail.Rescheduled = was.Rescheduled
	if !d.moves.rebalancing && h.is.Replicas <= max(h.was.Replicas, ptr.Deref(was.Limit, 0)) {
		h.detail.Limit = was.Limit
	}
	if h.losesUnschedulable() {
		h.detail.Rescheduled = true
		h.detail.Limit = found.Limit
		h.detail.Failback = nil
	}
}

// losesUnschedulable reports whether the member has just lost replicas that it could not schedule.
func (h *holding) losesUnschedulable() bool {
	return h.offered.Detail != h.was.Detail && detailOf(h.offered).Rescheduled && h.is.Replicas < h.was.Replicas
}

// keepUntilArrival has members keep the replicas that they give up, until the members that get those are Ready.
func (d *decision) keepUntilArrival(workload placement.Workload, holdings []holding) {
	var sum int64
	someGains, someReturns := false, false
	for i := range holdings {
		h := &holdings[i]
		sum += int64(h.is.Replicas)
		someGains = someGains || h.is.Replicas > h.was.Replicas || detailOf(h.was).Arriving
		someReturns = someReturns || h.member.returns() && h.is.Replicas < h.was.Replicas
	}
	// Gates can let one member's loss in before another's gain, or the gain before the loss.
	awaitsGain, awaitsLoss := sum < int64(workload.Replicas), sum > int64(workload.Replicas)
	mayMove := placement.Moves(&d.spec.Placement, workload.Rule) || d.eveningOf(workload.Rule) != placement.Leave
	isHandOver := mayMove && (someGains || someReturns || awaitsGain)

	othersArrived := !awaitsGain
	for i := range holdings {
		h := &holdings[i]
		was, ran := detailOf(h.was), toRun(*h.was)
		switch {
		case h.is.Replicas >= ran.Replicas:
		case was.Kept != nil:
			h.detail.Kept = was.Kept
		case h.losesUnschedulable() && dropsPendingFirst(workload):
		case isHandOver:
			h.detail.Kept = &v1alpha1.KeptShare{Replicas: ran.Replicas, MaxReplicas: ran.MaxReplicas}
		}
		standsIn := someReturns && !h.member.returns()
		h.detail.Arriving = h.is.Replicas > 0 && (was.Arriving || standsIn || h.is.Replicas > ran.Replicas)
		if h.detail.Arriving && !h.keepsAndIsAwaited() {
			othersArrived = othersArrived && h.hasArrived()
		}
	}
	someKeeps, allArrived := false, true
	for i := range holdings {
		h := &holdings[i]
		if h.keepsAndIsAwaited() && (othersArrived || dropsPendingFirst(workload)) {
			d.keepOnlyScheduled(h, workload)
		}
		someKeeps = someKeeps || h.detail.Kept != nil
		allArrived = allArrived && (!h.detail.Arriving || h.hasArrived())
	}
	if someKeeps && (awaitsGain || !allArrived) {
		d.recheckIn(arrivalRecheck)
		return
	}
	for i := range holdings {
		h := &holdings[i]
		h.detail.Kept = nil
		gainedByMove := h.member.moved || detailOf(h.was).Arriving
		h.detail.Arriving = h.detail.Arriving && awaitsLoss && gainedByMove
	}
}

// dropsPendingFirst reports whether scaling a workload down is known to remove the pods that have no node before
// any other. A StatefulSet removes those with the highest numbers, whether they run or not.
func dropsPendingFirst(workload placement.Workload) bool {
	switch workload.ID.GroupKind().String() {
	case "Deployment.apps", "ReplicaSet.apps", "ReplicationController":
		return true
	}
	return false
}

// keepsAndIsAwaited reports whether others wait for a member to be Ready, which the replicas that it keeps may prevent.
func (h *holding) keepsAndIsAwaited() bool {
	return h.detail.Kept != nil && h.detail.Arriving && h.member.isTroubled()
}

// keepOnlyScheduled is for a member that keeps replicas while others wait for it to be Ready. If some of those
// have no node, it would never be Ready, and so never give them up.
func (d *decision) keepOnlyScheduled(h *holding, workload placement.Workload) {
	m := h.member
	if m.template == nil || !m.Member.Available() {
		return
	}
	count, _ := d.surveyOf(m.template.Shared(), workload.ID).Pods(m.Member)
	switch {
	case count == nil || count.Scheduled == 0 && count.UnschedulableSince.IsZero():
		// No pod at all may also mean that the workload's pods cannot be told from others.
	case count.Scheduled <= h.is.Replicas:
		h.detail.Kept = nil
	case count.Scheduled < h.detail.Kept.Replicas:
		h.detail.Kept = &v1alpha1.KeptShare{Replicas: count.Scheduled, MaxReplicas: h.detail.Kept.MaxReplicas}
	}
}

// hasArrived reports whether the member has reported that it runs at least its share.
func (h *holding) hasArrived() bool {
	m := h.member
	if !m.isRunning() || m.last.Assignment.Revision != m.entry.Revision {
		return false
	}
	running := shareOf(m.last.Assignment.Divided().Shares, h.is.ObjectReference, 0)
	return running != nil && running.Replicas >= h.is.Replicas
}

// returns reports whether a member is back from a failover.
func (m *memberPlan) returns() bool { return m.was.Placement == v1alpha1.PlacementFailedOver }

// isRunning reports whether a member has said that the Bundle is Ready there. Status may be older than a restart.
func (m *memberPlan) isRunning() bool {
	result := m.last.Result
	return m.Member.Ready && result != nil && result.State == v1alpha1.StateReady && m.last.Assignment.Halt == ""
}

// isTroubled reports whether a member has been given the Bundle, and does not run it.
func (m *memberPlan) isTroubled() bool {
	if result := m.last.Result; result != nil {
		return result.State != v1alpha1.StateReady
	}
	return m.was.State != v1alpha1.StateReady && assignment.Applied(m.was.State, m.was.Reason)
}
