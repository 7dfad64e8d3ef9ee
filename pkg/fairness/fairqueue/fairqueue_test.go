package fairqueue

import (
	"slices"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func popAll(q *Queue[byte, string]) (items []string) {
	for q.Ready() {
		_, item := q.Pop()
		items = append(items, item)
	}
	return items
}

func TestFlowsTakeTurnsWithinTheirShares(t *testing.T) {
	var q Queue[byte, string]
	for _, item := range []string{"a1", "a2", "a3", "a4", "b1", "c1", "c2"} {
		q.Push(item[0], 2, item)
	}
	if got, want := popAll(&q), []string{"a1", "b1", "c1", "a2", "c2"}; !slices.Equal(got, want) || q.Len() != 2 {
		t.Errorf("got %v and %d left, want %v and 2", got, q.Len(), want)
	}
	q.Done('b')
	q.Done('a')
	if got := popAll(&q); !slices.Equal(got, []string{"a3"}) {
		t.Errorf("with one of its items done, the flow gave %v", got)
	}
	q.Done('a')
	popAll(&q)
	for _, flow := range []byte("aacc") {
		q.Done(flow)
	}
	if q.flows != nil {
		t.Errorf("an idle queue holds %v", q.flows)
	}
}

func TestAnEditPassesRoutineWorkAndAnotherNamespacePassesBoth(t *testing.T) {
	q := NewWorkqueue("", Shares{Changes: 2, Routine: 1, IsRoutine: func(o manifest.Owner) bool { return o.Name[0] == 'r' }})
	defer q.ShutDown()
	for _, name := range []string{"r1", "r2", "e1", "e2", "e3"} {
		q.Add(manifest.Owner{Namespace: "busy", Name: name})
	}
	q.Add(manifest.Owner{Namespace: "calm", Name: "other"})
	take := func(want ...string) {
		t.Helper()
		var got []string
		for q.Len() > 0 {
			owner, _ := q.Get()
			got = append(got, owner.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	take("r1", "e1", "other", "e2")
	q.Done(manifest.Owner{Namespace: "busy", Name: "e1"})
	take("e3")
	q.Done(manifest.Owner{Namespace: "busy", Name: "r1"})
	take("r2")
}
