package plan

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAnOutageLeavesTheBundleReadyAndIsCalledDownOnceItLasts(t *testing.T) {
	began := time.Unix(1_800_000_000, 0)
	b := &v1alpha1.Bundle{}
	setConditions(&b.Status, metav1.ConditionTrue, v1alpha1.ConditionReady, Problem{Reason: v1alpha1.ReasonSucceeded}, began)
	failing := func(reason string) v1alpha1.BundleStatus {
		status := b.Status
		failure := &v1alpha1.SourceFailure{Reason: reason, Since: metav1.NewTime(began)}
		status.Sources = []v1alpha1.SourceStatus{{Name: "app", Commit: "c1", Failure: failure}}
		return status
	}
	for after, want := range map[time.Duration]string{
		downAfter - time.Second: v1alpha1.ReasonSourceUnavailable, downAfter: v1alpha1.ReasonSourceDown,
	} {
		conditions := Followed(b, failing(v1alpha1.ReasonSourceUnavailable), false, began.Add(after)).Conditions
		reason := meta.FindStatusCondition(conditions, v1alpha1.ConditionSourcesReady).Reason
		if reason != want || !meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReady) {
			t.Errorf("after %s the conditions are %v", after, conditions)
		}
	}
	for _, status := range []v1alpha1.BundleStatus{
		Followed(b, failing(v1alpha1.ReasonSourceInvalid), false, began), Followed(b, b.Status, true, began),
	} {
		if meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady) {
			t.Errorf("the write that tells of a commit leaves the Bundle Ready: %v", status.Conditions)
		}
	}
}

func TestOneRepositoryThatIsDownIsNotHiddenByAnotherThatFailsNowAndThen(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	failingFor := func(length time.Duration) *v1alpha1.SourceFailure {
		return &v1alpha1.SourceFailure{Reason: v1alpha1.ReasonSourceUnavailable, Since: metav1.NewTime(now.Add(-length))}
	}
	var status v1alpha1.BundleStatus
	for i, step := range []struct {
		source, image *v1alpha1.SourceFailure
		want          string
	}{
		{failingFor(0), failingFor(downAfter), v1alpha1.ReasonSourceDown},
		{failingFor(0), nil, v1alpha1.ReasonSourceDown},
		{nil, nil, v1alpha1.ReasonSucceeded},
		{failingFor(0), nil, v1alpha1.ReasonSourceUnavailable},
	} {
		status.Sources = []v1alpha1.SourceStatus{{Commit: "c1", Failure: step.source}}
		status.Versions = []v1alpha1.VersionStatus{{Version: "1.0.0", Failure: step.image}}
		setSourcesCondition(&status, now)
		if got := status.Conditions[0].Reason; got != step.want {
			t.Errorf("step %d: the reason is %s, want %s", i, got, step.want)
		}
	}
}
