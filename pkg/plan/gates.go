package plan

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/pkg/plan/rollout"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// longestSleep bounds the wait for a window, because a timer does not notice that the clock is set.
const longestSleep = 10 * time.Minute

func sortedHas(names []string, name string) bool { return memberNames(names).Has(name) }

// InEmergency reports whether an emergency has been declared for a revision.
func InEmergency(status *v1alpha1.BundleStatus, revision int64) bool {
	return status.Emergency != nil && status.Emergency.Revision == revision
}

// Approved reports whether a member's owner has approved a revision.
func Approved(status *v1alpha1.BundleStatus, member string, revision int64) bool {
	return slices.ContainsFunc(status.MemberApprovals, func(a v1alpha1.MemberApproval) bool {
		return a.Revision == revision && sortedHas(a.Clusters, member)
	})
}

// setGates tells the rollout why a member's owner keeps out the latest and the last good revision.
func (d *decision) setGates(m *memberPlan, to *rollout.Member) {
	to.Maintenance = d.canDoWithout(m)
	if m.Member.Changes == nil && !m.Member.Maintenance {
		return
	}
	d.plan.Gated = true
	latest, good := d.stored.Revision, d.stored.LastGoodRevision
	to.Gate = d.gateOf(m, latest)
	switch {
	case d.Ungated:
		if to.Gate != nil {
			d.plan.Gates = append(d.plan.Gates, Problem{to.Gate.Reason, m.Member.Name + " " + to.Gate.Message})
		}
		to.Gate = nil
	case good == latest || d.spec.Rollout == nil && !d.standsIn(m, good):
		to.GoodGate = to.Gate
	case good != m.was.ReturnRevision || m.entry.Revision == 0:
		to.GoodGate = d.gateOf(m, good)
	}
}

// gateOf returns why a member may not move to a revision now, or nil.
func (d *decision) gateOf(m *memberPlan, revision int64) *rollout.Gate {
	if revision == 0 || d.sameContent(m.entry.Revision, revision) {
		return nil
	}
	policy, status := m.Member.Changes, v1alpha1.GateStatus{Revision: revision}
	var closed changepolicy.Closure
	switch {
	case m.Member.Maintenance:
		status.Reason = v1alpha1.ReasonMaintenance
	case InEmergency(d.stored, revision) && sortedHas(d.stored.Emergency.Clusters, m.Member.Name):
		return nil
	default:
		if !d.standsIn(m, revision) {
			closed = policy.ClosedAt(d.Now)
		}
		status.Reason = closed.Reason
		if !closed.Until.IsZero() {
			status.Until = &metav1.Time{Time: closed.Until}
		}
		if policy.Approval && !Approved(d.stored, m.Member.Name, revision) {
			status.Reason = v1alpha1.ReasonAwaitingMemberApproval
		}
	}
	switch {
	case status.Reason != "":
		return &rollout.Gate{GateStatus: status, Message: changepolicy.Describe(&status, message.Clean(closed.Detail))}
	case policy.Timed() && !m.Member.Reachable():
		// A move that was stored now would be carried out whenever the member is back, which may be in a freeze.
		return &rollout.Gate{}
	}
	if lack, ok := errors.AsType[*Problem](d.Revisions[revision].Err); ok && policy.Timed() &&
		(lack.Reason == v1alpha1.ReasonHostObjectUnavailable || lack.Reason == v1alpha1.ReasonChartUnavailable) {
		// The same goes for a move that would be carried out whenever a host object or a chart turns up.
		if !slices.Contains(d.plan.Problems, *lack) {
			d.plan.Problems = append(d.plan.Problems, *lack)
		}
		return &rollout.Gate{Message: "gets it once it can be delivered"}
	}
	return nil
}

// standsIn reports whether a member is to take the place of one that has failed over, with a revision that has run.
func (d *decision) standsIn(m *memberPlan, revision int64) bool {
	return d.failingOver && m.entry.Revision == 0 && revision != 0 && revision == d.stored.LastGoodRevision
}

// sameContent reports whether moving from one revision to another would change nothing.
func (d *decision) sameContent(from, to int64) bool {
	if from == to {
		return true
	}
	pair := [2]int64{from, to}
	if same, known := d.compared[pair]; known {
		return same
	}
	a, b := d.Revisions[from], d.Revisions[to]
	if a.Content == nil || b.Content == nil {
		return false
	}
	if d.compared == nil {
		d.compared = map[[2]int64]bool{}
	}
	d.compared[pair] = slices.Equal(a.Artifacts, b.Artifacts) && reflect.DeepEqual(a.Content, b.Content)
	return d.compared[pair]
}

// noteGate gives a member's entry the gate that keeps it from moving, and its way back.
func (d *decision) noteGate(m *memberPlan, closed *rollout.Gate) {
	if good := d.plan.Status.LastGoodRevision; d.spec.Rollout != nil &&
		m.entry.Revision != good && m.entry.Revision != 0 &&
		m.was.Placement != v1alpha1.PlacementWithdrawn && (m.was.Revision == good || m.was.ReturnRevision == good) {
		m.entry.ReturnRevision = good
	}
	if closed == nil || closed.Reason == "" {
		return
	}
	m.entry.Gate = &closed.GateStatus
	m.gateMessage = fmt.Sprintf("revision %d waits, as the member %s", closed.Revision, closed.Message)
	if closed.Until != nil {
		d.recheck(closed.Until.Time)
	}
	if m.Member.Changes.Timed() {
		d.recheck(d.Now.Add(longestSleep))
	}
}

// carryApprovals keeps those of the revisions that a member can still be given.
func (d *decision) carryApprovals() {
	status := &d.plan.Status
	for _, approval := range d.stored.MemberApprovals {
		if approval.Revision == status.Revision || approval.Revision == status.LastGoodRevision {
			status.MemberApprovals = append(status.MemberApprovals, approval)
		}
	}
}
