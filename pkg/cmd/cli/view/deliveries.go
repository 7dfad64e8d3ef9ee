package view

import (
	"fmt"
	"iter"
	"strings"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file has the counts and the causes that flotilla status and the web page both show.

// Ratio says how many of some deliveries are Ready.
type Ratio struct{ Ready, Total int }

// String returns the ratio as in "2/3".
func (r Ratio) String() string { return fmt.Sprintf("%d/%d", r.Ready, r.Total) }

// ReadyMembers counts the members that run a Bundle's latest revision, of those that are to have the Bundle.
func ReadyMembers(b *v1alpha1.Bundle) Ratio {
	return Ratio{Ready: int(b.Status.Summary.Ready), Total: int(b.Status.Summary.Placed)}
}

// ReadyBundles counts for each member the Bundles that are Ready there, on whichever revision.
func ReadyBundles(bundles iter.Seq[*v1alpha1.Bundle]) map[string]Ratio {
	ratios := map[string]Ratio{}
	for b := range bundles {
		for i := range b.Status.Clusters {
			entry := &b.Status.Clusters[i]
			ratio := ratios[entry.Name]
			ratio.Total++
			if entry.State == v1alpha1.StateReady {
				ratio.Ready++
			}
			ratios[entry.Name] = ratio
		}
	}
	return ratios
}

// LatestRollout returns the rollout of a Bundle's latest revision, or nil. When a suspended Bundle is edited,
// its status goes on describing the rollout of an earlier revision.
func LatestRollout(b *v1alpha1.Bundle) *v1alpha1.RolloutStatus {
	rollout := b.Status.Rollout
	if rollout == nil || rollout.Revision < b.Status.Revision {
		return nil
	}
	return rollout
}

// StoppedBy returns RolledBack or Paused for a member that waits for a rollout that has failed, and will not come.
// For any other member it returns "".
func StoppedBy(b *v1alpha1.Bundle, entry *v1alpha1.ClusterStatus) v1alpha1.RolloutPhase {
	rollout := LatestRollout(b)
	if rollout == nil || entry.Reason != v1alpha1.ReasonWaitingForRollout {
		return ""
	}
	if rollout.Phase == v1alpha1.RolloutRolledBack || rollout.Phase == v1alpha1.RolloutPaused {
		return rollout.Phase
	}
	return ""
}

// CauseIn says why a Bundle is in its state in one member, and at which gate it waits there.
func CauseIn(b *v1alpha1.Bundle, entry *v1alpha1.ClusterStatus) string {
	switch StoppedBy(b, entry) {
	case v1alpha1.RolloutRolledBack:
		return fmt.Sprintf("RolledBack: it has the last good revision, because %s", rolloutFailure(b))
	case v1alpha1.RolloutPaused:
		return fmt.Sprintf("Paused: it keeps what it has, because %s", rolloutFailure(b))
	}
	cause := explained(entry.Reason, entry.Message)
	gate := entry.Gate
	switch {
	case gate == nil:
		return cause
	case entry.Reason != gate.Reason:
		return strings.TrimPrefix(cause+"; "+GateText(gate), "; ")
	case entry.Message == "":
		return GateText(gate)
	}
	return cause
}

func rolloutFailure(b *v1alpha1.Bundle) string {
	rollout := b.Status.Rollout
	if rollout.Cluster == "" {
		return fmt.Sprintf("revision %d failed", rollout.Revision)
	}
	return fmt.Sprintf("revision %d failed in %s", rollout.Revision, rollout.Cluster)
}
