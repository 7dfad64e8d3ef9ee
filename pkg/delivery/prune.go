package delivery

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// heirPatience is for how many retries an object that is to be released waits for
// its heir. One that is to be deleted waits for as long as it takes.
const heirPatience = 5

// prune removes what the owner has in the member beyond the order, and returns what is left.
func (p *pass) prune(ctx context.Context) []finding {
	tasks, leftovers := p.unwanted(ctx)
	if len(leftovers) > 0 && !p.Orphan {
		return leftovers
	}
	if len(tasks) > 0 {
		if err := p.Peers.CatchUp(ctx, p.Owner); err != nil {
			return append(leftovers, finding{tasks[0].ID, removing(v1alpha1.ReasonRequestFailed, "nothing is pruned while another Bundle may want it: "+err.Error())})
		}
	}
	for wave := manifest.Waves - 1; wave >= 0; wave-- {
		due := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return manifest.WaveOf(t.ID.GroupKind()) != wave })
		p.each(due, func(t *task) { p.remove(ctx, t) })
		for _, t := range due {
			if t.outcome.ready() {
				delete(p.memory.objects, t.ID)
			} else {
				leftovers = append(leftovers, finding{t.ID, t.outcome})
			}
		}
		// A webhook must not outlive its backend, nor a namespace take with it what has to stay.
		if len(leftovers) > 0 && !p.Orphan {
			break
		}
	}
	return leftovers
}

// unwanted returns a task for each object that the owner may have beyond the
// order, and a finding for each kind of which that cannot be known.
func (p *pass) unwanted(ctx context.Context) ([]*task, []finding) {
	unknown := p.watchInventory(ctx)
	ids := p.cluster.Owned(p.Owner)
	for id, memo := range p.memory.objects {
		if p.wanted[id] != nil || p.cluster.Lookup(id) != nil && slices.Contains(ids, id) {
			continue
		}
		// An object that lost its label, or whose create went unanswered, has no record.
		if memo.uid != "" || memo.unsure {
			ids = append(ids, id)
		} else {
			delete(p.memory.objects, id)
		}
	}
	var tasks []*task
	for _, id := range ids {
		if p.wanted[id] != nil {
			continue
		}
		switch resource, err := p.cluster.Resolve(ctx, id.GroupKind(), ""); {
		case errors.Is(err, member.ErrNotServed):
			delete(p.memory.objects, id)
		case err != nil:
			unknown = append(unknown, finding{id, removing(v1alpha1.ReasonRequestFailed, err.Error())})
		default:
			t := p.newTask(resource, id)
			t.memo = p.memory.of(id)
			tasks = append(tasks, t)
		}
	}
	return tasks, unknown
}

// watchInventory waits until the records of every kind in the inventory are up to date.
func (p *pass) watchInventory(ctx context.Context) []finding {
	var unknown []finding
	fail := func(kind schema.GroupKind, err error) {
		id := manifest.ID{Group: kind.Group, Kind: kind.Kind, Name: "*"}
		unknown = append(unknown, finding{id, removing(v1alpha1.ReasonRequestFailed, "nothing is pruned while this kind cannot be listed: "+err.Error())})
	}
	synced := make([]func(context.Context) error, len(p.Kinds))
	for i, kind := range p.Kinds {
		switch resource, err := p.cluster.Resolve(ctx, kind, ""); {
		case errors.Is(err, member.ErrNotServed):
		case err != nil:
			fail(kind, err)
		case resource.Namespaced || !p.Owner.Namespaced():
			synced[i] = p.cluster.Watch(resource)
		}
	}
	for i, wait := range synced {
		if wait != nil {
			if err := wait(ctx); err != nil {
				fail(p.Kinds[i], err)
			}
		}
	}
	return unknown
}

func removing(reason, message string) outcome {
	return outcome{state: v1alpha1.StateRemoving, reason: reason, message: message, retry: true}
}

// remove deletes or releases one object. A ready outcome means that the owner is rid of it.
func (p *pass) remove(ctx context.Context, t *task) {
	record := p.cluster.Lookup(t.ID)
	if stuck := t.memo.stuck; stuck != nil && stuck.reason == v1alpha1.ReasonDeleteFailed && !p.retrying {
		t.outcome = *stuck
		return
	}
	var err error
	t.outcome, err = p.withFreshest(ctx, t, record, record == nil, p.dispose)
	t.memo.stuck = nil
	if halt, ok := errors.AsType[haltError](err); ok {
		t.outcome = outcome{state: v1alpha1.StateRemoving, reason: string(halt), message: "is to be removed"}
	} else if err != nil {
		failed := removing(v1alpha1.ReasonDeleteFailed, describe(t.ID, err))
		t.outcome, t.memo.stuck = failed, &failed
	}
}

func (p *pass) dispose(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	action, result := p.disposal(t, live)
	if action == "" {
		return result, nil
	}
	if err := p.mayWrite(); err != nil {
		return outcome{}, err
	}
	if action == v1alpha1.ActionRelease {
		// An apply that left out the marks would have to repeat all else, or remove it.
		if _, err := t.Merge(ctx, marks{}.patch(live)); err != nil && !member.IsObjectNotFound(err) {
			return outcome{}, err
		}
		p.cluster.Forget(live)
		p.note(false, "Released", t.ID, "left in the member, without Flotilla's marks")
		return outcome{}, nil
	}
	remains, err := t.Delete(ctx, live)
	if err != nil {
		return outcome{}, err
	}
	if len(p.Objects) > 0 {
		p.note(false, "Pruned", t.ID, "deleted, as the Bundle no longer lists it")
	}
	if remains != nil {
		p.cluster.Observe(remains)
		return finalizing, nil
	}
	p.cluster.Forget(live)
	return outcome{}, nil
}

var finalizing = removing(v1alpha1.ReasonTerminating, "deleted, and waiting for its finalizers in the member")

// disposal decides whether an unwanted object is to be pruned or released.
// If neither, it returns no action and the outcome.
func (p *pass) disposal(t *task, live *member.Object) (v1alpha1.PreviewAction, outcome) {
	// A remembered UID is no ground to delete an object with no mark left: an heir may have released it since.
	if live == nil || live.Hub == "" && live.Hash == "" && live.Owner == (manifest.Owner{}) || !p.claimant(t).owns(live) {
		return "", outcome{}
	}
	t.memo.remember(live)
	if live.Terminating {
		if p.Orphan {
			return "", outcome{}
		}
		return "", finalizing
	}
	if heir, ok := p.Peers.Heir(p.Owner, t.ID); ok && (!p.Orphan || p.memory.failures < heirPatience) {
		return "", removing(v1alpha1.ReasonAwaitingHandover, "waiting for "+heir.String()+" to take it over")
	}
	prune := live.Prune
	if prune == "" {
		prune = t.memo.prune
	}
	switch {
	case p.Orphan:
		return v1alpha1.ActionRelease, outcome{}
	case live.Held:
		return "", removing(held.reason, held.message)
	case protected(t.ID, prune, t.memo.adopted):
		return v1alpha1.ActionRelease, outcome{}
	}
	return v1alpha1.ActionPrune, outcome{}
}
