package ui

import (
	"cmp"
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
	markProgressing
	markWaiting
	markPaused
	markReady
	markCount
)

// String returns the name of its shape, and of its class in the style sheet.
func (m mark) String() string {
	return [...]string{"failed", "unknown", "drifted", "progressing", "waiting", "paused", "ready"}[m]
}

// state is a mark with its word, and why.
type state struct {
	Mark                  mark
	Word, Reason, Message string
}

func stateOf(verdict view.Verdict) state {
	s := state{Word: verdict.Word, Reason: verdict.Reason, Message: verdict.Message}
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

// stateIn sums up a Bundle in one member.
// A member that runs an earlier revision, and waits for the latest, is not shown as done.
func stateIn(c *v1alpha1.ClusterStatus) state {
	s := state{Mark: markOf(c.State), Word: string(c.State), Reason: c.Reason, Message: c.Message}
	if c.State == v1alpha1.StateReady || c.State == v1alpha1.StatePending {
		paused := c.Reason == v1alpha1.ReasonSuspended || c.Reason == v1alpha1.ReasonMemberPaused
		waits := c.Reason == v1alpha1.ReasonWaitingForRollout || c.Reason == v1alpha1.ReasonWaitingForDependency
		if paused {
			s.Mark = markPaused
		} else if waits || c.Gate != nil {
			s.Mark = markWaiting
			s.Word = "Waiting"
		}
	}
	if c.Gate != nil && s.Message == "" {
		s.Reason = ""
		s.Message = view.GateText(c.Gate)
	}
	return s
}

// stateOfBundle sums up a Bundle. For one that is progressing it adds a member's cause, because in a rollout the
// Bundle's own condition says only that a stage is under way.
func stateOfBundle(b *v1alpha1.Bundle) state {
	s := stateOf(view.OfBundle(b))
	if s.Mark != markProgressing {
		return s
	}
	c := firstWithCause(b)
	if c != nil && !strings.Contains(s.Message, c.Message) {
		s.Message = strings.TrimPrefix(s.Message+"; ", "; ") + c.Name + ": " + c.Message
	}
	return s
}

// firstWithCause returns the first member that is worse than waiting and has a message, or nil.
func firstWithCause(b *v1alpha1.Bundle) *v1alpha1.ClusterStatus {
	for i := range b.Status.Clusters {
		c := &b.Status.Clusters[i]
		if c.Message != "" && stateIn(c).Mark < markWaiting {
			return c
		}
	}
	return nil
}

// delivery is a Bundle in one member.
type delivery struct {
	state
	Bundle hub.Ref
	Entry  *v1alpha1.ClusterStatus
	Link   string
}

func (s *Server) deliveryOf(ref hub.Ref, c *v1alpha1.ClusterStatus) delivery {
	return delivery{state: stateIn(c), Bundle: ref, Entry: c, Link: s.bundleLink(ref) + "/members/" + c.Name}
}

func worstFirst(a, b delivery) int {
	return cmp.Or(
		cmp.Compare(a.Mark, b.Mark),
		cmp.Compare(a.Entry.Name, b.Entry.Name),
		compareRefs(a.Bundle, b.Bundle),
	)
}

func compareRefs(a, b hub.Ref) int { return manifest.Owner(a).Compare(manifest.Owner(b)) }

// tally counts deliveries by their marks.
type tally [markCount]int

// compare puts first the one that has more of the worst mark in which they differ.
func (t tally) compare(other tally) int { return slices.Compare(other[:markReady], t[:markReady]) }

// Ready returns how many deliveries are Ready.
func (t tally) Ready() int { return t[markReady] }

// Total returns how many deliveries there are.
func (t tally) Total() (total int) {
	for _, count := range t {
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
	const least = 4
	x := 100.0
	for m, count := range t {
		if count > 0 {
			percent := 100 * float64(count) / float64(t.Total())
			width := min(x, max(least, percent))
			x -= width
			segments = append(segments, segment{Mark: mark(m), X: x, Width: width})
		}
	}
	return segments
}
