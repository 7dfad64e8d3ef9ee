package pacing

import "time"

// Priority says how urgent a task is. Change is the most urgent.
type Priority int

const (
	// Change is for work that somebody may be waiting for.
	Change Priority = iota
	// Check is for work that is expected to confirm what status says, as after a restart.
	Check
	// Background is for work that no member waits for, such as writing a status.
	Background

	priorities
)

// Policy holds the numbers by which a Queue starts tasks.
type Policy struct {
	// Hold is for how long a running task occupies its slot at most. A task that takes longer is
	// probably waiting for a slow or dead member, and such members could fill any number of slots.
	Hold time.Duration
	// Rules has a rule for each priority.
	Rules [priorities]Rule
}

// Rule says when the tasks of one priority may start.
type Rule struct {
	// Slots is the number of occupied slots from which no task starts. Those of more urgent tasks count too.
	Slots int
	// Pause is how long the tasks go on waiting after more urgent ones have filled all of Slots.
	// It keeps them out of the short gaps in a burst.
	Pause time.Duration
	// Trickle, if set, is how often one waiting task starts in any case, so that none starves.
	Trickle time.Duration
	// TurnLength is how many tasks a flow may start in a row. Zero means one.
	TurnLength int
}

// TurnLength is how many changes a member begins in a row. Requests that follow each other on
// one connection share system calls and CPU caches, which saves about a quarter of their cost.
const TurnLength = 8

// DefaultPolicy returns the policy of a server with that many cores.
//
// If no member answers, Slots tasks start in each Hold. The cores must be able to keep up with that
// rate, or tasks that only wait for a core would be taken for stuck, and ever more would be started.
//
// The Pause of checks is several times the Hold. Changes that must connect first outlast their slots,
// and the checks would otherwise take the cores from them.
func DefaultPolicy(cores int) Policy {
	return Policy{
		Hold: 150 * time.Millisecond,
		Rules: [priorities]Rule{
			Change:     {Slots: 128 * cores, TurnLength: TurnLength},
			Check:      {Slots: 16 * cores, Pause: 500 * time.Millisecond, Trickle: 20 * time.Millisecond},
			Background: {Slots: 8, Pause: 100 * time.Millisecond, Trickle: 100 * time.Millisecond},
		},
	}
}
