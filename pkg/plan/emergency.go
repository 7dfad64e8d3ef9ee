package plan

import (
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// An emergency holds for its revision for as long as that is the latest. All else passes with it only while it is
// as it was when the emergency was declared. Otherwise one emergency would open the gates to every later change.

// InEmergency reports whether an emergency has been declared for a revision.
func InEmergency(status *v1alpha1.BundleStatus, revision int64) bool {
	return status.Emergency != nil && status.Emergency.Revision == revision
}

// emergencyCovers reports whether an emergency lets a revision into a member.
func (d *decision) emergencyCovers(m *memberPlan, revision int64) bool {
	return InEmergency(d.stored, revision) && memberNames(d.stored.Emergency.Clusters).Has(m.Member.Name)
}

// emergencyCoversAll reports whether an emergency lets all that waits into a member.
func (d *decision) emergencyCoversAll(m *memberPlan) bool {
	return d.emergencyCovers(m, d.stored.Revision) && d.plan.Status.Emergency.Generation != 0
}

// followEmergency ties a new emergency to the present host values, and narrows one that the Bundle has moved on from.
func (d *decision) followEmergency() {
	emergency := d.stored.Emergency
	if emergency == nil || emergency.Generation == 0 {
		return
	}
	hostValues := d.hostValuesFor(emergency.Clusters)
	switch {
	case emergency.Generation != d.Bundle.Generation:
		d.setEmergency(0, "")
	case emergency.HostValues == "":
		d.setEmergency(emergency.Generation, hostValues)
	case emergency.HostValues != hostValues:
		d.setEmergency(0, "")
	}
}

// hostValuesFor returns a digest of all that the latest revision takes from the host for some members.
func (d *decision) hostValuesFor(members []string) string {
	latest := d.Revisions[d.stored.Revision]
	all := digestsOf(latest.Host)
	for _, name := range members {
		variant := latest.Variants[name]
		if variant == nil {
			continue
		}
		// Only a member's own values are added, so the stored digest of a revision with none stays as it is.
		for _, digests := range digestsOf(variant.Host) {
			if isOwn(digests) {
				digests.Reference = name + digests.Reference
				all = append(all, digests)
			}
		}
	}
	return digestOf(all)
}

// endEmergency narrows an emergency to its revision once all of its members have that.
func (d *decision) endEmergency() {
	emergency := d.plan.Status.Emergency
	if emergency == nil || emergency.Generation == 0 || d.spec.Suspend {
		return
	}
	isBehind := func(m *memberPlan) bool {
		isPlaced := m.Placement == v1alpha1.PlacementPlaced
		return isPlaced && d.emergencyCovers(m, d.stored.Revision) && m.entry.Revision != d.stored.Revision
	}
	if !slices.ContainsFunc(d.members, isBehind) {
		d.setEmergency(0, "")
	}
}

func (d *decision) setEmergency(generation int64, hostValues string) {
	emergency := *d.stored.Emergency
	emergency.Generation = generation
	emergency.HostValues = hostValues
	d.plan.Status.Emergency = &emergency
	d.plan.StoreFirst = true
}
