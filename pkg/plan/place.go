package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// memberNames is a sorted list.
type memberNames []string

func (m memberNames) Has(name string) bool {
	_, found := slices.BinarySearch(m, name)
	return found
}

// Most decisions have the same members as the last, so each is at the same index in all lists. In a large fleet,
// looking there first saves a good part of a decision.

// hasAt is Has for a name that most likely has some index.
func (m memberNames) hasAt(name string, i int) bool { return i < len(m) && m[i] == name || m.Has(name) }

// entryAt is Entry for a member that most likely has some index.
func entryAt(status *v1alpha1.BundleStatus, member string, i int) *v1alpha1.ClusterStatus {
	if i < len(status.Clusters) && status.Clusters[i].Name == member {
		return &status.Clusters[i]
	}
	return Entry(status, member)
}

// deliveryAt is Find for a member that most likely has some index.
func deliveryAt(deliveries []Delivery, member string, i int) *Delivery {
	if i < len(deliveries) && deliveries[i].Assignment.Member.Name == member {
		return &deliveries[i]
	}
	return Find(deliveries, member)
}

// holders returns the members that may have objects of the Bundle, and the stored
// entries, to which it adds one for each of those members that has none.
func (d *decision) holders() (memberNames, []v1alpha1.ClusterStatus) {
	holding := memberNames(slices.Clip(d.stored.Inventory.Clusters))
	for _, name := range d.Strays {
		// Anybody can put marks on an object, so they must not get a tenant into a member that does not admit it.
		if m := d.Fleet.Member(name); m != nil && d.admits(m) {
			holding = append(holding, name)
		}
	}
	if len(d.Strays) > 0 || !slices.IsSorted(holding) {
		holding = slices.Compact(slices.Sorted(slices.Values(holding)))
	}
	// A Bundle that is new to the hub stays where its objects are. Any other has its members already, so
	// a copy that turns up elsewhere is treated like one on a member that returns after a failover.
	found := v1alpha1.PlacementPlaced
	if len(d.stored.Clusters) > 0 {
		found = v1alpha1.PlacementFailedOver
	}
	entries := slices.Clip(d.stored.Clusters)
	for i, name := range holding {
		if entryAt(d.stored, name, i) == nil {
			entries = append(entries, v1alpha1.ClusterStatus{Name: name, Placement: found})
		}
	}
	if len(entries) > len(d.stored.Clusters) {
		slices.SortFunc(entries, func(a, b v1alpha1.ClusterStatus) int { return byName(a, b.Name) })
	}
	return holding, entries
}

func (in *Input) admits(m *placement.Member) bool {
	if in.Bundle.Namespace == "" {
		return true
	}
	_, ok := m.Admits(in.NamespaceLabels)
	return ok
}

// noEntry is what the stored status says of a member that it does not name.
var noEntry v1alpha1.ClusterStatus

// addMember adds a member, whose part of the decision is to be kept in m, which is zero.
func (d *decision) addMember(m *memberPlan, placed placement.Choice, inInventory bool) *memberPlan {
	m.Choice = placed
	m.was = cmp.Or(entryAt(d.stored, placed.Member.Name, len(d.members)), &noEntry)
	m.inInventory = inInventory
	if last := deliveryAt(d.Deliveries, placed.Member.Name, len(d.members)); last != nil {
		m.last = *last
	}
	m.entry = v1alpha1.ClusterStatus{
		Name: placed.Member.Name, Placement: placed.Placement, ServiceAccountName: placed.ServiceAccountName,
		Revision: m.was.Revision, Replicas: m.was.Replicas, Jobs: m.was.Jobs, PruneHold: m.was.PruneHold,
		Record: m.was.Record, GivesWay: placed.GivesWay, Preference: m.was.Preference,
	}
	if placed.Placement != v1alpha1.PlacementPlaced || d.spec.Suspend {
		m.entry.ReturnRevision = m.was.ReturnRevision
	}
	if m.was.Placement == v1alpha1.PlacementWithdrawn && placed.Placement != v1alpha1.PlacementWithdrawn {
		// What the member ran has been removed, at least in part, so it starts afresh.
		m.entry.Revision = 0
		m.entry.ReturnRevision = 0
		m.entry.Replicas = nil
		m.entry.Jobs = nil
		// The removal may have deleted the record, unless it was waiting because that is lost.
		if m.was.Reason != v1alpha1.ReasonRecordLost {
			m.entry.Record = nil
		}
	}
	d.members = append(d.members, m)
	return m
}

// place adds the members that placement chooses, and those on their way out.
func (d *decision) place() error {
	holding, previous := d.holders()
	stalled := meta.FindStatusCondition(d.stored.Conditions, v1alpha1.ConditionStalled)
	// Stalled tells whether some replicas fit nowhere.
	// After an edit or a stop it does not, and a drain waits for one more decision.
	divided := len(d.spec.Replicas) > 0
	unfit := divided && (!d.storedIsDecided || stalled != nil && stalled.Reason == v1alpha1.ReasonReplicasDoNotFit)
	result, err := placement.Place(d.Fleet, placement.Request{
		Owner: d.owner, NamespaceLabels: d.NamespaceLabels, Placement: &d.spec.Placement,
		Previous: previous, Holding: holding.Has, Withdrawals: d.stored.Withdrawals,
		Now: d.Now, WatchingSince: d.WatchingSince, MinFailover: d.MinFailover,
		Divided: divided, Unfit: unfit, MayBeAhead: d.mayBeAhead,
		Failbacks: d.storedPlacement().Failbacks, Rebalance: d.moves.rebalancing, Fits: d.mayTakePlace,
	})
	if err := cmp.Or(err, d.awaitAnswers()); err != nil {
		return err
	}
	d.moves.failbacks = result.Failbacks
	var held []string
	d.members = make([]*memberPlan, 0, len(result.Choices))
	// One allocation for all members is much less work for the collector than one for each.
	plans := make([]memberPlan, len(result.Choices))
	for i, placed := range result.Choices {
		d.addMember(&plans[i], placed, holding.hasAt(placed.Member.Name, i))
		plans[i].entry.Preference = ""
		if preferences := d.spec.Placement.Preferences; placed.Group < len(preferences) {
			plans[i].entry.Preference = preferences[placed.Group].Name
		}
		if placed.Placement == v1alpha1.PlacementHeld {
			held = append(held, placed.Member.Name)
		}
		d.failingOver = d.failingOver || placed.Placement == v1alpha1.PlacementFailedOver && plans[i].inInventory &&
			plans[i].entry.Revision == d.stored.LastGoodRevision && (divided || d.spec.Placement.Count != nil)
	}
	d.plan.Status.Excluded = result.Excluded
	d.plan.Status.Withdrawals = result.Withdrawals
	d.recheck(result.Recheck)

	if len(held) > 0 {
		why := "it exceeds placement.maxWithdrawals or leaves the Bundle placed nowhere; undo the change"
		if slices.ContainsFunc(held, d.mayBeAhead) {
			why = "the Bundle is restored from a copy that may be older than its placement there; place it there again"
		}
		d.problem(v1alpha1.ReasonWithdrawalsHeld,
			"withdrawal from %s is held, as %s, or approve it: `flotilla status` gives the command",
			message.Some(held), why)
	}
	d.reportShortfall(result)
	return nil
}

func (d *decision) reportShortfall(result placement.Decision) {
	placed, why := len(d.placed()), ""
	for _, exclusion := range result.Excluded {
		why += "; " + message.Some(exclusion.Clusters) + ": " + exclusion.Message
	}
	switch {
	case placed == 0:
		d.problem(v1alpha1.ReasonNotPlaced, "placement yields no member%s",
			cmp.Or(why, "; no MemberCluster matches it"))
	case result.Missing > 0:
		d.problem(v1alpha1.ReasonTooFewMembers, "placed on %d of the %d members that placement.count asks for%s",
			placed, placed+result.Missing, why)
	case d.spec.Placement.Count == nil && len(d.spec.Placement.Clusters) > 0:
		// A member that is asked for by name and cannot be had is most likely a mistake.
		for _, exclusion := range result.Excluded {
			if exclusion.Reason == v1alpha1.ReasonMemberNotFound ||
				exclusion.Reason == v1alpha1.ReasonTenantNotAdmitted {
				d.problem(exclusion.Reason, "%s: %s", message.Some(exclusion.Clusters), exclusion.Message)
			}
		}
	}
}

// keepPlacement decides no placement: members stay as they are, unless they or the Bundle are being deleted.
func (d *decision) keepPlacement() error {
	holding, previous := d.holders()
	for _, was := range previous {
		m := d.Fleet.Member(was.Name)
		if m == nil {
			continue
		}
		kept := placement.Choice{
			Member: m, Placement: cmp.Or(was.Placement, v1alpha1.PlacementPlaced),
			ServiceAccountName: was.ServiceAccountName, Admitted: d.admits(m), GivesWay: was.GivesWay,
		}
		if kept.Admitted && d.owner.Namespaced() {
			kept.ServiceAccountName, _ = m.Admits(d.NamespaceLabels)
		}
		if d.deleting() || m.Leaving {
			kept.Placement = v1alpha1.PlacementWithdrawn
			if !holding.Has(m.Name) {
				continue
			}
		}
		d.addMember(new(memberPlan), kept, holding.Has(m.Name)).entry.Stage = was.Stage
	}
	return nil
}

func (d *decision) placed() []*memberPlan {
	return slices.DeleteFunc(slices.Clone(d.members), func(m *memberPlan) bool {
		return m.Placement != v1alpha1.PlacementPlaced
	})
}
