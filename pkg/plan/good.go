package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file keeps the account of how long each revision has been good, by which other Bundles promote it.

// MaxGoodRevisions is how many of a Bundle's revisions can be promoted.
const MaxGoodRevisions = 20

// goodRevisions returns the list that a newly decided status is to have.
func goodRevisions(
	spec *v1alpha1.BundleSpec, status *v1alpha1.BundleStatus, stored []v1alpha1.GoodRevision, now time.Time,
) []v1alpha1.GoodRevision {
	// The revisions that are older than the history limit are about to be deleted.
	from := status.Revision - int64(ptr.Deref(spec.RevisionHistoryLimit, 0))
	goods := slices.DeleteFunc(slices.Clone(stored), func(good v1alpha1.GoodRevision) bool {
		return good.Revision < from && good.Revision != status.LastGoodRevision
	})
	isListed := len(goods) > 0 && goods[len(goods)-1].Revision >= status.LastGoodRevision
	hasPins := len(status.SourcePins)+len(status.VersionPins)+len(status.ChartPins) > 0
	if status.LastGoodRevision > 0 && !isListed && hasPins {
		goods = append(goods, v1alpha1.GoodRevision{Revision: status.LastGoodRevision})
	}
	for i := range goods {
		good := &goods[i]
		timeGoodRevision(good, status, now)
		if good.Revision != status.Revision {
			continue
		}
		good.Commits = nil
		for _, source := range status.Sources {
			good.Commits = append(good.Commits, v1alpha1.SourceCommit{Source: source.Name, Commit: source.Commit})
		}
	}
	return goods[max(0, len(goods)-MaxGoodRevisions):]
}

// timeGoodRevision starts or stops a revision's clock. That runs while it is the last good revision, some member runs
// it, and it is unwell in none. A member of which nothing is known neither starts the clock nor stops it.
func timeGoodRevision(good *v1alpha1.GoodRevision, status *v1alpha1.BundleStatus, now time.Time) {
	var isAssigned, runs, isUnwell bool
	for i := range status.Clusters {
		entry := &status.Clusters[i]
		if entry.Revision != good.Revision || entry.Placement != v1alpha1.PlacementPlaced || entry.Maintenance != "" {
			continue
		}
		isAssigned = true
		runs = runs || entry.State == v1alpha1.StateReady || entry.State == v1alpha1.StateDrifted
		isUnwell = isUnwell || entry.State == v1alpha1.StateFailed || entry.State == v1alpha1.StateProgressing
	}
	stops := !isAssigned || isUnwell || good.Revision != status.LastGoodRevision
	switch {
	case stops && good.Since != nil:
		lasted := now.Sub(good.Since.Time).Truncate(time.Second)
		if lasted > ptr.Deref(good.Lasted, metav1.Duration{}).Duration {
			good.Lasted = &metav1.Duration{Duration: lasted}
		}
		good.Since = nil
	case !stops && runs && good.Since == nil:
		// Status has whole seconds, and rounding up cuts no soak short.
		good.Since = &metav1.Time{Time: now.Add(time.Second - 1).Truncate(time.Second)}
	}
}
