package plan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// orphanGrace is how long a deleted Bundle keeps trying to release its objects.
// Orphan is the way out of every blocked deletion, so it must not block itself.
const orphanGrace = 10 * time.Second

// buildAssignments gives each member its assignment, and works out the inventory that covers them.
func (d *decision) buildAssignments() {
	inventory := &d.plan.Status.Inventory
	templates := d.templates()
	generates := template.Generates(&d.spec.Content)
	inventory.Kinds = d.addGeneratedKinds(mergeKinds(d.stored.Inventory.Kinds, templates...))
	needsRecord := generates || slices.ContainsFunc(templates, (*template.Template).NeedsRecord)
	inventory.Record = d.stored.Inventory.Record || needsRecord
	kinds := make([]schema.GroupKind, len(inventory.Kinds))
	for i, kind := range inventory.Kinds {
		kinds[i] = schema.GroupKind(kind)
	}
	grows := len(inventory.Kinds) > len(d.stored.Inventory.Kinds) || inventory.Record != d.stored.Inventory.Record
	d.plan.StoreFirst = d.plan.StoreFirst || grows
	common := &assignment.Bundle{
		Owner: d.owner, Wanted: d.Wanted, WantedAt: d.Tick,
		Kinds: kinds, Recorded: inventory.Record, Deleting: d.deleting(),
	}
	common.SetSettings(d.settings())
	d.plan.Templates = templates
	if latest := d.Revisions[d.stored.Revision].Template; generates && latest != nil && !d.deleting() {
		common.LatestDigest = latest.Digest()
		d.plan.Templates = append(d.plan.Templates, latest)
	}
	d.plan.Assignments = make([]*assignment.Assignment, 0, len(d.members))
	inventory.Clusters = slices.Grow(inventory.Clusters, len(d.members))

	d.plan.Status.RestoredRevision = d.stored.RestoredRevision
	d.carryPruneApproval()
	exact := true
	d.members = slices.DeleteFunc(d.members, func(m *memberPlan) bool {
		d.assignMember(m, common)
		d.clearIfCaughtUp(m)
		d.plan.Assignments = append(d.plan.Assignments, m.assignment)
		if d.finished(m) {
			// The member leaves status now, but keeps its assignment until that status is stored.
			// A decision in between would otherwise find no result, and start the removal again.
			d.plan.DecideAgain = true
			return true
		}
		if m.inInventory {
			inventory.Clusters = append(inventory.Clusters, m.Member.Name)
			exact = exact && m.result != nil && m.result.Exact
			known := memberNames(d.stored.Inventory.Clusters).hasAt(m.Member.Name, len(inventory.Clusters)-1)
			d.plan.StoreFirst = d.plan.StoreFirst || !known
		}
		d.plan.StoreFirst = d.plan.StoreFirst || !d.deleting() && !sameDecision(m.was, &m.entry)
		d.plan.DecideAgain = d.plan.DecideAgain || m.Placement == v1alpha1.PlacementDraining
		return false
	})
	d.dropUsedPruneApproval()
	d.carryDrawsApproval()
	d.carryLostRecordApproval()
	if exact {
		inventory.Kinds = d.addGeneratedKinds(mergeKinds(nil, templates...))
	}
}

// addGeneratedKinds adds the kinds that members have found their generators to yield.
// A member that has too many is blocked.
func (d *decision) addGeneratedKinds(kinds []metav1.GroupKind) []metav1.GroupKind {
	for _, m := range d.members {
		last := m.last.Result
		if last == nil || m.template == nil || m.last.Assignment.TemplateDigest != m.template.Digest() {
			continue
		}
		isNew := func(kind schema.GroupKind) bool { return !slices.Contains(kinds, metav1.GroupKind(kind)) }
		if !slices.ContainsFunc(last.Kinds, isNew) {
			continue
		}
		if more := withKinds(kinds, last.Kinds); len(more) <= maxKinds {
			kinds = more
		} else {
			// It keeps its assignment, under which nothing is written, so that its result stands.
			m.blocked = errTooManyKinds
		}
	}
	return kinds
}

func (d *decision) assignMember(m *memberPlan, common *assignment.Bundle) {
	common = d.withVariant(common, m)
	// A member enters the inventory only once it answers, so one that never did cannot block a deletion.
	m.inInventory = m.inInventory || m.template != nil && m.Member.Ready
	m.routine = d.storedIsDecided && sameDecision(m.was, &m.entry) && reported(m.was) && !m.letsInMore()
	if m.gate != nil && m.Placement != v1alpha1.PlacementWithdrawn {
		common = d.withTerms(common, m.gate)
	}
	if m.last.Result != nil {
		m.entry.Jobs = m.last.Result.Jobs
		m.entry.PruneHold = m.last.Result.PruneHold
	}
	m.entry.Record = cmp.Or(m.reportedRecord(), m.entry.Record)
	m.entry.MayBeAhead = d.mayBeAhead(m.Member.Name)
	draws := d.drawsApproved(m)
	a := assignment.Assignment{
		Bundle: common, Member: &m.Member.Profile, DecidedAt: d.Tick,
		ServiceAccount: m.ServiceAccountName,
		Placed:         m.Placement == v1alpha1.PlacementPlaced, Remove: m.Placement == v1alpha1.PlacementWithdrawn,
		Routine: m.routine, PruneHold: m.entry.PruneHold,
		PrunesApproved: d.prunesApproved(m), MayBeAhead: m.entry.MayBeAhead,
		KeepDraws: draws == v1alpha1.DrawsKeep, NewDraws: draws == v1alpha1.DrawsNew,
		LostRecordApproved: d.lostRecordApproved(m), PruneAdopted: d.prunesAdopted(m),
	}
	if len(m.entry.Jobs) > 0 || m.entry.Record != nil {
		a.Past = &assignment.Past{Jobs: m.entry.Jobs, Record: m.entry.Record}
	}
	if a.MayBeAhead {
		a.Search = d.Searches[m.Member.Name]
	}
	switch {
	case a.Remove:
		a.Orphan = d.orphans(m)
	case m.inInventory:
		a.TemplateDigest = m.template.Digest()
		if len(m.entry.Replicas)+len(m.scale) > 0 {
			a.Division = &assignment.Division{Shares: mapShares(m.entry.Replicas, toRun), Scale: m.scale}
		}
		a.Revision = m.entry.Revision
		a.Reached = m.routine && assignment.Applied(m.was.State, m.was.Reason)
		a.Rollback = d.rollback != 0 && d.rollback == a.Revision
		a.Outdated = a.Revision < d.stored.Revision || a.Revision <= d.stored.RestoredRevision
		a.AwaitsLatest = a.Placed && a.Revision < d.stored.Revision && !rolledBack(&d.plan.Status)
		a.WasRunning = m.routine && m.was.State == v1alpha1.StateReady
	}
	switch {
	case d.spec.Suspend && !a.Orphan:
		a.Halt = v1alpha1.ReasonSuspended
	case !m.Admitted && !a.Remove:
		a.Halt = v1alpha1.ReasonTenantNotAdmitted
	case m.gate != nil && m.gate.terms.Settings == nil && !a.Remove:
		a.Halt = v1alpha1.ReasonGateClosed
	case a.Remove && !a.Orphan:
		m.waitingFor = d.awaitDependents(m)
		if m.waitingFor != "" {
			a.Halt = v1alpha1.ReasonWaitingForDependents
		}
	}

	if last, result := m.last.Assignment, m.last.Result; last != nil {
		// A label or a host object changes what a revision renders to, and status speaks of what it rendered to before.
		wasApplied := last.Reached || result != nil && assignment.Applied(result.State, result.Reason)
		a.Reached = a.Reached && wasApplied && last.RendersLike(&a)
	}

	if last := m.last.Assignment; last != nil && last.Covers(&a) {
		a.DecidedAt = last.DecidedAt
		if m.Member.Ready {
			m.result = m.last.Result
		}
		if sameDetails(last, &a) {
			m.assignment = last
			return
		}
	}
	m.assignment = new(a)
}

// reportedRecord returns the mark that the member's worker has last reported, or nil.
// That of a removal which has been called off does not count, because the record may be gone by now.
func (m *memberPlan) reportedRecord() *v1alpha1.RecordMark {
	if m.last.Result == nil || m.last.Assignment.Remove && m.Placement != v1alpha1.PlacementWithdrawn {
		return nil
	}
	return m.last.Result.Record
}

// prunesAdopted returns pruneAdopted as it holds in a member. A removal loads no revision, and so goes by the spec,
// unless the member has a gate that has not let that in.
func (d *decision) prunesAdopted(m *memberPlan) bool {
	if m.Placement == v1alpha1.PlacementWithdrawn {
		hasGate := m.Member.Changes.For(d.owner.Namespace, d.owner.Name) != nil
		letIn := !hasGate || m.entry.Revision == d.stored.Revision
		return d.spec.PruneAdopted && letIn
	}
	content := d.Revisions[m.entry.Revision].Content
	return content != nil && content.PruneAdopted
}

// letsInMore reports whether a member's gate has just let in other terms than those that status speaks of.
func (m *memberPlan) letsInMore() bool { return m.newTerms && m.was.Gate != nil }

// sameDetails compares what an assignment tells its worker, but asks for no new work by.
func sameDetails(a, b *assignment.Assignment) bool {
	sameMember := a.Member == b.Member && a.Placed == b.Placed && a.AwaitsLatest == b.AwaitsLatest
	sameWishes := a.Wanted == b.Wanted && a.LatestDigest == b.LatestDigest && len(a.Kinds) == len(b.Kinds)
	sameFindings := a.PruneHold == b.PruneHold && slices.Equal(a.Had().Jobs, b.Had().Jobs)
	return sameMember && sameWishes && sameFindings
}

// orphans reports whether a withdrawal leaves the objects. Where the policies of
// the Bundle and of the member disagree, it does.
func (d *decision) orphans(m *memberPlan) bool {
	bundleOrphans := d.spec.DeletionPolicy == v1alpha1.DeletionOrphan
	if m.Member.Leaving {
		return bundleOrphans || d.spec.Suspend || m.Member.DeletionPolicy != v1alpha1.DeletionDelete
	}
	return d.deleting() && bundleOrphans
}

// finished reports whether a withdrawal is over.
func (d *decision) finished(m *memberPlan) bool {
	a := m.assignment
	switch {
	case !a.Remove:
		return false
	case m.result != nil && m.result.Exact:
		return true
	case !a.Orphan || !d.deleting():
		return false
	case !m.Member.Reachable():
		return true
	}
	deadline := d.Bundle.DeletionTimestamp.Add(orphanGrace)
	if d.Now.Before(deadline) {
		d.recheck(deadline)
		return false
	}
	return m.result != nil
}

// sameDecision compares what was decided for a member, as opposed to observed in it.
func sameDecision(a, b *v1alpha1.ClusterStatus) bool {
	return a.Placement == b.Placement && a.Revision == b.Revision && a.ServiceAccountName == b.ServiceAccountName &&
		assignment.SameShares(a.Replicas, b.Replicas) && sameKept(a.Replicas, b.Replicas)
}

// mergeKinds returns the sorted union of kinds and those of the templates.
func mergeKinds(kinds []metav1.GroupKind, templates ...*template.Template) []metav1.GroupKind {
	var more []schema.GroupKind
	for _, template := range templates {
		more = append(more, template.Kinds()...)
	}
	return withKinds(kinds, more)
}

func withKinds(kinds []metav1.GroupKind, more []schema.GroupKind) []metav1.GroupKind {
	kinds = slices.Clone(kinds)
	for _, kind := range more {
		kinds = append(kinds, metav1.GroupKind(kind))
	}
	slices.SortFunc(kinds, func(a, b metav1.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	})
	return slices.Compact(kinds)
}
