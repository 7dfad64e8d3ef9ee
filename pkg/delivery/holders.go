package delivery

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// makeRoom ends a wait that would never end: a dropped object is pruned only once all others are applied, and one of
// those is refused because the dropped one has its port, address or host. That one goes first, if nothing else is amiss.
func (s *syncer) makeRoom(ctx context.Context, dropped []*task) {
	holders := map[*task]*task{}
	for _, t := range s.tasks {
		if t.outcome.applied() || t.outcome.reason == v1alpha1.ReasonWaitingForObject {
			continue
		}
		if holders[t] = s.holderFor(ctx, t, dropped); holders[t] == nil {
			return
		}
	}
	removed := map[*task]bool{}
	for t, holder := range holders {
		if !removed[holder] {
			s.remove(ctx, holder)
			removed[holder] = true
		}
		t.outcome, t.memory.failed = pending(v1alpha1.ReasonWaitingForObject, "waiting for "+holder.ID.String()+" to go, which has its port, address or host"), nil
		if holder.outcome.ok() {
			s.memory.forget(holder.ID)
			s.memory.RetryNow()
		} else {
			t.outcome.message += ": " + holder.outcome.message
		}
	}
}

// holderFor returns the dropped object that is the only reason why an assigned one was just refused, or nil.
func (s *syncer) holderFor(ctx context.Context, t *task, dropped []*task) *task {
	if !t.mayHaveHolder() {
		return nil
	}
	exclusive, wanted := manifest.Hosts, t.want.Content()
	if taken(t.refusal) {
		exclusive = manifest.Allocated
	}
	// A refusal names the value that is taken.
	values := slices.DeleteFunc(exclusive(wanted), func(value string) bool { return !strings.Contains(t.refusal.Error(), value) })
	for _, holder := range dropped {
		live := s.cluster.Lookup(holder.ID)
		if len(values) == 0 || holder.ID.GroupKind() != t.ID.GroupKind() || live == nil {
			continue
		}
		if action, _ := s.disposal(holder, live); action != v1alpha1.ActionPrune && !live.Terminating {
			continue
		}
		content, err := s.contentOf(ctx, holder, live)
		if err == nil && slices.ContainsFunc(exclusive(content), func(value string) bool { return slices.Contains(values, value) }) && validOtherwise(ctx, t, wanted) {
			return holder
		}
	}
	return nil
}

func (t *task) mayHaveHolder() bool { return taken(t.refusal) || byAdmission(t.refusal) }

// validOtherwise finds the faults that a taken port hides: a member allocates before it validates, and calls webhooks after.
func validOtherwise(ctx context.Context, t *task, wanted map[string]any) bool {
	if !taken(t.refusal) {
		return true
	}
	manifest.DropAllocated(wanted)
	body, err := json.Marshal(wanted)
	return err == nil && !invalid(t.TryCreate(ctx, body))
}
