package apply

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// makeRoom ends a wait that would never end: a dropped object is pruned only once all others are applied, and one of
// those is refused because the dropped one has its port, address or host. That one goes first, if nothing else is amiss.
func (s *syncer) makeRoom(ctx context.Context, dropped []*task) {
	holders := map[*task]*task{}
	for _, t := range s.tasks {
		if t.outcome.applied() || t.waitsFor != nil || t.outcome.reason == v1alpha1.ReasonWaitingForObject {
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
	exclusive := manifest.Hosts
	if taken(t.refusal) {
		exclusive = manifest.Allocated
	}
	// A refusal names the value that is taken.
	values := slices.DeleteFunc(exclusive(t.want.Content()), func(value string) bool { return !strings.Contains(t.refusal.Error(), value) })
	for _, holder := range dropped {
		live := s.cluster.Lookup(holder.ID)
		if len(values) == 0 || holder.ID.GroupKind() != t.ID.GroupKind() || live == nil {
			continue
		}
		if action, _ := s.disposal(holder, live); action != v1alpha1.ActionPrune && !live.Terminating {
			continue
		}
		content, err := s.contentOf(ctx, holder, live)
		if err == nil && slices.ContainsFunc(exclusive(content), func(value string) bool { return slices.Contains(values, value) }) && acceptedOtherwise(ctx, t, holder.ID, values) {
			return holder
		}
	}
	return nil
}

func (t *task) mayHaveHolder() bool { return taken(t.refusal) || byAdmission(t.refusal) }

// acceptedOtherwise reports whether a member would take the object but for some values that a holder has. A member
// allocates before it validates, and a policy can name a host for any reason, so a dry run without those values has to tell.
func acceptedOtherwise(ctx context.Context, t *task, holder manifest.ID, values []string) bool {
	body := t.want.Body
	if taken(t.refusal) {
		wanted := t.want.Content()
		manifest.DropAllocated(wanted)
		body, _ = json.Marshal(wanted) // It was decoded from JSON.
	} else {
		if mentions(t.refusal.Error(), holder) {
			return true
		}
		for _, host := range values {
			name, wild := strings.CutPrefix(host, "*.")
			if name = "unused-" + name; wild {
				name = "*." + name
			}
			body = bytes.ReplaceAll(body, []byte(`"`+host+`"`), []byte(`"`+name+`"`))
		}
	}
	// The holder may be what uses up a quota, too.
	err := t.TryCreate(ctx, body)
	return err == nil || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// mentions reports whether a text has an object's namespace and name as a whole, and not as part of a longer name.
func mentions(text string, id manifest.ID) bool {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-./", r)
	})
	return slices.ContainsFunc(words, func(word string) bool { return strings.TrimSuffix(word, ".") == id.Namespace+"/"+id.Name })
}
