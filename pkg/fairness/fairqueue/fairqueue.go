// Package fairqueue orders work so that no namespace or member can starve another.
package fairqueue

// Queue holds items in flows. The items of a flow come out in order, and the flows take turns.
// A flow that has its share of items under way misses its turns until one of them is done.
// The zero value is empty. It is not safe for concurrent use.
type Queue[Flow comparable, Item any] struct {
	// TurnLength is how many items a flow may give in a row. Zero means one.
	TurnLength int

	flows map[Flow]*flow[Item]
	// turns are the flows that have an item to give, and room for it.
	turns []Flow
	// given counts the items that the first of those has given in its present turn.
	given  int
	length int
}

type flow[Item any] struct {
	waiting        []Item
	running, share int
}

func (f *flow[Item]) ready() bool { return len(f.waiting) > 0 && f.running < f.share }

// Len returns the number of items that wait in all flows.
func (q *Queue[Flow, Item]) Len() int { return q.length }

// Ready reports whether Pop may be called.
func (q *Queue[Flow, Item]) Ready() bool { return len(q.turns) > 0 }

// Push puts an item at the end of a flow, of which at most share items are to be under way at once.
func (q *Queue[Flow, Item]) Push(name Flow, share int, item Item) {
	if q.flows == nil {
		q.flows = map[Flow]*flow[Item]{}
	}
	f := q.flows[name]
	if f == nil {
		f = &flow[Item]{share: share}
		q.flows[name] = f
	}
	wasReady := f.ready()
	f.waiting = append(f.waiting, item)
	q.length++
	if f.ready() && !wasReady {
		q.turns = append(q.turns, name)
	}
}

// Pop takes the first item of the flow whose turn it is. The item is under way until Done is called with that flow.
func (q *Queue[Flow, Item]) Pop() (Flow, Item) {
	name := q.turns[0]
	f := q.flows[name]
	item := f.waiting[0]
	clear(f.waiting[:1])
	f.waiting = f.waiting[1:]
	f.running++
	q.length--
	q.given++
	if f.ready() && q.given < q.TurnLength {
		return name, item
	}
	q.given = 0
	q.turns = q.turns[1:]
	if f.ready() {
		q.turns = append(q.turns, name)
	}
	return name, item
}

// Done ends an item that Pop returned.
func (q *Queue[Flow, Item]) Done(name Flow) {
	f := q.flows[name]
	wasReady := f.ready()
	f.running--
	if f.ready() && !wasReady {
		q.turns = append(q.turns, name)
	}
	if f.running == 0 && len(f.waiting) == 0 {
		delete(q.flows, name)
	}
	if len(q.flows) == 0 {
		// Each of thousands of members has a queue, so an empty one gives its memory back.
		q.flows = nil
		q.turns = nil
	}
}
