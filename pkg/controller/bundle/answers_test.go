package bundle

import (
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestACountLastsUntilTheBundlesSlowestMemberHasAnswered(t *testing.T) {
	web, other := manifest.Owner{Name: "web"}, manifest.Owner{Name: "other"}
	small := assignment.Question{Member: "small", Owner: web, Room: true}
	large := assignment.Question{Member: "large", Owner: web, Room: true}
	unrelated := assignment.Question{Member: "small", Owner: other, Room: true}
	a, now := newAnswers(), time.Unix(1e9, 0)
	for _, question := range []assignment.Question{small, large, unrelated} {
		a.await(question.Owner, question, now)
	}
	a.put(assignment.Answer{Question: small}, now)
	a.put(assignment.Answer{Question: unrelated}, now)

	now = now.Add(time.Minute)
	if askers := a.put(assignment.Answer{Question: large}, now); len(askers) != 1 || askers[0] != web {
		t.Errorf("the answer wakes %v", askers)
	}
	if usable := a.usable(web, now); len(usable) != 2 || usable[small].Stale || a.await(web, small, now) {
		t.Errorf("the Bundle does not have both answers at once: %+v", usable)
	}
	if !a.usable(other, now)[unrelated].Stale {
		t.Error("a slow member prolongs the answers of a Bundle that does not ask it")
	}

	now = now.Add(answerLife)
	if !a.usable(web, now)[small].Stale || !a.await(web, small, now) {
		t.Error("the count is never made again")
	}
	a.usable(web, now.Add(time.Hour))
	if len(a.byOwner) > 1 {
		t.Errorf("%d owners are remembered", len(a.byOwner))
	}
}
