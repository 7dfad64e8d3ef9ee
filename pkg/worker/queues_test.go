package worker

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
)

func TestAMemberWithOneSlowCheckFinishesTheRestAheadOfOtherMembers(t *testing.T) {
	w := newWorld(t, 1)
	policy := pacing.DefaultPolicy(1)
	policy.Hold = time.Hour
	policy.Rules[pacing.Check] = pacing.Rule{Slots: 1}
	w.pacer = pacing.New(w.clock, policy)
	w.join(0)
	await(w, func(r assignment.Searched) bool { return r.Complete })
	check := func(name string) *assignment.Assignment {
		a := w.assignment(0, name, name)
		a.Routine = true
		w.Assign(a)
		return a
	}

	listing, release := w.hold(0, "list configmaps")
	w.requests[0].Before("apply first", func(http.ResponseWriter, *http.Request) { time.Sleep(2 * slowCheck) })
	check("first")
	<-listing
	w.pacer.Add(pacing.Check, "another member", func() { <-t.Context().Done() })
	second := check("second")
	release()
	w.awaitDone(second)
}

func TestChangesThatComeWhileAMemberWaitsJoinItsTurn(t *testing.T) {
	w := newWorld(t, 1)
	policy := pacing.DefaultPolicy(1)
	policy.Hold = time.Hour
	policy.Rules[pacing.Change].Slots = 1
	w.pacer = pacing.New(w.clock, policy)
	w.join(0)
	await(w, func(r assignment.Searched) bool { return r.Complete })

	busy, release := context.WithCancel(t.Context())
	w.pacer.Add(pacing.Change, "an earlier member", func() { <-busy.Done() })
	w.assign(0, "first", "first")
	w.pacer.Add(pacing.Change, "a later member", func() { <-t.Context().Done() })
	second := w.assign(0, "second", "second")
	release()
	w.awaitDone(second)
}
