package apply

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// sampleSize is by how many of its objects a hold is known again.
const sampleSize = 4

// pruneLimit holds deletions that are too many for maxPrunes, that follow a restore, or that act on a fleet.
type pruneLimit struct {
	*scope
	judge *judge
	// hold is the hold as this sync leaves it.
	hold *v1alpha1.PruneHold
	// guarded is a doomed Bundle or MemberCluster whose deletion needs an approval, if there is one.
	guarded *manifest.ID
}

// applies reports whether maxPrunes or a restore has a say. A withdrawal is held by placement instead.
func (l *pruneLimit) applies() bool {
	if l.Remove {
		return false
	}
	return l.MaxPrunes != nil || l.PruneHold != nil || l.MayBeAhead
}

// isGuarded reports whether deleting an object always needs an approval, in a withdrawal or a deletion too.
func (l *pruneLimit) isGuarded(t *task) bool {
	if l.Orphan || !manifest.ActsOnFleet(t.ID.GroupKind()) {
		return false
	}
	prune := t.memory.Prune
	if live := l.lookup(t); live != nil {
		prune = live.Prune
	}
	return prune != "true"
}

// whyHeld gives the reason for the hold that check has set.
func (l *pruneLimit) whyHeld() string {
	if l.guarded != nil {
		return "deleting " + l.guarded.String() + " always needs an approval"
	}
	if l.MayBeAhead {
		return "the Bundle is restored from a copy that may be older than they are"
	}
	return fmt.Sprintf("spec.maxPrunes allows %d", l.hold.Allowed)
}

// check decides whether the deletions among the dropped objects are held, and returns a finding for each if so.
// It returns one too for an object of which it cannot tell yet whether it would be deleted.
func (l *pruneLimit) check(dropped []*task) []finding {
	l.hold = nil
	l.guarded = nil
	guarded := filter(dropped, l.isGuarded)
	if !l.applies() && len(guarded) == 0 {
		l.memory.gained = 0
		return nil
	}
	doomed, undecided := l.findDoomed(dropped)
	if len(undecided) > 0 {
		l.hold = l.PruneHold
		return undecided
	}
	l.hold = l.holdByLimit(doomed, len(dropped))
	guarded = filter(guarded, func(t *task) bool { return slices.Contains(doomed, t.ID) })
	approved := len(doomed) <= int(l.PrunesApproved) && l.PrunesApproved != assignment.RollbackPrunes
	if len(guarded) > 0 && !approved {
		l.guarded = &guarded[0].ID
		// This hold has no sample, because it sets no limit that must outlast an edit.
		l.hold = cmp.Or(l.hold, &v1alpha1.PruneHold{Objects: int32(len(doomed))})
	}
	if l.hold == nil {
		return nil
	}
	heldBack := outcome{state: v1alpha1.StateRemoving, reason: v1alpha1.ReasonPrunesHeld}
	heldBack.message = l.describeHold()
	findings := make([]finding, len(doomed))
	for i, id := range doomed {
		findings[i] = finding{id, heldBack}
	}
	return findings
}

// describeHold returns what status says of each object that is held.
func (l *pruneLimit) describeHold() string {
	subject, them := fmt.Sprintf("is one of %d objects that would be deleted", l.hold.Objects), "them"
	if l.hold.Objects == 1 {
		subject, them = "would be deleted", "it"
	}
	advice := "List " + them + " again, or let " + them + " go"
	if l.Remove {
		advice = "Let " + them + " go"
	}
	command := "flotilla approve " + l.Owner.Args() + " --prunes"
	return fmt.Sprintf("%s, and %s. %s with `%s`", subject, l.whyHeld(), advice, command)
}

// holdByLimit returns the hold that maxPrunes or a restore puts on some deletions, or nil.
func (l *pruneLimit) holdByLimit(doomed []manifest.ID, dropped int) *v1alpha1.PruneHold {
	digests := digestsOf(doomed)
	wasHeld := l.PruneHold != nil && len(l.PruneHold.Sample) > 0
	holdHasEnded := wasHeld && !stillHeld(l.PruneHold, digests)
	if dropped == 0 || holdHasEnded {
		// What the member has now is what later losses are measured by.
		l.memory.gained = 0
	}
	if !l.applies() || len(doomed) <= int(l.PrunesApproved) {
		return nil
	}
	// The objects that came with the change must not make the loss look small.
	had := max(len(l.cluster.Owned(l.Owner))-int(l.memory.gained), len(doomed))
	if l.MayBeAhead {
		return holdFor(digests, had, new(intstr.FromInt32(0)), nil)
	}
	return holdFor(digests, had, l.MaxPrunes, l.PruneHold)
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
