package delivery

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

// limitsPrunes reports whether maxPrunes has a say. A withdrawal has maxWithdrawals instead.
func (s *syncer) limitsPrunes() bool { return !s.Remove && (s.MaxPrunes != nil || s.PruneHold != nil) }

// checkPrunes decides whether the deletions among the dropped objects are held, and returns a finding for each if so.
func (s *syncer) checkPrunes(dropped []*task) (held []finding) {
	var doomed []manifest.ID
	for _, t := range dropped {
		if action, _ := s.disposal(t, s.cluster.Lookup(t.ID)); action == v1alpha1.ActionPrune {
			doomed = append(doomed, t.ID)
		}
	}
	if len(dropped) == 0 {
		s.memory.gained = 0
	}
	// The objects that came with the change must not make the loss look small.
	had := max(len(s.cluster.Owned(s.Owner))-int(s.memory.gained), len(doomed))
	if s.hold = holdFor(doomed, had, s.MaxPrunes, s.PruneHold); s.hold == nil || len(doomed) <= int(s.PrunesApproved) {
		s.hold = nil
		return nil
	}
	for _, id := range doomed {
		held = append(held, finding{id, outcome{state: v1alpha1.StateRemoving, reason: v1alpha1.ReasonPrunesHeld, message: fmt.Sprintf(
			"is one of %d objects that would be deleted, and spec.maxPrunes allows %d. List them again, or let them go with `flotilla approve %s --prunes`",
			s.hold.Objects, s.hold.Allowed, approveArguments(s.Owner))}})
	}
	return held
}

func approveArguments(owner manifest.Owner) string {
	if owner.Namespaced() {
		return owner.Name + " -n " + owner.Namespace
	}
	return owner.Name + " --cluster-scoped"
}

// holdFor returns the hold on some deletions, or nil if they are few enough. While objects of an
// earlier hold are among them, that hold's limit stands, so no edit ends it but one that lists them again.
func holdFor(doomed []manifest.ID, had int, limit *intstr.IntOrString, earlier *v1alpha1.PruneHold) *v1alpha1.PruneHold {
	digests := make([]string, len(doomed))
	for i, id := range doomed {
		digests[i] = fmt.Sprintf("%.3x", sha256.Sum256([]byte(id.Group+" "+id.String())))
	}
	slices.Sort(digests)
	allowed := len(doomed)
	if limit != nil {
		allowed, _ = intstr.GetScaledValueFromIntOrPercent(limit, had, true) // Validation has read it.
	}
	if earlier != nil && slices.ContainsFunc(earlier.Sample, func(digest string) bool { return slices.Contains(digests, digest) }) {
		allowed = int(earlier.Allowed)
	}
	if len(doomed) <= allowed {
		return nil
	}
	return &v1alpha1.PruneHold{Objects: int32(len(doomed)), Allowed: int32(allowed), Sample: digests[:min(len(digests), sampleSize)]}
}
