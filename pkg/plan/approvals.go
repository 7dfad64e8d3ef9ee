package plan

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Approved reports whether a member's owner has approved a revision alone.
func Approved(status *v1alpha1.BundleStatus, member string, revision int64) bool {
	return slices.ContainsFunc(status.MemberApprovals, func(a v1alpha1.MemberApproval) bool {
		return a.ID == "" && a.Revision == revision && memberNames(a.Clusters).Has(member)
	})
}

// ApprovedID reports whether a member's owner has approved all that the ID of a gate stands for.
func ApprovedID(status *v1alpha1.BundleStatus, member, id string) bool {
	return slices.ContainsFunc(status.MemberApprovals, func(a v1alpha1.MemberApproval) bool {
		return a.ID == id && memberNames(a.Clusters).Has(member)
	})
}

// approvable is all that one approval lets in. The ID of a gate is its digest. It names no member, so members that
// wait for the same have the same ID.
type approvable struct {
	Bundle types.UID
	// Change is what the ID is for.
	Change         string
	Revision       int64                   `json:",omitempty"`
	Settings       *v1alpha1.Settings      `json:",omitempty"`
	ServiceAccount string                  `json:",omitempty"`
	HostValues     []v1alpha1.HostDigests  `json:",omitempty"`
	Rules          string                  `json:",omitempty"`
	Shares         []v1alpha1.ReplicaShare `json:",omitempty"`
}

// termsOnOffer returns what a member is offered together with a revision.
func (d *decision) termsOnOffer(m *memberPlan, change string, revision int64) approvable {
	a := approvable{
		Bundle: d.Bundle.UID, Change: change, Revision: revision,
		Settings: d.settings(), ServiceAccount: m.ServiceAccountName,
	}
	if !m.gate.policy.Allows(v1alpha1.AllowHostValues) {
		a.HostValues = digestsOf(d.revisionIn(m, revision).Host)
	}
	return a
}

// idOfMove stands for a move to a revision, with all that comes with it. The shares follow from the rules.
func (d *decision) idOfMove(m *memberPlan, revision int64) string {
	change := "Revision"
	if d.rollback == revision {
		// Charts run other hooks then.
		change = "Rollback"
	}
	a := d.termsOnOffer(m, change, revision)
	if !m.gate.policy.Allows(v1alpha1.AllowScaling) {
		a.Rules = d.replicasDigest()
	}
	return digestOf(a)
}

// idOfOffer stands for all that a member is offered, once its revision and shares have been worked out.
func (d *decision) idOfOffer(m *memberPlan) string {
	waiting := m.entry.Gate
	if waiting != nil && waiting.Changes.Revision && waiting.Reason != v1alpha1.ReasonMaintenance {
		return d.idOfMove(m, waiting.Revision)
	}
	if m.entry.Revision != m.gate.revision {
		return d.idOfMove(m, m.entry.Revision)
	}
	a := d.termsOnOffer(m, "Terms", m.entry.Revision)
	scales := !assignment.SameShares(m.entry.Replicas, m.was.Replicas)
	if scales && !m.gate.policy.Allows(v1alpha1.AllowScaling) {
		a.Change = "Scaling"
		a.Shares = mapShares(m.entry.Replicas, bare)
	}
	return digestOf(a)
}

// idOfRemoval tells a deletion from a withdrawal, because only a deletion runs delete hooks.
func (d *decision) idOfRemoval() string {
	if !d.deleting() {
		return d.idOfWithdrawal()
	}
	hooks := &v1alpha1.Settings{SkipDeleteHooks: d.settings().SkipDeleteHooks}
	return digestOf(approvable{Bundle: d.Bundle.UID, Change: "Deletion", Settings: hooks})
}

func (d *decision) idOfWithdrawal() string {
	return digestOf(approvable{Bundle: d.Bundle.UID, Change: "Withdrawal"})
}

// carryApprovals keeps those that can still be used, and those with an ID for as long as one of their members is there.
func (d *decision) carryApprovals() {
	status := &d.plan.Status
	isThere := func(member string) bool { return Entry(d.stored, member) != nil }
	for _, approval := range d.stored.MemberApprovals {
		keep := approval.Revision == status.Revision || approval.Revision == status.LastGoodRevision
		if approval.ID != "" && approval.ID == d.idOfWithdrawal() {
			// All withdrawals have the same ID, so an approval that outlasted its own would cover the next.
			approval.Clusters = d.stillLeaving(approval.Clusters)
		}
		if approval.ID != "" {
			keep = slices.ContainsFunc(approval.Clusters, isThere)
		}
		if keep {
			status.MemberApprovals = append(status.MemberApprovals, approval)
		}
	}
}

// stillLeaving returns those of some members, which are sorted, that the Bundle is on its way out of.
func (d *decision) stillLeaving(members memberNames) (leaving []string) {
	for _, m := range d.members {
		if m.Placement != v1alpha1.PlacementPlaced && members.Has(m.Member.Name) {
			leaving = append(leaving, m.Member.Name)
		}
	}
	return leaving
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
