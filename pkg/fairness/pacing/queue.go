// Package pacing decides when work starts. It has one queue with priorities, in which flows take turns.
// A flow is whatever must not starve its peers, such as a member or a namespace.
//
// Without it, a change to thousands of members would hold a goroutine and buffers for
// each of its requests at once, and all other work would wait for a core behind those.
package pacing

import (
	"container/list"
	"context"
	"math"
	"sync"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/fairness/fairqueue"
)

// Queue starts tasks as its Policy allows. It has no goroutine while no task runs.
type Queue struct {
	clock clock.WithDelayedExecution
	hold  time.Duration

	mu     sync.Mutex
	levels [priorities]level
	// alarm is set while tasks wait. It rings at alarmAt.
	alarm   clock.Timer
	alarmAt time.Time
}

// level holds the tasks of one priority.
type level struct {
	Rule
	waiting fairqueue.Queue[string, func()]
	// slots has the start time of each task that occupies a slot, the oldest first.
	slots list.List
	// pausedUntil is the end of the rule's Pause, and trickleAt is when its Trickle next lets a task start.
	pausedUntil, trickleAt time.Time
}

// started is a task that has been given a slot.
type started struct {
	task  func()
	level *level
	slot  *list.Element
}

// New returns an empty queue.
func New(clock clock.WithDelayedExecution, policy Policy) *Queue {
	q := &Queue{clock: clock, hold: policy.Hold}
	for priority, rule := range policy.Rules {
		q.levels[priority].Rule = rule
		q.levels[priority].waiting.TurnLength = rule.TurnLength
	}
	return q
}

// Add has a task run on another goroutine when its turn comes. It never blocks.
func (q *Queue) Add(priority Priority, flow string, task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.clock.Now()
	level := &q.levels[priority]
	if level.waiting.Len() == 0 {
		level.trickleAt = now.Add(level.Trickle)
	}
	level.waiting.Push(flow, math.MaxInt, task)
	q.startAll(now)
}

// Wait returns when a task of that priority and flow would start, or when ctx ends.
// It is for callers that bound their own concurrency, so what they do next occupies no slot.
func (q *Queue) Wait(ctx context.Context, priority Priority, flow string) {
	if q.IsOpen(priority) {
		return
	}
	turn := make(chan struct{})
	q.Add(priority, flow, func() { close(turn) })
	select {
	case <-turn:
	case <-ctx.Done():
	}
}

// IsOpen reports whether a new task would start at once.
func (q *Queue) IsOpen(priority Priority) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.clock.Now()
	q.freeOldSlots(now)
	return q.levels[priority].waiting.Len() == 0 && q.hasRoom(priority, now)
}

// run runs a task, and then others for as long as they may start. That reuses a stack which has grown already.
func (q *Queue) run(s started) {
	defer utilruntime.HandleCrash()
	for more := true; more; {
		s.task()
		s, more = q.finish(s)
	}
}

// finish frees the slot of a task that has ended, and returns the next task for the same goroutine.
func (q *Queue) finish(ended started) (started, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.clock.Now()
	// This does nothing if the task has lost its slot already.
	ended.level.slots.Remove(ended.slot)
	next, found := q.takeNext(now)
	q.startAll(now)
	return next, found
}

// ring is called by the alarm.
func (q *Queue) ring() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.alarm = nil
	q.startAll(q.clock.Now())
}

// The methods below expect the lock to be held.

// startAll starts the tasks that may start now, and sets the alarm for the others.
func (q *Queue) startAll(now time.Time) {
	for {
		next, found := q.takeNext(now)
		if !found {
			break
		}
		go q.run(next)
	}
	q.setAlarm(now)
}

// takeNext gives a slot to the most urgent task that may start.
func (q *Queue) takeNext(now time.Time) (started, bool) {
	q.freeOldSlots(now)
	for priority := range priorities {
		level := &q.levels[priority]
		if level.waiting.Len() == 0 {
			continue
		}
		trickles := level.Trickle > 0 && !now.Before(level.trickleAt)
		if !trickles && !q.hasRoom(priority, now) {
			continue
		}
		flow, task := level.waiting.Pop()
		// Slots bound what runs, so the flow has no share to keep track of.
		level.waiting.Done(flow)
		level.trickleAt = now.Add(level.Trickle)
		slot := level.slots.PushBack(now)
		q.pauseBelow(priority, now)
		return started{task: task, level: level, slot: slot}, true
	}
	return started{}, false
}

func (q *Queue) hasRoom(priority Priority, now time.Time) bool {
	level := &q.levels[priority]
	return q.occupied(priority) < level.Slots && !now.Before(level.pausedUntil)
}

// occupied counts the slots of a priority and of all that are more urgent.
func (q *Queue) occupied(priority Priority) int {
	count := 0
	for p := Change; p <= priority; p++ {
		count += q.levels[p].slots.Len()
	}
	return count
}

// pauseBelow begins the Pause of each less urgent priority whose slots are filled from above.
func (q *Queue) pauseBelow(priority Priority, now time.Time) {
	for lower := priority + 1; lower < priorities; lower++ {
		level := &q.levels[lower]
		if q.occupied(lower-1) >= level.Slots {
			level.pausedUntil = now.Add(level.Pause)
		}
	}
}

// freeOldSlots takes the slots from the tasks that have had them for the policy's Hold. Those tasks go on.
func (q *Queue) freeOldSlots(now time.Time) {
	for priority := range priorities {
		slots := &q.levels[priority].slots
		for slots.Len() > 0 && !now.Before(q.endOf(slots.Front())) {
			slots.Remove(slots.Front())
		}
	}
}

func (q *Queue) endOf(slot *list.Element) time.Time { return slot.Value.(time.Time).Add(q.hold) }

// setAlarm sees to it that the alarm rings no later than a waiting task may start.
func (q *Queue) setAlarm(now time.Time) {
	at := q.nextChance(now)
	if at.IsZero() {
		return
	}
	if q.alarm != nil {
		if !q.alarmAt.After(at) {
			return
		}
		q.alarm.Stop()
	}
	q.alarmAt = at
	// A fake clock makes the call while it holds its own lock, which ring needs.
	q.alarm = q.clock.AfterFunc(at.Sub(now), func() { go q.ring() })
}

// nextChance returns the first moment at which time alone may let a waiting task start. It is zero if none waits.
func (q *Queue) nextChance(now time.Time) time.Time {
	var first time.Time
	consider := func(at time.Time) {
		if at.After(now) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	waiting := 0
	for priority := range priorities {
		level := &q.levels[priority]
		if level.slots.Len() > 0 {
			consider(q.endOf(level.slots.Front()))
		}
		if level.waiting.Len() > 0 {
			consider(level.pausedUntil)
			consider(level.trickleAt)
		}
		waiting += level.waiting.Len()
	}
	if waiting == 0 {
		return time.Time{}
	}
	return first
}
