package bundle

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-dev/flotilla/pkg/dispatch"
	"github.com/flotilla-dev/flotilla/pkg/placement"
	listers "github.com/flotilla-dev/flotilla/staging-apis/client/listers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// fleet keeps the snapshot of all members that every decision shares.
type fleet struct {
	members listers.MemberClusterLister
	// blackoutOver is called when most members answer again.
	blackoutOver func()

	mu       sync.Mutex
	snapshot *placement.Fleet
	dark     bool
	// edition counts the changes to members, and changedIn has the latest for each member.
	edition   uint64
	changedIn map[string]uint64
	// watchingSince is since when a member's silence can be held against it.
	watchingSince time.Time
}

// invalidate takes note that a member has changed or, with a nil after, is gone.
func (f *fleet) invalidate(before, after *v1alpha1.MemberCluster) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.snapshot = nil
	if f.edition++; after != nil {
		f.changedIn[after.Name] = f.edition
	} else {
		delete(f.changedIn, before.Name)
	}
}

// changedSince reports whether a member is no longer as an edition of the fleet had it.
func (f *fleet) changedSince(edition uint64, member string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.changedIn[member] > edition
}

func (f *fleet) current() (snapshot *placement.Fleet, edition uint64, watchingSince time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.snapshot == nil {
		f.snapshot = placement.NewFleet(f.list())
		wasDark := f.dark
		if f.dark = f.snapshot.MostlyDark(); wasDark && !f.dark {
			// The rest are given as long to come back as if they had only now gone.
			f.watchingSince = time.Now()
			f.blackoutOver()
		}
	}
	return f.snapshot, f.edition, f.watchingSince
}

func (f *fleet) list() []*v1alpha1.MemberCluster {
	clusters, _ := f.members.List(labels.Everything()) // A lister does not fail.
	return clusters
}

// surveyed reports whether every member that answers has been searched for the hub's
// objects. For one that joined before the hub started and had no strays, the search of then will do.
func (f *fleet) surveyed(dispatcher *dispatch.Dispatcher, started time.Time) bool {
	for _, cluster := range f.list() {
		ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
		known := cluster.CreationTimestamp.Add(time.Second).Before(started) && len(cluster.Status.UnknownOwners) == 0
		if ready != nil && (known || ready.Status == metav1.ConditionFalse) {
			continue
		}
		if connection := dispatcher.Cluster(cluster.Name); connection == nil || !connection.Surveyed() {
			return false
		}
	}
	return true
}
