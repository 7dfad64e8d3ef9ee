package fairqueue

import (
	"slices"
	"testing"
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
	q := NewTyped("", func(name string) Lane {
		switch name[0] {
		case 'r':
			return Lane{Namespace: "busy", Routine: true, Share: 1}
		case 'e':
			return Lane{Namespace: "busy", Share: 2}
		}
		return Lane{Namespace: "calm", Share: 2}
	})
	defer q.ShutDown()
	for _, name := range []string{"r1", "r2", "e1", "e2", "e3", "other"} {
		q.Add(name)
	}
	take := func(want ...string) {
		t.Helper()
		var got []string
		for q.Len() > 0 {
			name, _ := q.Get()
			got = append(got, name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	take("r1", "e1", "other", "e2")
	q.Done("e1")
	take("e3")
	q.Done("r1")
	take("r2")
}
