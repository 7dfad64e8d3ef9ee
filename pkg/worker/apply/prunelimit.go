package apply

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// sampleSize is by how many of its objects a hold is known again.
const sampleSize = 4

// pruneLimit holds deletions that are too many for maxPrunes, or that follow a restore.
type pruneLimit struct {
	*scope
	judge *judge
	// hold is the hold as this sync leaves it.
	hold *v1alpha1.PruneHold
}

// applies reports whether maxPrunes or a restore has a say. A withdrawal is held by placement instead.
func (l *pruneLimit) applies() bool {
	if l.Remove {
		return false
	}
	return l.MaxPrunes != nil || l.PruneHold != nil || l.MayBeAhead
}

// whyHeld gives the reason for the hold that check has set.
func (l *pruneLimit) whyHeld() string {
	if l.MayBeAhead {
		return "the Bundle is restored from a copy that may be older than they are"
	}
	return fmt.Sprintf("spec.maxPrunes allows %d", l.hold.Allowed)
}

// check decides whether the deletions among the dropped objects are held, and returns a finding for each if so.
// It returns one too for an object of which it cannot tell yet whether it would be deleted.
func (l *pruneLimit) check(dropped []*task) []finding {
	l.hold = nil
	if !l.applies() {
		l.memory.gained = 0
		return nil
	}
	doomed, undecided := l.findDoomed(dropped)
	if len(undecided) > 0 {
		l.hold = l.PruneHold
		return undecided
	}
	digests := digestsOf(doomed)
	holdHasEnded := l.PruneHold != nil && !stillHeld(l.PruneHold, digests)
	if len(dropped) == 0 || holdHasEnded {
		// What the member has now is what later losses are measured by.
		l.memory.gained = 0
	}
	if len(doomed) <= int(l.PrunesApproved) {
		return nil
	}
	// The objects that came with the change must not make the loss look small.
	had := max(len(l.cluster.Owned(l.Owner))-int(l.memory.gained), len(doomed))
	if l.MayBeAhead {
		l.hold = holdFor(digests, had, new(intstr.FromInt32(0)), nil)
	} else {
		l.hold = holdFor(digests, had, l.MaxPrunes, l.PruneHold)
	}
	if l.hold == nil {
		return nil
	}
	heldBack := outcome{state: v1alpha1.StateRemoving, reason: v1alpha1.ReasonPrunesHeld}
	heldBack.message = fmt.Sprintf("is one of %d objects that would be deleted, and %s. "+
		"List them again, or let them go with `flotilla approve %s --prunes`",
		l.hold.Objects, l.whyHeld(), l.Owner.Args())
	findings := make([]finding, len(doomed))
	for i, id := range doomed {
		findings[i] = finding{id, heldBack}
	}
	return findings
}

// findDoomed returns the dropped objects that would be deleted, or else one of which that cannot be told yet.
func (l *pruneLimit) findDoomed(dropped []*task) (doomed []manifest.ID, undecided []finding) {
	for _, t := range dropped {
		live := l.lookup(t)
		v := l.judge.dropped(t, live)
		switch {
		case live != nil && live.Hook != "" && !l.MayBeAhead:
			// Hooks come and go with their chart, and do not count.
		case v.Reason == v1alpha1.ReasonRequestFailed, v.Reason == v1alpha1.ReasonAwaitingChart,
			v.Reason == v1alpha1.ReasonAwaitingCommit:
			return nil, []finding{{t.ID, outcomeOfDropped(v)}}
		case v.Action == verdict.Prune || live == nil:
			doomed = append(doomed, t.ID)
		default:
			t.uncounted = true
		}
	}
	return doomed, nil
}

// digestsOf returns short digests of some names, sorted.
func digestsOf(ids []manifest.ID) []string {
	digests := make([]string, len(ids))
	for i, id := range ids {
		digests[i] = fmt.Sprintf("%.3x", sha256.Sum256([]byte(id.String())))
	}
	slices.Sort(digests)
	return digests
}

func stillHeld(hold *v1alpha1.PruneHold, doomed []string) bool {
	return slices.ContainsFunc(hold.Sample, func(digest string) bool { return slices.Contains(doomed, digest) })
}

// holdFor returns the hold on the deletion of some objects, given by their digests, or nil if they are few enough.
// While objects of an earlier hold are among them, that hold's limit stands,
// so no edit ends it but one that lists them again.
func holdFor(doomed []string, had int, limit *intstr.IntOrString, earlier *v1alpha1.PruneHold) *v1alpha1.PruneHold {
	allowed := len(doomed)
	if earlier != nil && stillHeld(earlier, doomed) {
		allowed = int(earlier.Allowed)
	} else if limit != nil {
		allowed, _ = intstr.GetScaledValueFromIntOrPercent(limit, had, true) // Validation has read it.
	}
	if len(doomed) <= allowed {
		return nil
	}
	sample := slices.Clone(doomed[:min(len(doomed), sampleSize)])
	return &v1alpha1.PruneHold{Objects: int32(len(doomed)), Allowed: int32(allowed), Sample: sample}
}
