package notice

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOnlyAnOutageThatLastsIsToldOf(t *testing.T) {
	with := func(reason string) *v1alpha1.Bundle {
		condition := metav1.Condition{Type: v1alpha1.ConditionSourcesReady, Status: metav1.ConditionFalse, Reason: reason}
		if reason == v1alpha1.ReasonSucceeded {
			condition.Status = metav1.ConditionTrue
		}
		return &v1alpha1.Bundle{Status: v1alpha1.BundleStatus{Conditions: []metav1.Condition{condition}}}
	}
	const works, fails, down = v1alpha1.ReasonSucceeded, v1alpha1.ReasonSourceUnavailable, v1alpha1.ReasonSourceDown
	for change, want := range map[[2]string]v1alpha1.NotificationEvent{
		{works, fails}: "", {fails, works}: "", {down, down}: "",
		{fails, down}: v1alpha1.NotifySourceDown, {down, works}: v1alpha1.NotifySourceUp,
	} {
		var got v1alpha1.NotificationEvent
		notices, _ := OfBundle(with(change[0]), with(change[1]), Stall{}, time.Time{})
		for _, one := range notices {
			got += one.Event
		}
		if got != want {
			t.Errorf("%v gives %q, want %q", change, got, want)
		}
	}
}
