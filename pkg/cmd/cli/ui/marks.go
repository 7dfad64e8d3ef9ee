package ui

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// mark is a state as the page tells it, by a shape and a colour. The worst is the lowest.
type mark int

const (
	markFailed mark = iota
	markUnknown
	markDrifted
	markHeld
	markProgressing
	markWaiting
	markReturned
	markPaused
	markReady
	markCount
)

var markNames = [markCount]string{
	"failed", "unknown", "drifted", "held", "progressing", "waiting", "returned", "paused", "ready",
}

// String returns the name of its shape, and of its class in the style sheet.
func (m mark) String() string { return markNames[m] }

// state is a mark with its word, and why. The word and the cause are those of flotilla status.
type state struct {
	Mark mark
	Word string
	// Remark adds in a word or two what the word alone does not tell, such as that a member waits.
	Remark string
	Cause  cause
}

// cause is a reason, a message, or both with a colon between them.
type cause string

var leadingReason = regexp.MustCompile(`^[A-Z][A-Za-z]*(:|;|$)`)

// Reason returns the word that the cause begins with, if it has a reason.
func (c cause) Reason() string { return leadingReason.FindString(string(c)) }

// Message returns what follows the reason.
func (c cause) Message() string { return strings.TrimPrefix(string(c), c.Reason()) }

func stateOf(verdict view.Verdict) state {
	s := state{Word: verdict.Word, Cause: cause(verdict.Why())}
	switch verdict.Word {
	case "Ready":
		s.Mark = markReady
	case "Waiting":
		s.Mark = markWaiting
	case "Suspended", "Paused", "Maintenance":
		s.Mark = markPaused
	case "Unknown":
		s.Mark = markUnknown
	default:
		s.Mark = markProgressing
		if verdict.Tone == view.Bad {
			s.Mark = markFailed
		}
	}
	return s
}

func markOf(s v1alpha1.ClusterState) mark {
	switch s {
	case v1alpha1.StateReady:
		return markReady
	case v1alpha1.StateFailed, v1alpha1.StateConflict:
		return markFailed
	case v1alpha1.StateUnknown:
		return markUnknown
	case v1alpha1.StateDrifted:
		return markDrifted
	}
	return markProgressing
}

// markIn sums up a Bundle in one member. Only a member that counts as ready for the Bundle has the mark for ready.
func markIn(b *v1alpha1.Bundle, entry *v1alpha1.ClusterStatus) (_ mark, remark string) {
	plain := markOf(entry.State)
	isAtRest := entry.State == v1alpha1.StateReady || entry.State == v1alpha1.StatePending
	switch {
	case isHeld(entry):
		return min(plain, markHeld), "held"
	case !isAtRest:
		return plain, ""
	case entry.Reason == v1alpha1.ReasonSuspended:
		return markPaused, "suspended"
	case entry.Reason == v1alpha1.ReasonMemberPaused:
		return markPaused, "paused"
	case entry.Gate != nil:
		return markWaiting, "at its gate"
	case view.StoppedBy(b, entry) == v1alpha1.RolloutRolledBack:
		return markReturned, "rolled back"
	case view.StoppedBy(b, entry) == v1alpha1.RolloutPaused:
		return markPaused, "rollout paused"
	case entry.Reason == v1alpha1.ReasonWaitingForRollout, entry.Reason == v1alpha1.ReasonWaitingForDependency:
		return markWaiting, "waiting"
	case entry.Placement != v1alpha1.PlacementPlaced:
		return markProgressing, "leaving"
	case plain == markReady && entry.Revision != b.Status.Revision:
		return markWaiting, "behind"
	}
	return plain, ""
}

// isHeld reports whether a withdrawal, a prune or a change of an object is held in a member until somebody acts.
func isHeld(entry *v1alpha1.ClusterStatus) bool {
	return entry.Placement == v1alpha1.PlacementHeld ||
		entry.Reason == v1alpha1.ReasonPrunesHeld ||
		entry.Reason == v1alpha1.ReasonHeld
}

// delivery is a Bundle in one member.
type delivery struct {
	state
	Bundle hub.Ref
	Entry  *v1alpha1.ClusterStatus
	Link   string
}

func (s *Server) deliveryOf(b *v1alpha1.Bundle, entry *v1alpha1.ClusterStatus) delivery {
	ref := hub.RefTo(b)
	d := delivery{Bundle: ref, Entry: entry, Link: s.bundleLink(ref) + "/members/" + entry.Name}
	d.Mark, d.Remark = markIn(b, entry)
	d.Word = string(entry.State)
	d.Cause = cause(view.CauseIn(b, entry))
	return d
}

func worstFirst(a, b delivery) int {
	return cmp.Or(
		cmp.Compare(a.Mark, b.Mark),
		cmp.Compare(a.Entry.Name, b.Entry.Name),
		compareRefs(a.Bundle, b.Bundle),
	)
}

func compareRefs(a, b hub.Ref) int { return manifest.Owner(a).Compare(manifest.Owner(b)) }

// tally is a count of flotilla status, with a bar that shows the marks of the same deliveries.
type tally struct {
	view.Ratio
	marks [markCount]int
}

// compare puts first the one that has more of the worst mark in which they differ.
func (t tally) compare(other tally) int {
	return slices.Compare(other.marks[:markReady], t.marks[:markReady])
}

// deliveries returns how many deliveries have been marked.
func (t tally) deliveries() (total int) {
	for _, count := range t.marks {
		total += count
	}
	return total
}

// segment is a part of a bar that is 100 wide.
type segment struct {
	Mark     mark
	X, Width float64
}

// Segments returns the tally as a bar. One failure in thousands still shows.
func (t tally) Segments() (segments []segment) {
	const leastWidth = 4
	x := 100.0
	for m, count := range t.marks {
		if count == 0 {
			continue
		}
		percent := 100 * float64(count) / float64(t.deliveries())
		width := min(x, max(leastWidth, percent))
		x -= width
		segments = append(segments, segment{Mark: mark(m), X: x, Width: width})
	}
	return segments
}
