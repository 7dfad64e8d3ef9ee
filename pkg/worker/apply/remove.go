package apply

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// remover carries out the verdicts on objects that the Bundle no longer lists.
type remover struct {
	*scope
	ledger *ledger
	judge  *judge
	needs  *needs
	writer *writer
}

// place is where an object stands in the order of a removal.
type place struct {
	wave int32
	tier manifest.Tier
}

func (a place) compare(b place) int {
	return cmp.Or(cmp.Compare(b.wave, a.wave), cmp.Compare(a.tier, b.tier))
}

// removeInOrder goes through the waves from the last to the first, and through the tiers of each.
// It stops at the first tier that has something left, which may need what comes later.
func (r *remover) removeInOrder(ctx context.Context, tasks []*task) (leftovers []finding) {
	if len(tasks) == 0 {
		return nil
	}
	places := map[place][]*task{}
	for _, t := range tasks {
		at := place{tier: manifest.TierOf(t.ID.GroupKind())}
		if live := r.lookup(t); live != nil {
			at.wave = live.Wave
		}
		places[at] = append(places[at], t)
	}
	for _, at := range slices.SortedFunc(maps.Keys(places), place.compare) {
		// A webhook whose backend is down refuses every deletion for as long as it is there itself.
		inTheWay := at.tier == manifest.TierInterceptors && allBlockedByWebhooks(leftovers)
		if len(leftovers) > 0 && !r.Orphan && !inTheWay {
			continue
		}
		r.each(places[at], func(t *task) { r.remove(ctx, t) })
		for _, t := range places[at] {
			if t.outcome.ok() {
				r.memory.forget(t.ID)
			} else {
				leftovers = append(leftovers, finding{t.ID, t.outcome})
			}
		}
	}
	return leftovers
}

func allBlockedByWebhooks(leftovers []finding) bool {
	for _, f := range leftovers {
		if !strings.Contains(f.message, "failed calling webhook") {
			return false
		}
	}
	return true
}

// remove deletes or releases one object. An outcome that is ok means that the owner is rid of it.
func (r *remover) remove(ctx context.Context, t *task) {
	last := t.memory.failed
	if last != nil && last.reason == v1alpha1.ReasonDeleteFailed && !r.retrying {
		t.outcome = last.outcome
		return
	}
	cached := r.lookup(t)
	var err error
	t.outcome, err = r.withFreshest(ctx, t, cached, cached == nil, r.carryOut)
	t.memory.failed = nil
	if err == nil {
		return
	}
	t.outcome = outcomeOfRemoval(t.ID, err)
	if t.outcome.reason == v1alpha1.ReasonDeleteFailed {
		t.memory.failed = &failedAttempt{outcome: t.outcome}
	}
}

func (r *remover) carryOut(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	v := r.judge.dropped(t, live)
	switch v.Action {
	case verdict.Prune:
		return r.prune(ctx, t, live)
	case verdict.Release:
		return outcome{}, r.release(ctx, t, live)
	}
	return outcomeOfDropped(v), nil
}

func (r *remover) prune(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if t.uncounted {
		return removing(v1alpha1.ReasonRequestFailed,
			"has yet to be counted among the objects that would be deleted"), nil
	}
	if needed := r.needs.check(ctx, t, live); !needed.ok() {
		return needed, nil
	}
	if err := r.mayWrite(); err != nil {
		return outcome{}, err
	}
	if err := r.ledger.noteDeletion(ctx, t, live); err != nil {
		return outcome{}, err
	}
	gone, err := r.writer.delete(ctx, t, live)
	if err != nil {
		return outcome{}, err
	}
	if len(r.Objects) > 0 && live.Hook == "" {
		r.tell("Pruned", t.ID, "deleted, as the Bundle no longer lists it")
	}
	if !gone {
		return removing(v1alpha1.ReasonTerminating, verdict.FinalizingMessage), nil
	}
	return outcome{}, nil
}

func (r *remover) release(ctx context.Context, t *task, live *member.Object) error {
	if err := r.mayWrite(); err != nil {
		return err
	}
	// The uninstaller has mostly done this for all at once, but not for an object whose hand-over was still open then.
	if err := r.ledger.update(ctx, func(next *record.Record) { noteReleased(next, t.ID, live) }); err != nil {
		return err
	}
	if err := r.writer.takeMarksOff(ctx, t, live); err != nil {
		return err
	}
	r.tell("Released", t.ID, "left in the member, without Flotilla's marks")
	return nil
}
