package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var statusPath = field.NewPath("status")

// BundleStatus checks what controllers act on. It is on the path of every
// delivery, so it builds a field path only for an error.
func BundleStatus(s *v1alpha1.BundleStatus) field.ErrorList {
	errs := slices.Concat(
		conditions(s.Conditions, statusPath.Child("conditions")),
		atLeast(&s.ObservedGeneration, 0, statusPath.Child("observedGeneration")),
		atLeast(&s.Revision, 1, statusPath.Child("revision")),
		atLeast(&s.LastGoodRevision, 0, statusPath.Child("lastGoodRevision")),
		each(s.ChartPins, chart.MaxPins, statusPath.Child("chartPins"), chartPin),
		each(s.SourcePins, maxSourcePins, statusPath.Child("sourcePins"), sourcePin),
		each(s.VersionPins, maxVersionPins, statusPath.Child("versionPins"), versionPin),
		each(s.Versions, maxImages+maxCharts, statusPath.Child("versions"), versionStatus),
		atMostItems(s.GoodRevisions, plan.MaxGoodRevisions, statusPath.Child("goodRevisions")),
		atMostItems(s.Events, plan.MaxEvents, statusPath.Child("events")),
		each(s.MemberApprovals, 3*MaxMembers, statusPath.Child("memberApprovals"), memberApproval),
	)
	if s.Emergency != nil {
		errs = append(errs, sortedMembers(s.Emergency.Clusters, statusPath.Child("emergency", "clusters"))...)
	}
	if approval := s.LostRecordApproval; approval != nil {
		errs = append(errs, sortedMembers(approval.Clusters, statusPath.Child("lostRecordApproval", "clusters"))...)
	}
	seen := make(sets.Set[string], min(len(s.Clusters), MaxMembers))
	for i := 0; i < len(s.Clusters) && len(errs) <= maxErrors; i++ {
		c := &s.Clusters[i]
		at := func(name string) *field.Path { return statusPath.Child("clusters").Index(i).Child(name) }
		switch {
		case c.Name == "":
			errs = append(errs, field.Required(at("name"), ""))
		case seen.Has(c.Name):
			errs = append(errs, field.Duplicate(at("name"), c.Name))
		case c.Revision < 0:
			errs = append(errs, atLeast(&c.Revision, 0, at("revision"))...)
		case c.Terms < 0 || int(c.Terms) > len(s.Terms):
			errs = append(errs, field.Invalid(at("terms"), c.Terms, "must be the number of an entry of status.terms"))
		case !slices.Contains(states, c.State):
			errs = append(errs, oneOf(c.State, at("state"), states...)...)
		case c.Placement != "" && !slices.Contains(placements, c.Placement):
			errs = append(errs, oneOf(c.Placement, at("placement"), placements...)...)
		}
		seen.Insert(c.Name)
	}
	return capped(errs)
}

func memberApproval(a v1alpha1.MemberApproval, path *field.Path) field.ErrorList {
	return sortedMembers(a.Clusters, path.Child("clusters"))
}

func sortedMembers(names []string, path *field.Path) field.ErrorList {
	if len(names) > MaxMembers {
		return field.ErrorList{field.TooMany(path, len(names), MaxMembers)}
	}
	if !slices.IsSorted(names) {
		return field.ErrorList{field.Invalid(path, omitted, "must be sorted")}
	}
	return nil
}

var (
	states = []v1alpha1.ClusterState{
		v1alpha1.StatePending, v1alpha1.StateProgressing, v1alpha1.StateReady, v1alpha1.StateDrifted,
		v1alpha1.StateConflict, v1alpha1.StateFailed, v1alpha1.StateUnknown, v1alpha1.StateRemoving,
	}
	placements = []v1alpha1.PlacementState{
		v1alpha1.PlacementPlaced, v1alpha1.PlacementFailedOver, v1alpha1.PlacementDraining,
		v1alpha1.PlacementHeld, v1alpha1.PlacementGated, v1alpha1.PlacementWithdrawn,
	}
)

// MaxProxyEmergencies is how many the status of a MemberCluster holds.
const MaxProxyEmergencies = 20

// MemberClusterStatusUpdate checks a change to the status of a MemberCluster.
func MemberClusterStatusUpdate(s, old *v1alpha1.MemberClusterStatus) field.ErrorList {
	errs := conditions(s.Conditions, statusPath.Child("conditions"))
	errs = append(errs, atLeast(&s.Nodes, 0, statusPath.Child("nodes"))...)
	errs = append(errs, atMostItems(s.ProxyEmergencies, MaxProxyEmergencies, statusPath.Child("proxyEmergencies"))...)
	if old.ID != "" && s.ID != "" && s.ID != old.ID {
		errs = append(errs, field.Invalid(statusPath.Child("id"), s.ID,
			"is set once: clear it to accept a rebuilt cluster"))
	}
	return capped(errs)
}
