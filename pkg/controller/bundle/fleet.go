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
	// watchingSince is since when a member's silence can be held against it.
	watchingSince time.Time
}

func (f *fleet) invalidate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.snapshot = nil
}

func (f *fleet) current() (*placement.Fleet, time.Time) {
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
	return f.snapshot, f.watchingSince
}

func (f *fleet) list() []*v1alpha1.MemberCluster {
	clusters, _ := f.members.List(labels.Everything()) // A lister does not fail.
	return clusters
}

// surveyed reports whether every member that answers has been searched for the hub's objects.
func (f *fleet) surveyed(dispatcher *dispatch.Dispatcher) bool {
	for _, cluster := range f.list() {
		ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
		if ready != nil && ready.Status == metav1.ConditionFalse {
			continue
		}
		if connection := dispatcher.Cluster(cluster.Name); connection == nil || !connection.Surveyed() {
			return false
		}
	}
	return true
}
