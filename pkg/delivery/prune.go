package delivery

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/handover"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// orphanRetries is for how many retries an object that is to be released waits for
// its next owner. One that is to be deleted waits for as long as it takes.
const orphanRetries = 5

// prune removes what the owner has in the member beyond the assignment, and returns what is left.
func (s *syncer) prune(ctx context.Context) []finding {
	tasks, leftovers := s.unwanted(ctx)
	if len(leftovers) > 0 && !s.Orphan {
		return leftovers
	}
	for wave := manifest.Waves - 1; wave >= 0; wave-- {
		due := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return manifest.WaveOf(t.ID.GroupKind()) != wave })
		s.each(due, func(t *task) { s.remove(ctx, t) })
		for _, t := range due {
			if t.outcome.ok() {
				s.memory.forget(t.ID)
			} else {
				leftovers = append(leftovers, finding{t.ID, t.outcome})
			}
		}
		// Earlier waves wait for this one: a webhook must go before its backend, and a namespace must not take with it what has to stay.
		if len(leftovers) > 0 && !s.Orphan {
			break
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
		if memory := s.memory.of(id); memory.uid != "" || memory.unsure {
			ids = append(ids, id)
		} else {
			s.memory.forget(id)
		}
	}
	var tasks []*task
	for _, id := range ids {
		if s.wanted[id] != nil {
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
	if halt, ok := errors.AsType[haltError](err); ok {
		t.outcome = outcome{state: v1alpha1.StateRemoving, reason: string(halt), message: "is to be removed"}
	} else if err != nil {
		t.outcome = removing(v1alpha1.ReasonDeleteFailed, describe(t.ID, err))
		t.memory.failed = &failedAttempt{outcome: t.outcome}
	}
}

func (s *syncer) dispose(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	action, result := s.disposal(t, live)
	if action == "" {
		return result, nil
	}
	if err := s.mayWrite(); err != nil {
		return outcome{}, err
	}
	if action == v1alpha1.ActionRelease {
		// This is a merge patch, because an apply without the marks would also remove every field that it did not repeat.
		if _, err := t.Merge(ctx, marks{}.patch(live)); err != nil && !member.IsObjectNotFound(err) {
			return outcome{}, err
		}
		s.cluster.Forget(live)
		s.event(false, "Released", t.ID, "left in the member, without Flotilla's marks")
		return outcome{}, nil
	}
	remains, err := t.Delete(ctx, live)
	if err != nil {
		return outcome{}, err
	}
	if len(s.Objects) > 0 {
		s.event(false, "Pruned", t.ID, "deleted, as the Bundle no longer lists it")
	}
	if remains != nil {
		s.cluster.Observe(remains)
		return finalizing, nil
	}
	s.cluster.Forget(live)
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
	t.memory.remember(live)
	if live.Terminating {
		if s.Orphan {
			return "", outcome{}
		}
		return "", finalizing
	}
	switch verdict := s.askHandOver(s.Owner, t.ID); {
	case verdict.Outcome == handover.Wait:
		return "", removing(v1alpha1.ReasonRequestFailed, "nothing is pruned while another Bundle may want it: "+whyWait(verdict))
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
	case protected(t.ID, prune, t.memory.adopted):
		return v1alpha1.ActionRelease, outcome{}
	}
	return v1alpha1.ActionPrune, outcome{}
}
