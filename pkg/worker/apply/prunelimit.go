package apply

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// sampleSize is by how many of its objects a hold is known again.
const sampleSize = 4

// limitsPrunes reports whether maxPrunes or a restore has a say. A withdrawal is held by placement instead.
func (s *syncer) limitsPrunes() bool {
	return !s.Remove && (s.MaxPrunes != nil || s.PruneHold != nil || s.MayBeAhead)
}

// whyHeld gives the reason for the hold that checkPrunes has set.
func (s *syncer) whyHeld() string {
	if s.MayBeAhead {
		return "the Bundle is restored from a copy that may be older than they are"
	}
	return fmt.Sprintf("spec.maxPrunes allows %d", s.hold.Allowed)
}

// checkPrunes decides whether the deletions among the dropped objects are held, and returns a finding for each if so.
// It returns one too for an object of which it cannot tell yet whether it would be deleted.
func (s *syncer) checkPrunes(dropped []*task) (held []finding) {
	var doomed []manifest.ID
	for _, t := range dropped {
		live := s.cluster.Lookup(t.ID)
		switch action, result := s.disposal(t, live); {
		case live != nil && live.Hook != "" && !s.MayBeAhead:
		case result.reason == v1alpha1.ReasonRequestFailed || result.reason == v1alpha1.ReasonAwaitingChart:
			s.hold = s.PruneHold
			return []finding{{t.ID, result}}
		case action == v1alpha1.ActionPrune || live == nil:
			doomed = append(doomed, t.ID)
		default:
			t.uncounted = true
		}
	}
	digests := digestsOf(doomed)
	if len(dropped) == 0 || s.PruneHold != nil && !stillHeld(s.PruneHold, digests) {
		// What the member has now is what later losses are measured by.
		s.memory.gained = 0
	}
	// The objects that came with the change must not make the loss look small.
	had := max(len(s.cluster.Owned(s.Owner))-int(s.memory.gained), len(doomed))
	if s.MayBeAhead {
		s.hold = holdFor(digests, had, new(intstr.FromInt32(0)), nil)
	} else {
		s.hold = holdFor(digests, had, s.MaxPrunes, s.PruneHold)
	}
	if s.hold == nil || len(doomed) <= int(s.PrunesApproved) {
		s.hold = nil
		return nil
	}
	for _, id := range doomed {
		held = append(held, finding{id, outcome{state: v1alpha1.StateRemoving, reason: v1alpha1.ReasonPrunesHeld, message: fmt.Sprintf(
			"is one of %d objects that would be deleted, and %s. List them again, or let them go with `flotilla approve %s --prunes`",
			s.hold.Objects, s.whyHeld(), s.Owner.Args())}})
	}
	return held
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
// While objects of an earlier hold are among them, that hold's limit stands, so no edit ends it but one that lists them again.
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
	return &v1alpha1.PruneHold{Objects: int32(len(doomed)), Allowed: int32(allowed), Sample: slices.Clone(doomed[:min(len(doomed), sampleSize)])}
}
