package apply

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// holders ends a wait that would never end. A dropped object is pruned only once all others are applied,
// and one of those may be refused because the dropped one holds its port, address or host.
type holders struct {
	*scope
	roster  *roster
	judge   *judge
	remover *remover
}

// makeRoom removes the holders ahead of their time, if nothing else is amiss.
func (h *holders) makeRoom(ctx context.Context, dropped []*task) {
	holderOf := map[*task]*task{}
	for _, t := range h.roster.tasks {
		if t.outcome.applied() || t.waitsFor != nil || t.outcome.reason == v1alpha1.ReasonWaitingForObject {
			continue
		}
		holder := h.find(ctx, t, dropped)
		if holder == nil {
			return
		}
		holderOf[t] = holder
	}
	removed := map[*task]bool{}
	for t, holder := range holderOf {
		if !removed[holder] {
			h.remover.remove(ctx, holder)
			removed[holder] = true
		}
		t.outcome = waitingFor(holder.ID.String() + " to go, which has its port, address or host")
		t.memory.failed = nil
		if holder.outcome.ok() {
			h.memory.forget(holder.ID)
			h.memory.RetryNow()
		} else {
			t.outcome.message += ": " + holder.outcome.message
		}
	}
}

// blameHold lets the hold on pruning stand for the objects that may be refused only because a holder is held.
func (h *holders) blameHold() {
	for _, t := range h.roster.tasks {
		if t.mayHaveHolder() {
			t.outcome = pending(v1alpha1.ReasonPrunesHeld,
				"may need an object to go whose deletion is held: "+t.outcome.message)
		}
	}
}

// find returns the dropped object that is the only reason why an assigned one was just refused, or nil.
func (h *holders) find(ctx context.Context, t *task, dropped []*task) *task {
	if !t.mayHaveHolder() {
		return nil
	}
	exclusiveValues := manifest.Hosts
	if taken(t.refusal) {
		exclusiveValues = manifest.Allocated
	}
	// A refusal names the value that is taken.
	contested := slices.DeleteFunc(exclusiveValues(t.want.Content()), func(value string) bool {
		return !strings.Contains(t.refusal.Error(), value)
	})
	if len(contested) == 0 {
		return nil
	}
	isContested := func(value string) bool { return slices.Contains(contested, value) }
	for _, holder := range dropped {
		live := h.lookup(holder)
		if live == nil || holder.ID.GroupKind() != t.ID.GroupKind() {
			continue
		}
		if h.judge.dropped(holder, live).Action != verdict.Prune && !live.Terminating {
			continue
		}
		content, err := h.contentOf(ctx, holder, live)
		if err != nil || !slices.ContainsFunc(exclusiveValues(content), isContested) {
			continue
		}
		if acceptedOtherwise(ctx, t, holder.ID, contested) {
			return holder
		}
	}
	return nil
}

func (t *task) mayHaveHolder() bool { return taken(t.refusal) || byAdmission(t.refusal) }

// acceptedOtherwise reports whether a member would take the object but for some values that a holder has.
// A member allocates before it validates, and a policy can name a host for any reason,
// so a dry run without those values has to tell.
func acceptedOtherwise(ctx context.Context, t *task, holder manifest.ID, values []string) bool {
	var body []byte
	switch {
	case taken(t.refusal):
		wanted := t.want.Content()
		manifest.DropAllocated(wanted)
		body, _ = utiljson.Marshal(wanted) // It was decoded from JSON.
	case mentions(t.refusal.Error(), holder):
		return true
	default:
		body = withUnusedHosts(t.want.Body, values)
	}
	err := t.TryCreate(ctx, body)
	if err == nil {
		return true
	}
	// The holder may be what uses up a quota, too.
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

func withUnusedHosts(body []byte, hosts []string) []byte {
	for _, host := range hosts {
		unused := "unused-" + host
		if domain, isWildcard := strings.CutPrefix(host, "*."); isWildcard {
			unused = "*.unused-" + domain
		}
		body = bytes.ReplaceAll(body, []byte(`"`+host+`"`), []byte(`"`+unused+`"`))
	}
	return body
}

// mentions reports whether a text has an object's namespace and name as a whole, and not as part of a longer name.
func mentions(text string, id manifest.ID) bool {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-./", r)
	})
	return slices.ContainsFunc(words, func(word string) bool {
		return strings.TrimSuffix(word, ".") == id.Namespace+"/"+id.Name
	})
}
