package plan

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/pkg/plan/rollout"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file decides what passes a member's gate. An assignment is built only from the member's entry and its terms,
// so whatever is not let into those here does not reach the member.

// longestSleep bounds the wait for a window, because a timer does not notice that the clock is set.
const longestSleep = 10 * time.Minute

// gate is the part of a decision that concerns the gate of one member.
type gate struct {
	policy *changepolicy.Policy
	// revision is the one that the member had before this decision.
	revision int64
	// terms are what the member has been let have. They begin as the stored ones.
	terms v1alpha1.Terms
	// held is what the member must not be given of its revision, or nil.
	held *assignment.Held
}

// findGates gives each member whose gate applies to the Bundle the terms that it has.
func (d *decision) findGates() error {
	for _, m := range d.members {
		policy := m.Member.Changes.For(d.owner.Namespace, d.owner.Name)
		if policy == nil {
			continue
		}
		d.plan.Gated = true
		m.gate = &gate{policy: policy, revision: m.entry.Revision, terms: d.termsHad(m)}
	}
	d.followEmergency()
	return nil
}

// closure returns why a member's gate is closed to a change, or nil. One with no reason is not worth reporting.
// approved says whether the change has the owner's approval, and anyTime whether it may pass windows and freezes.
func (d *decision) closure(m *memberPlan, approved, anyTime bool) *rollout.Gate {
	policy := m.gate.policy
	var closed changepolicy.Closure
	if !anyTime {
		closed = policy.ClosedAt(d.Now)
	}
	status := v1alpha1.GateStatus{Reason: closed.Reason}
	if !closed.Until.IsZero() {
		status.Until = &metav1.Time{Time: closed.Until}
	}
	if policy.Approval && !approved {
		status.Reason = v1alpha1.ReasonAwaitingMemberApproval
	}
	switch {
	case status.Reason != "":
		return &rollout.Gate{GateStatus: status, Message: changepolicy.Describe(&status, message.Clean(closed.Detail))}
	case policy.Timed() && !m.Member.Reachable():
		// A change that was stored now would be carried out whenever the member is back, which may be in a freeze.
		return &rollout.Gate{}
	}
	return nil
}

// closureOfOffer returns why a member's gate is closed to all that an ID stands for, or nil.
func (d *decision) closureOfOffer(m *memberPlan, id string, anyTime bool) *rollout.Gate {
	if d.emergencyCoversAll(m) {
		return nil
	}
	return d.closure(m, ApprovedID(d.stored, m.Member.Name, id), anyTime)
}

// gateRemovals keeps the Bundle in each member whose gate does not let it go.
func (d *decision) gateRemovals() error {
	for _, m := range d.members {
		leaves := m.Placement == v1alpha1.PlacementWithdrawn || m.Placement == v1alpha1.PlacementGated
		if m.gate == nil || !leaves {
			continue
		}
		if m.Placement == v1alpha1.PlacementWithdrawn && d.orphans(m) {
			// The member keeps its terms, so that it is asked if Orphan is changed to Delete halfway.
			continue
		}
		closed, id := d.closureOfRemoval(m), d.idOfRemoval()
		if closed != nil {
			closed.Changes.Removal = true
			closed.ID = id
		}
		if closed != nil && d.Ungated {
			d.warnOfGate(m, closed)
			closed = nil
		}
		if closed == nil && m.Placement == v1alpha1.PlacementWithdrawn {
			// A removal that has begun finishes. With no terms, the member is not asked again.
			d.plan.StoreFirst = d.plan.StoreFirst || m.was.Terms != 0
			m.gate = nil
			continue
		}
		m.Placement = v1alpha1.PlacementGated
		m.entry.Placement = v1alpha1.PlacementGated
		if m.was.Placement == v1alpha1.PlacementWithdrawn {
			// Some of its objects have been released, so the member is left as it is.
			m.entry.Revision = 0
		}
		d.report(m, closed)
	}
	return nil
}

// closureOfRemoval returns why the Bundle may not be taken out of a member now, or nil.
func (d *decision) closureOfRemoval(m *memberPlan) *rollout.Gate {
	hasBegun := m.was.Placement == v1alpha1.PlacementWithdrawn && m.was.Terms == 0
	if d.deleting() && !d.storedIsDecided {
		// What has begun may be a withdrawal, which runs no delete hooks.
		hasBegun = false
	}
	// Then the cause lies in the fleet: in a label, a taint, a tenant, maintenance or a failover.
	// A failback is not among those, because an author can bring one about with preferences that were let in idle.
	samePlacement := !d.deleting() && !m.GivesWay && m.gate.terms.Placement == d.placementDigest()
	switch {
	case !m.inInventory, hasBegun, m.Member.Leaving, samePlacement, m.gate.policy.Allows(v1alpha1.AllowRemoval):
		return nil
	case d.spec.Suspend:
		// A removal that passed now would be carried out whenever the Bundle is resumed.
		return &rollout.Gate{}
	}
	return d.closureOfOffer(m, d.idOfRemoval(), false)
}

// awaitsWindow reports whether a change that was held within a member, and has been released, must wait for its window.
// Its owner's approval is not needed again, because the change belongs to a revision that has had it.
func (d *decision) awaitsWindow(m *memberPlan) bool {
	if m.gate == nil || d.Ungated || d.emergencyCovers(m, m.entry.Revision) {
		return false
	}
	closed := d.closure(m, true, false)
	if closed != nil {
		d.recheck(d.Now.Add(longestSleep))
	}
	if closed != nil && closed.Until != nil {
		d.recheck(closed.Until.Time)
	}
	return closed != nil
}

// gateRevisions tells the rollout why a member's owner keeps out the latest and the last good revision.
func (d *decision) gateRevisions(m *memberPlan, to *rollout.Member) {
	to.Maintenance = d.canDoWithout(m)
	if m.gate == nil && !m.Member.Maintenance {
		return
	}
	d.plan.Gated = true
	latest, good := d.stored.Revision, d.stored.LastGoodRevision
	to.Gate = d.closureOfRevision(m, latest)
	switch {
	case d.Ungated:
		d.warnOfGate(m, to.Gate)
		to.Gate = nil
	case good == latest || d.spec.Rollout == nil && !d.standsIn(m, good):
		to.GoodGate = to.Gate
	case good != m.was.ReturnRevision || m.entry.Revision == 0:
		to.GoodGate = d.closureOfRevision(m, good)
	}
}

// closureOfRevision returns why a member may not move to a revision now, or nil.
func (d *decision) closureOfRevision(m *memberPlan, revision int64) *rollout.Gate {
	if revision == 0 || d.sameContent(m.entry.Revision, revision) {
		return nil
	}
	var closed *rollout.Gate
	switch {
	case m.Member.Maintenance:
		status := v1alpha1.GateStatus{Reason: v1alpha1.ReasonMaintenance}
		closed = &rollout.Gate{GateStatus: status, Message: changepolicy.Describe(&status, "")}
	case d.emergencyCovers(m, revision):
		return nil
	default:
		name := m.Member.Name
		approved := Approved(d.stored, name, revision) || ApprovedID(d.stored, name, d.idOfMove(m, revision))
		closed = d.closure(m, approved, d.standsIn(m, revision))
	}
	if closed == nil {
		return d.closureForLack(m, revision)
	}
	closed.Revision = revision
	closed.Changes.Revision = true
	return closed
}

// closureForLack keeps out a revision that would be delivered whenever a host object or a chart turns up,
// which may be in a freeze.
func (d *decision) closureForLack(m *memberPlan, revision int64) *rollout.Gate {
	lack, isProblem := errors.AsType[*Problem](d.revisionIn(m, revision).Err)
	if !isProblem || !m.gate.policy.Timed() {
		return nil
	}
	if lack.Reason != v1alpha1.ReasonHostObjectUnavailable && lack.Reason != v1alpha1.ReasonChartUnavailable {
		return nil
	}
	d.reportLack(m, revision, lack)
	return &rollout.Gate{Message: "gets it once it can be delivered"}
}

// standsIn reports whether a member is to take the place of one that has failed over, with a revision that has run.
func (d *decision) standsIn(m *memberPlan, revision int64) bool {
	isNew := m.entry.Revision == 0 || m.gate != nil && m.gate.revision == 0
	return d.failingOver && isNew && revision != 0 && revision == d.stored.LastGoodRevision
}

// gateTerms decides on all that is neither a revision nor a removal. It expects each entry to have the shares that
// the member would get if no gate were closed.
func (d *decision) gateTerms() error {
	divideAgain := false
	for _, m := range d.members {
		if m.gate == nil || m.Placement == v1alpha1.PlacementWithdrawn {
			continue
		}
		offered := m.entry.Replicas
		d.gateTermsOf(m)
		divideAgain = divideAgain || !assignment.SameShares(m.entry.Replicas, offered)
	}
	d.endEmergency()
	if !divideAgain {
		return nil
	}
	d.moves.again = true
	return d.divide()
}

func (d *decision) gateTermsOf(m *memberPlan) {
	g := m.gate
	id := d.idOfOffer(m)
	moved := m.entry.Revision != g.revision
	closed := d.closureOfOffer(m, id, moved && d.standsIn(m, m.entry.Revision))
	// What waits comes with the revision that waits, or goes with the removal.
	waitsAlready := m.entry.Gate != nil && m.entry.Gate.Reason != v1alpha1.ReasonMaintenance
	mayChange := !d.spec.Suspend && m.Placement != v1alpha1.PlacementGated && m.entry.Revision != 0
	isOpen := closed == nil && mayChange
	if d.Ungated && closed != nil && !moved && d.differences(m, m.entry.Revision) != (v1alpha1.GateChanges{}) {
		d.warnOfGate(m, closed)
	}
	if isOpen || d.Ungated {
		d.letAllIn(m)
		return
	}

	waiting := d.letSomeIn(m, mayChange)
	switch {
	case m.Placement == v1alpha1.PlacementGated || d.spec.Suspend:
	case waitsAlready:
		d.addToRevisionThatWaits(m, id, closed, waiting)
	case waiting == v1alpha1.GateChanges{}:
		if m.entry.Gate == nil && m.Placement == v1alpha1.PlacementPlaced && g.terms.Settings != nil {
			g.terms.Generation = d.Bundle.Generation
		}
	case closed == nil || d.comesWithApprovedRevision(m):
	default:
		closed.Changes = waiting
		closed.ID = id
		d.report(m, closed)
	}
}

// addToRevisionThatWaits completes the gate that the rollout has reported with all else that waits there.
// keptOut is what letSomeIn has returned.
func (d *decision) addToRevisionThatWaits(m *memberPlan, id string, closed *rollout.Gate, keptOut v1alpha1.GateChanges) {
	status := *m.entry.Gate
	status.ID = id
	status.Changes = d.differences(m, status.Revision)
	// The member has its earlier shares and account back by now, so those no longer show as differences.
	status.Changes.Scaling = keptOut.Scaling
	status.Changes.Settings = status.Changes.Settings || keptOut.Settings
	onlyRevision := status.Changes == v1alpha1.GateChanges{}
	status.Changes.Revision = true
	if onlyRevision || closed == nil || closed.Reason == "" {
		m.entry.Gate = &status
		return
	}
	// The revision may have an approval that the rest lacks.
	status.Reason = closed.Reason
	d.report(m, &rollout.Gate{GateStatus: status, Message: closed.Message})
}

// comesWithApprovedRevision reports whether all that waits is approved with a revision whose turn has not come.
func (d *decision) comesWithApprovedRevision(m *memberPlan) bool {
	latest := d.stored.Revision
	onItsWay := m.entry.Revision != latest && TargetRevision(&d.plan.Status) == latest
	return onItsWay && ApprovedID(d.stored, m.Member.Name, d.idOfMove(m, latest))
}

// letAllIn gives a member all that the Bundle has for it.
func (d *decision) letAllIn(m *memberPlan) {
	terms := &m.gate.terms
	terms.Settings = d.settings()
	terms.HostValues = d.hostDigests(m)
	terms.Replicas = d.replicasDigest()
	if m.Placement == v1alpha1.PlacementPlaced {
		terms.Placement = d.placementDigest()
		terms.Generation = d.Bundle.Generation
	}
	// An approver has seen these very shares, so the member does not take what other members leave.
	takesRest := !m.gate.policy.Approval || m.gate.policy.Allows(v1alpha1.AllowScaling)
	m.fixedShares = !takesRest
}

// letSomeIn gives a member with a closed gate what passes that, and returns what does not.
func (d *decision) letSomeIn(m *memberPlan, mayChange bool) v1alpha1.GateChanges {
	g := m.gate
	waiting := d.differences(m, m.entry.Revision)
	if d.changesAccount(m) {
		m.ServiceAccountName = m.was.ServiceAccountName
		m.entry.ServiceAccountName = m.was.ServiceAccountName
	} else if m.Placement == v1alpha1.PlacementPlaced && !d.spec.Suspend {
		g.terms.Placement = d.placementDigest()
	}

	isKnown := g.terms.Settings != nil
	if isKnown && g.policy.Allows(v1alpha1.AllowHostValues) {
		g.terms.HostValues = d.hostDigests(m)
	}
	g.held = heldOf(d.revisionIn(m, m.entry.Revision).Host, g.terms.HostValues)

	m.fixedShares = !isKnown || !g.policy.Allows(v1alpha1.AllowScaling)
	if waiting.Scaling || !isKnown {
		m.entry.Replicas = slices.Clone(m.was.Replicas)
	} else if mayChange {
		g.terms.Replicas = d.replicasDigest()
	}
	return waiting
}

// differences returns the kinds of change that do not pass a closed gate, between what a member has and what
// the Bundle has for it with some revision.
func (d *decision) differences(m *memberPlan, revision int64) (changes v1alpha1.GateChanges) {
	g := m.gate
	switch {
	case revision == 0:
		return changes
	case g.terms.Settings == nil && !d.wasExamined(m):
		// Until the member has been examined, nobody is asked to approve what it may well have already.
		return changes
	case g.terms.Settings == nil:
		return v1alpha1.GateChanges{Restore: m.was.MayBeAhead, Settings: !m.was.MayBeAhead}
	}
	changes.Settings = !sameSettings(g.terms.Settings, d.settings()) || d.changesAccount(m)
	if !g.policy.Allows(v1alpha1.AllowHostValues) {
		changes.HostValues = heldOf(d.revisionIn(m, revision).Host, g.terms.HostValues) != nil
	}
	changes.Scaling = !assignment.SameShares(m.entry.Replicas, m.was.Replicas) && !d.scalingPasses(m)
	return changes
}

// changesAccount reports whether other labels on its namespace would have the Bundle written by another account.
func (d *decision) changesAccount(m *memberPlan) bool {
	differs := m.gate.revision != 0 && m.ServiceAccountName != m.was.ServiceAccountName
	return differs && m.gate.terms.Placement != d.placementDigest()
}

// scalingPasses reports whether a member's new shares pass its closed gate.
func (d *decision) scalingPasses(m *memberPlan) bool {
	g := m.gate
	if g.revision == 0 || g.policy.Allows(v1alpha1.AllowScaling) {
		return true
	}
	if g.terms.Replicas != d.replicasDigest() || d.isOfferedMove(m) {
		return false
	}
	// The rules are those that were let in, so what is left to tell is whether the cause is one that passes.
	last := m.last.Assignment
	relabelled := last != nil && !assignment.LookAlike(last.Member, &m.Member.Profile)
	hasOtherContent := !d.sameContent(g.revision, m.entry.Revision)
	return hasOtherContent || relabelled || d.standingIn()
}

// report puts a closed gate, which may be nil, in a member's entry.
func (d *decision) report(m *memberPlan, closed *rollout.Gate) {
	if closed == nil || closed.Reason == "" {
		return
	}
	status := closed.GateStatus
	if status.Revision == 0 {
		status.Revision = m.entry.Revision
	}
	if status.Revision == 0 {
		status.Revision = d.stored.Revision
	}
	m.entry.Gate = &status
	m.whyClosed = closed.Message
	if closed.Until != nil {
		d.recheck(closed.Until.Time)
	}
	if m.gate != nil && m.gate.policy.Timed() {
		d.recheck(d.Now.Add(longestSleep))
	}
}

// warnOfGate notes a closed gate, which may be nil, that a preview passes.
func (d *decision) warnOfGate(m *memberPlan, closed *rollout.Gate) {
	if closed != nil && closed.Reason != "" {
		d.plan.Gates = append(d.plan.Gates, Problem{closed.Reason, m.Member.Name + " " + closed.Message})
	}
}

// gateMessage explains the gate in a member's entry.
func (m *memberPlan) gateMessage() string {
	return changepolicy.Waiting(m.entry.Gate) + ", as the member " + m.whyClosed
}
