package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Input is all that a decision rests on.
type Input struct {
	// Bundle may be a ClusterBundle, which differs in having no namespace.
	Bundle          *v1alpha1.Bundle
	Wanted          *assignment.Wanted
	NamespaceLabels map[string]string
	Fleet           *placement.Fleet
	// Revisions has an entry for each number that RevisionsOf returns.
	Revisions map[int64]Revision
	// ChartPins, SourcePins and VersionPins are those that status is to have.
	ChartPins   []v1alpha1.ChartPin
	SourcePins  []v1alpha1.SourcePin
	VersionPins []v1alpha1.VersionPin
	// Dependencies are the Bundles that dependsOn leads to, directly or not.
	Dependencies map[manifest.Owner]*v1alpha1.Bundle
	// Dependents are the Bundles whose dependsOn names this one, sorted.
	Dependents []*v1alpha1.Bundle

	// Deliveries are those of the last decision, sorted by member.
	Deliveries []Delivery
	// Strays are the members that have objects of the Bundle which no assignment looks after.
	Strays []string
	// Searches has a number for each member whose search for strays is complete, and another after each new search.
	// It is set only for a Bundle that has been restored.
	Searches map[string]uint32
	// Answers are what members have replied to the questions of earlier decisions.
	Answers map[assignment.Question]assignment.Answer

	// Samples say how the checks stand that earlier decisions asked for.
	Samples map[analysis.Key]analysis.Tally
	// Ungated is true for a preview, which names the gates and then goes on as if they were open.
	Ungated bool

	// Changed has, for the member of each assignment that ToCompare returns, the workloads that differ there between
	// the last good revision and the latest.
	Changed map[string]sets.Set[manifest.ID]
	// PodsOf describes a workload's pods for the members that are asked about them. That can take renders, which
	// are the caller's to pay for. It is needed only by rules that count room.
	PodsOf func(*template.Template, manifest.ID) template.PodsIn

	// Tick is later than that of every earlier decision.
	Tick assignment.Tick
	Now  time.Time
	// WatchingSince and MinFailover are as in placement.Request.
	WatchingSince time.Time
	MinFailover   time.Duration
}

// Revision is a revision that is ready to be rendered, or the reason why it is not.
type Revision struct {
	Template *template.Template
	Content  *v1alpha1.Content
	// Artifacts are what the references in the content were resolved to.
	Artifacts []v1alpha1.Artifact
	// Host is what the revision takes from the host. It is needed only if some member has a gate.
	Host []HostReference
	// Variants is nil unless the revision differs by member in more than patches and values. It then has an entry for
	// each member that Candidates returns, which takes the place of Template, Host and Err for that member.
	Variants map[string]*Variant
	// Err stops only the members that need the revision if it is a *Problem, and else the whole decision.
	Err error
}

// RevisionsOf returns the numbers of the revisions that a decision may need, in order.
func RevisionsOf(bundle *v1alpha1.Bundle) []int64 {
	status, deleting := &bundle.Status, bundle.DeletionTimestamp != nil
	if deleting && bundle.Spec.DeletionPolicy == v1alpha1.DeletionOrphan {
		return nil
	}
	var numbers []int64
	add := func(number int64) {
		if number != 0 && !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	if !deleting {
		add(status.Revision)
	}
	if !deleting && (bundle.Spec.Rollout != nil || bundle.Spec.Placement.FailoverAfter != nil) {
		add(status.LastGoodRevision)
	}
	for i := range status.Clusters {
		entry := &status.Clusters[i]
		// A member with a gate may have to keep a deleted Bundle for long, and is repaired meanwhile.
		stays := !deleting || entry.Terms != 0
		if stays && entry.Placement != v1alpha1.PlacementWithdrawn {
			add(entry.Revision)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Delivery is one Bundle in one member: its assignment, and the result that was reported for it.
type Delivery struct {
	Assignment *assignment.Assignment
	// Result is nil until the assignment has been tried.
	Result *assignment.Result
}

// Find returns the delivery to a member, from a list that is sorted by member, or nil.
func Find(deliveries []Delivery, member string) *Delivery {
	i, found := slices.BinarySearchFunc(deliveries, member, func(d Delivery, name string) int {
		return cmp.Compare(d.Assignment.Member.Name, name)
	})
	if !found {
		return nil
	}
	return &deliveries[i]
}
