package bundle

import (
	"fmt"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/hub/fleetview"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// searches knows in which members a new Bundle may have objects that nobody has found yet,
// as it has after the hub has lost its data.
type searches struct {
	view *fleetview.View

	mu sync.Mutex
	// reports has the latest of each member.
	reports map[string]assignment.Searched
	// suspect are the members whose status does not rule out such objects, and open are those
	// of them whose search is not complete.
	suspect, open sets.Set[string]
	// waiting has the Bundles to decide again when a member reports.
	waiting map[string]sets.Set[manifest.Owner]
	// complete has the number of each member's search, if that is complete. Decisions read it without
	// the lock, so once it is shared with one, it is copied before it is changed.
	complete   map[string]uint32
	shared     bool
	lastNumber uint32
}

func newSearches() *searches {
	return &searches{
		reports: map[string]assignment.Searched{}, suspect: sets.New[string](), open: sets.New[string](),
		waiting:  map[string]sets.Set[manifest.Owner]{},
		complete: map[string]uint32{},
	}
}

// awaitSearches returns a *plan.Wait if the decision needs members to be searched first, and has them searched now.
// It also tells the decision on a restored Bundle which searches are complete.
func (c *Controller) awaitSearches(in *plan.Input) error {
	if in.Bundle.Status.RestoredRevision != 0 {
		in.Searches = c.searches.completed(in.Bundle)
	}
	if !plan.NeedsSearch(in.Bundle) {
		return nil
	}
	members := plan.MayHaveStrays(in, c.searches.openMembers())
	if len(members) == 0 {
		return nil
	}
	kinds := in.Wanted.Kinds()
	members, failure := c.searches.await(plan.OwnerOf(in.Bundle), members, kinds, in.Wanted.HasGenerators())
	if len(members) == 0 {
		return nil
	}
	for _, name := range members {
		c.Dispatcher.SearchNow(name, kinds)
	}
	wait := &plan.Wait{For: members[0] + " to be searched for objects that the Bundle has there already"}
	if failure != "" {
		wait.For += fmt.Sprintf(" (%s); to go on without that, leave the member out of spec.placement", failure)
	}
	return wait
}

// memberChanged takes note of a MemberCluster, or with a nil after of its deletion.
func (s *searches) memberChanged(name string, after *v1alpha1.MemberCluster) (waiting []manifest.Owner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if after == nil || s.reports[name].UID != after.UID {
		delete(s.reports, name)
		s.setComplete(name, false)
	}
	s.suspect.Delete(name)
	if after != nil && isSuspect(after) {
		s.suspect.Insert(name)
	}
	if s.updateOpen(name) {
		return nil
	}
	return s.takeWaiting(name)
}

// updateOpen reports whether the member is open. It expects the lock to be held.
func (s *searches) updateOpen(name string) bool {
	s.open.Delete(name)
	if s.suspect.Has(name) && !s.reports[name].Complete {
		s.open.Insert(name)
	}
	s.view.Update(func(state *fleetview.State) { state.Searching = s.open.Len() > 0 })
	return s.open.Has(name)
}

// isSuspect is false for a member that cannot be searched because it is down, and for one
// whose status says that an earlier search found only objects of Bundles that the hub has.
func isSuspect(cluster *v1alpha1.MemberCluster) bool {
	conditions := cluster.Status.Conditions
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	return ready == nil || ready.Status == metav1.ConditionTrue &&
		(len(cluster.Status.UnknownOwners) > 0 || meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionSearched))
}

// put notes a report, and returns the Bundles that were waiting for it.
func (s *searches) put(report assignment.Searched) []manifest.Owner {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.reports[report.Member]
	s.reports[report.Member] = report
	s.setComplete(report.Member, report.Complete)
	progress := !s.updateOpen(report.Member)
	for kind, failure := range report.Kinds {
		before, tried := last.Kinds[kind]
		progress = progress || failure == "" && (!tried || before != "")
	}
	if !progress {
		// A Bundle that was woken by a failure would ask for the same list again at once.
		return nil
	}
	return s.takeWaiting(report.Member)
}

// setComplete expects the lock to be held.
func (s *searches) setComplete(member string, complete bool) {
	if wasComplete := s.complete[member] != 0; complete == wasComplete {
		return
	}
	if s.shared {
		s.complete = maps.Clone(s.complete)
		s.shared = false
	}
	if complete {
		s.lastNumber++
		s.complete[member] = s.lastNumber
	} else {
		delete(s.complete, member)
	}
}

// completed returns the numbers of the complete searches. It has a restored Bundle decided
// again when a member reports that may be ahead of it, and has not been searched yet.
func (s *searches) completed(bundle *v1alpha1.Bundle) map[string]uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range bundle.Status.Clusters {
		entry := &bundle.Status.Clusters[i]
		if entry.MayBeAhead && s.complete[entry.Name] == 0 {
			s.addWaiting(entry.Name, plan.OwnerOf(bundle))
		}
	}
	s.shared = true
	return s.complete
}

func (s *searches) addWaiting(member string, owner manifest.Owner) {
	if s.waiting[member] == nil {
		s.waiting[member] = sets.New[manifest.Owner]()
	}
	s.waiting[member].Insert(owner)
}

func (s *searches) takeWaiting(member string) []manifest.Owner {
	defer delete(s.waiting, member)
	return s.waiting[member].UnsortedList()
}

// openMembers returns, sorted, the suspect members whose search is not complete.
func (s *searches) openMembers() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sets.List(s.open)
}

// await returns those of the members in which one of the kinds, or with all any kind at all, has not been searched.
// A failing one comes first, and its failure is returned too.
func (s *searches) await(
	owner manifest.Owner, members []string, kinds []schema.GroupKind, all bool,
) (left []string, failure string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := ""
	for _, name := range members {
		report := s.reports[name]
		unsearched, why := all, report.Failure
		for i := 0; i < len(kinds) && !unsearched; i++ {
			var tried bool
			why, tried = report.Kinds[kinds[i]]
			unsearched = !tried || why != ""
		}
		if !unsearched || !s.open.Has(name) {
			continue
		}
		left = append(left, name)
		last = name
		if failure == "" && why != "" {
			left[0], left[len(left)-1], failure = name, left[0], why
		}
	}
	// Members are searched in the order in which they are asked, so the Bundle sleeps until the last one reports.
	if last != "" {
		s.addWaiting(last, owner)
	}
	return left, failure
}
