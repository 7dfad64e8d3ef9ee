package apply

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// orphanRetries is for how many retries an object that is to be released waits for
// its next owner. One that is to be deleted waits for as long as it takes.
const orphanRetries = 5

// prune removes what the owner has in the member beyond the assignment, and returns what is left. Until all that is
// assigned is applied, it only makes room for that, and notes a hold, which must be stored before a restart can blur it.
func (s *syncer) prune(ctx context.Context, applied bool) []finding {
	if !applied && !s.limitsPrunes() && !slices.ContainsFunc(s.tasks, (*task).mayHaveHolder) {
		return nil
	}
	tasks, leftovers := s.unwanted(ctx)
	if len(leftovers) == 0 {
		if s.hold = nil; s.limitsPrunes() {
			leftovers = s.checkPrunes(tasks)
		} else {
			s.memory.gained = 0
		}
	}
	switch {
	case !applied && len(leftovers) == 0:
		s.makeRoom(ctx, tasks)
		return nil
	case !applied && s.hold == nil:
		return nil
	case len(leftovers) > 0 && !s.Orphan:
		if s.hold != nil {
			s.holdRefusals()
		}
		return leftovers
	}
	if s.Orphan && s.Recorded && len(tasks) > 0 {
		s.abandonRecord(ctx, tasks)
	}
	if s.Record == nil {
		return append(leftovers, s.removeInOrder(ctx, tasks)...)
	}
	return append(s.sweepHooks(ctx), s.removeWithRecord(ctx, tasks)...)
}

// removeWithRecord is removeInOrder with the delete hooks of the charts that leave.
func (s *syncer) removeWithRecord(ctx context.Context, tasks []*task) []finding {
	if leftovers := s.beginRemoval(ctx, tasks); len(leftovers) > 0 {
		return leftovers
	}
	var now, foundations []*task
	leaving := len(s.leavingCharts()) > 0
	for _, t := range tasks {
		if leaving && manifest.TierOf(t.ID.GroupKind()) == manifest.TierFoundations {
			foundations = append(foundations, t)
		} else {
			now = append(now, t)
		}
	}
	if leftovers := s.removeInOrder(ctx, now); len(leftovers) > 0 {
		return leftovers
	}
	return s.endRemoval(ctx, foundations)
}

// holdRefusals lets the hold stand for objects that may be refused only because a held one has their port, address or host.
func (s *syncer) holdRefusals() {
	for _, t := range s.tasks {
		if t.mayHaveHolder() {
			t.outcome = pending(v1alpha1.ReasonPrunesHeld, "may need an object to go whose deletion is held: "+t.outcome.message)
		}
	}
}

// removeInOrder goes through the waves from the last to the first, and through the tiers of each.
// It stops at the first tier that has something left, which may need what comes later.
func (s *syncer) removeInOrder(ctx context.Context, tasks []*task) (leftovers []finding) {
	type place struct {
		wave int32
		tier manifest.Tier
	}
	if len(tasks) == 0 {
		return nil
	}
	places := map[place][]*task{}
	for _, t := range tasks {
		at := place{tier: manifest.TierOf(t.ID.GroupKind())}
		if live := s.cluster.Lookup(t.ID); live != nil {
			at.wave = live.Wave
		}
		places[at] = append(places[at], t)
	}
	for _, at := range slices.SortedFunc(maps.Keys(places), func(a, b place) int { return cmp.Or(cmp.Compare(b.wave, a.wave), cmp.Compare(a.tier, b.tier)) }) {
		due := places[at]
		// A webhook whose backend is down refuses every deletion for as long as it is there itself.
		inTheWay := at.tier == manifest.TierInterceptors && !slices.ContainsFunc(leftovers, func(f finding) bool { return !strings.Contains(f.message, "failed calling webhook") })
		if len(leftovers) > 0 && !s.Orphan && !inTheWay {
			continue
		}
		s.each(due, func(t *task) { s.remove(ctx, t) })
		for _, t := range due {
			if t.outcome.ok() {
				s.memory.forget(t.ID)
			} else {
				leftovers = append(leftovers, finding{t.ID, t.outcome})
			}
		}
	}
	return leftovers
}

// unwanted returns a task for each object that the owner may have beyond the
// assignment, and a finding for each kind of which that cannot be known.
func (s *syncer) unwanted(ctx context.Context) ([]*task, []finding) {
	unknown := s.watchInventory(ctx)
	ids := s.cluster.Owned(s.Owner)
	for _, r := range slices.Clone(s.memory.objects) {
		id := r.id()
		if s.wanted[id] != nil || s.cluster.Lookup(id) != nil && slices.Contains(ids, id) {
			continue
		}
		// An object that lost its label, or whose create went unanswered, is not in the cache.
		switch memory := s.memory.of(id); {
		case slices.ContainsFunc(s.tasks, func(t *task) bool { return t.ID == id }):
			// It is a hook that is under way.
		case memory.uid != "" || memory.unsure:
			ids = append(ids, id)
		default:
			s.memory.forget(id)
		}
	}
	var tasks []*task
	for _, id := range ids {
		if s.wanted[id] != nil {
			continue
		}
		if _, _, isHook := s.chartOfHook(s.cluster.Lookup(id)); isHook {
			if !slices.Contains(s.hookKinds, id.GroupKind()) {
				s.hookKinds = append(s.hookKinds, id.GroupKind())
			}
			continue
		}
		switch resource, err := s.cluster.Resolve(ctx, id.GroupKind(), ""); {
		case errors.Is(err, member.ErrNotServed):
			s.memory.forget(id)
		case err != nil:
			unknown = append(unknown, finding{id, removing(v1alpha1.ReasonRequestFailed, err.Error())})
		default:
			t := s.newTask(resource, id)
			t.memory = s.memory.of(id)
			tasks = append(tasks, t)
		}
	}
	return tasks, unknown
}

// watchInventory waits until the cache is up to date for every kind in the inventory.
func (s *syncer) watchInventory(ctx context.Context) []finding {
	var unknown []finding
	fail := func(kind schema.GroupKind, err error) {
		id := manifest.ID{Group: kind.Group, Kind: kind.Kind, Name: "*"}
		unknown = append(unknown, finding{id, removing(v1alpha1.ReasonRequestFailed, "nothing is pruned while this kind cannot be listed: "+err.Error())})
	}
	synced := make([]func(context.Context) error, len(s.Kinds))
	for i, kind := range s.Kinds {
		switch resource, err := s.cluster.Resolve(ctx, kind, ""); {
		case errors.Is(err, member.ErrNotServed):
		case err != nil:
			fail(kind, err)
		case resource.Namespaced || !s.Owner.Namespaced():
			synced[i] = s.cluster.Watch(resource)
		}
	}
	for i, wait := range synced {
		if wait != nil {
			if err := wait(ctx); err != nil {
				fail(s.Kinds[i], err)
			}
		}
	}
	return unknown
}

func removing(reason, message string) outcome {
	return outcome{state: v1alpha1.StateRemoving, reason: reason, message: message, retry: true}
}

// remove deletes or releases one object. An outcome that is ok means that the owner is rid of it.
func (s *syncer) remove(ctx context.Context, t *task) {
	cached := s.cluster.Lookup(t.ID)
	if failed := t.memory.failed; failed != nil && failed.reason == v1alpha1.ReasonDeleteFailed && !s.retrying {
		t.outcome = failed.outcome
		return
	}
	var err error
	t.outcome, err = s.withFreshest(ctx, t, cached, cached == nil, s.dispose)
	t.memory.failed = nil
	if err != nil {
		if t.outcome = outcomeOfRemoval(t.ID, err); t.outcome.reason == v1alpha1.ReasonDeleteFailed {
			t.memory.failed = &failedAttempt{outcome: t.outcome}
		}
	}
}

func (s *syncer) dispose(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	action, result := s.disposal(t, live)
	if action == "" {
		return result, nil
	}
	if action == v1alpha1.ActionPrune && t.uncounted {
		return removing(v1alpha1.ReasonRequestFailed, "has yet to be counted among the objects that would be deleted"), nil
	}
	if action == v1alpha1.ActionPrune {
		if needed := s.neededBy(ctx, t, live); !needed.ok() {
			return needed, nil
		}
	}
	if err := s.mayWrite(); err != nil {
		return outcome{}, err
	}
	if action == v1alpha1.ActionRelease {
		// beginRemoval has mostly done this for all at once, but not for an object whose hand-over was still open then.
		if err := s.updateRecord(ctx, func(r *record.Record) { leave(r, t.ID, live) }); err != nil {
			return outcome{}, err
		}
		var left marks
		if !s.Orphan {
			left.releasedBy = releaseMark(s.cluster.Hub(), s.Owner, live.UID)
		}
		// This is a merge patch, because an apply without the marks would also remove every field that it did not repeat.
		if _, err := t.Merge(ctx, left.patch(live)); err != nil && !member.IsObjectNotFound(err) {
			return outcome{}, err
		}
		s.cluster.Forget(live)
		s.event(false, "Released", t.ID, "left in the member, without Flotilla's marks")
		return outcome{}, nil
	}
	if err := s.noteSuccessOf(ctx, t, live); err != nil {
		return outcome{}, err
	}
	gone, err := s.delete(ctx, t, live)
	if err != nil {
		return outcome{}, err
	}
	if len(s.Objects) > 0 && live.Hook == "" {
		s.event(false, "Pruned", t.ID, "deleted, as the Bundle no longer lists it")
	}
	if !gone {
		return finalizing, nil
	}
	return outcome{}, nil
}

var finalizing = removing(v1alpha1.ReasonTerminating, "deleted, and waiting for its finalizers in the member")

// disposal decides whether an unwanted object is to be pruned or released.
// If neither, it returns no action and the outcome.
func (s *syncer) disposal(t *task, live *member.Object) (v1alpha1.PreviewAction, outcome) {
	// A remembered UID alone does not justify deleting an object that has no mark left,
	// because another Bundle may have taken it over and released it since.
	if live == nil || live.Hub == "" && live.Hash == "" && live.Owner == (manifest.Owner{}) || !s.claimant(t).owns(live) {
		return "", outcome{}
	}
	if s.isTwin(live) {
		return "", outcome{}
	}
	t.memory.remember(live)
	if live.Terminating {
		if s.Orphan {
			return "", outcome{}
		}
		return "", finalizing
	}
	// A hook whose policy is to delete it is not kept for another Bundle, so it goes at once, ahead of the chart's next objects.
	verdict := handover.Verdict{Outcome: handover.Free}
	if live.Hook == "" || !live.Fleeting {
		verdict = s.askHandOver(s.Owner, t.ID)
	}
	switch {
	case verdict.Outcome == handover.Wait:
		return "", removing(v1alpha1.ReasonRequestFailed, "nothing is pruned while another Bundle may want it: "+whyWait(verdict))
	case verdict.Outcome == handover.UnknownChart && live.Hook == "" && (!s.Orphan || s.memory.failures() < orphanRetries):
		return "", removing(v1alpha1.ReasonAwaitingChart, "is not pruned until it is known whether a chart of "+verdict.For.String()+" takes it over")
	case verdict.Outcome == handover.Reserved && (!s.Orphan || s.memory.failures() < orphanRetries):
		return "", removing(v1alpha1.ReasonAwaitingHandover, "waiting for "+verdict.For.String()+" to take it over")
	}
	prune := live.Prune
	if prune == "" {
		prune = t.memory.prune
	}
	switch {
	case s.Orphan:
		return v1alpha1.ActionRelease, outcome{}
	case live.Held:
		return "", removing(held.reason, held.message)
	case s.protects(t.ID, prune, t.memory.adopted):
		return v1alpha1.ActionRelease, outcome{}
	}
	return v1alpha1.ActionPrune, outcome{}
}

// isTwin reports whether an object is an assigned one under another kind, as some APIs serve it. The hash covers the kind.
func (s *syncer) isTwin(live *member.Object) bool {
	return slices.ContainsFunc(s.tasks, func(t *task) bool {
		return t.ID.GroupKind() != live.ID.GroupKind() && t.ID.Namespace == live.ID.Namespace &&
			(t.want.Hash == live.Hash || t.memory != nil && t.memory.uid == live.UID)
	})
}
