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
	marks := map[string]mark{
		"Ready": markReady, "Waiting": markWaiting, "Suspended": markPaused, "Paused": markPaused, "Maintenance": markPaused, "Unknown": markUnknown,
	}
	m, known := marks[verdict.Word]
	if !known && verdict.Tone != view.Bad {
		m = markProgressing
	}
	return state{m, verdict.Word, verdict.Reason, verdict.Message}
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

// stateIn sums up a Bundle in one member. One that runs an earlier revision, and waits for the latest, is not shown as done.
func stateIn(c *v1alpha1.ClusterStatus) state {
	s := state{markOf(c.State), string(c.State), c.Reason, c.Message}
	switch {
	case c.State != v1alpha1.StateReady && c.State != v1alpha1.StatePending:
	case c.Reason == v1alpha1.ReasonSuspended || c.Reason == v1alpha1.ReasonMemberPaused:
		s.Mark = markPaused
	case c.Gate != nil || c.Reason == v1alpha1.ReasonWaitingForRollout || c.Reason == v1alpha1.ReasonWaitingForDependency:
		s.Mark, s.Word = markWaiting, "Waiting"
	}
	if c.Gate != nil && s.Message == "" {
		s.Reason, s.Message = "", view.GateText(c.Gate)
	}
	return s
}

// stateOfBundle gives a member's cause where the Bundle's own condition, in a rollout, says only that a stage is under way.
func stateOfBundle(b *v1alpha1.Bundle) state {
	s := stateOf(view.OfBundle(b))
	for i := 0; s.Mark == markProgressing && i < len(b.Status.Clusters); i++ {
		if c := &b.Status.Clusters[i]; c.Message != "" && stateIn(c).Mark < markWaiting {
			if !strings.Contains(s.Message, c.Message) {
				s.Message = strings.TrimPrefix(s.Message+"; ", "; ") + c.Name + ": " + c.Message
			}
			break
		}
	}
	return s
}

// delivery is a Bundle in one member.
type delivery struct {
	state
	Bundle hub.Ref
	Entry  *v1alpha1.ClusterStatus
	Link   string
}

func (s *Server) deliveryOf(ref hub.Ref, c *v1alpha1.ClusterStatus) delivery {
	return delivery{stateIn(c), ref, c, s.bundleLink(ref) + "/members/" + c.Name}
}

func worstFirst(a, b delivery) int {
	return cmp.Or(cmp.Compare(a.Mark, b.Mark), cmp.Compare(a.Entry.Name, b.Entry.Name), compareRefs(a.Bundle, b.Bundle))
}

func compareRefs(a, b hub.Ref) int { return manifest.Owner(a).Compare(manifest.Owner(b)) }

// tally counts deliveries by their marks.
type tally [markCount]int

// compare puts first the one that has more of the worst mark in which they differ.
func (t tally) compare(other tally) int { return slices.Compare(other[:markReady], t[:markReady]) }

// Ready returns how many are.
func (t tally) Ready() int { return t[markReady] }

// Total returns how many there are.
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
			width := min(x, max(least, 100*float64(count)/float64(t.Total())))
			x -= width
			segments = append(segments, segment{mark(m), x, width})
		}
	}
	return segments
}
