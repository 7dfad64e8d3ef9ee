package commitstatus

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/integration/forge"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// verdict is how one Bundle has fared with a commit.
// It has no message, because whoever can read the repository sees it.
type verdict struct {
	state  forge.State
	reason string
}

// mark is a verdict on a commit of a repository.
type mark struct {
	url, commit string
	verdict
	// since is when the Bundle met the commit.
	since time.Time
}

// marksOf returns a Bundle's verdict on each commit that its latest revision has, and on each that stalls it.
func marksOf(b *v1alpha1.Bundle) []mark {
	var marks []mark
	for _, reading := range artifact.Readings(&b.Spec.Content) {
		entry := artifact.EntryOf(&b.Status, reading.Name)
		failure := entry.Failure
		if failure != nil && checkout.IsCommit(failure.Commit) {
			failed := verdict{forge.Failed, failure.Reason}
			marks = append(marks, mark{reading.URL, failure.Commit, failed, failure.Since.Time})
		}
		pin := reading.PinFor(b.Status.SourcePins, b.Status.Revision)
		// The commit to which a rollback has returned has had its verdict.
		if pin != nil && entry.Held == nil && entry.ChangedAt != nil && checkout.IsCommit(pin.Commit) {
			marks = append(marks, mark{reading.URL, pin.Commit, verdictOn(&b.Status, pin), entry.ChangedAt.Time})
		}
	}
	return marks
}

func verdictOn(status *v1alpha1.BundleStatus, pin *v1alpha1.SourcePin) verdict {
	ready := cmp.Or(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady), &metav1.Condition{})
	reason := cmp.Or(ready.Reason, v1alpha1.ReasonProgressing)
	// A later commit that cannot be used, and a suspension, are no fault of this one.
	isExcused := reason == v1alpha1.ReasonSourceInvalid || reason == v1alpha1.ReasonSuspended
	switch {
	case status.LastGoodRevision >= pin.FirstRevision && reason != v1alpha1.ReasonPrunesHeld:
		return verdict{forge.Succeeded, v1alpha1.ConditionReady}
	case meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled) && !isExcused:
		return verdict{forge.Failed, reason}
	}
	return verdict{forge.Pending, reason}
}

// summarize returns the state and the description for the verdicts of some Bundles, by their names.
// It names the first that has failed, or else the first that is pending.
func summarize(verdicts map[string]verdict) (forge.State, string) {
	names := slices.Sorted(maps.Keys(verdicts))
	for _, state := range []forge.State{forge.Failed, forge.Pending} {
		i := slices.IndexFunc(names, func(name string) bool { return verdicts[name].state == state })
		if i >= 0 {
			return state, names[i] + ": " + verdicts[names[i]].reason
		}
	}
	if len(names) > 1 {
		return forge.Succeeded, fmt.Sprintf("%s and %d more: %s", names[0], len(names)-1, v1alpha1.ConditionReady)
	}
	return forge.Succeeded, names[0] + ": " + v1alpha1.ConditionReady
}
