package revisions

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxUntrimmed is how many revisions that are due to be deleted may wait for the next status write.
const maxUntrimmed = 1

// Trim deletes the revisions that are doomed.
func (r *Keeper) Trim(
	ctx context.Context, unstored *Unstored, bundle *v1alpha1.Bundle, inUse map[int64]*v1alpha1.Content,
) error {
	doomed := r.doomed(unstored, bundle, inUse)
	if len(doomed) == 0 {
		return nil
	}
	owner := plan.OwnerOf(bundle)
	stored := r.list(owner)
	for _, number := range doomed {
		size := r.usage.Get(quota.Key{Owner: owner, Revision: number}).Size
		if revision := stored[number]; revision != nil {
			if err := r.delete(ctx, revision); err != nil {
				return err
			}
			unstored.repay(size)
		}
	}
	return nil
}

// doomed returns the oldest revisions beyond the limit, and as many more as make up for
// those that were created with no room.
func (r *Keeper) doomed(unstored *Unstored, bundle *v1alpha1.Bundle, inUse map[int64]*v1alpha1.Content) []int64 {
	owner := plan.OwnerOf(bundle)
	owed, edited := unstored.debt()
	if plan.BeingRestored(bundle) && !edited {
		return nil
	}
	numbers := r.Numbers(owner)
	unneeded := func(few int) []int64 {
		return slices.DeleteFunc(expired(bundle, numbers, few), func(number int64) bool { return inUse[number] != nil })
	}
	doomed := unneeded(int(ptr.Deref(bundle.Spec.RevisionHistoryLimit, 0)))
	if owed == (quota.Size{}) {
		return doomed
	}
	if r.usage.HasRoom(owner.Namespace) {
		unstored.repay(owed)
		return doomed
	}
	oldest, count := unneeded(0), 0
	for ; count < len(oldest) && owed != (quota.Size{}); count++ {
		owed = owed.Less(r.usage.Get(quota.Key{Owner: owner, Revision: oldest[count]}).Size)
	}
	return oldest[:max(count, len(doomed))]
}

// expired returns the revisions that are neither among the latest few, nor run by a member, nor the last good one.
func expired(bundle *v1alpha1.Bundle, numbers []int64, few int) []int64 {
	status := &bundle.Status
	earlier := slices.DeleteFunc(slices.Clone(numbers), func(number int64) bool { return number >= status.Revision })
	slices.Sort(earlier)
	old := earlier[:max(0, len(earlier)-few)]
	if len(old) == 0 {
		return nil
	}
	needed := sets.New(status.LastGoodRevision)
	for i := range status.Clusters {
		needed.Insert(status.Clusters[i].Revision)
	}
	return slices.DeleteFunc(old, needed.Has)
}
