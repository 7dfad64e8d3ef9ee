package bundle

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOnlyAnEditOfTheRolloutRetriesAFailedOne(t *testing.T) {
	editRollout := func(s *v1alpha1.BundleSpec) { s.Rollout.OnFailure = v1alpha1.FailureRollback }
	for _, c := range []struct {
		phase, want v1alpha1.RolloutPhase
		edit        func(*v1alpha1.BundleSpec)
	}{
		{v1alpha1.RolloutPaused, "", editRollout},
		{v1alpha1.RolloutRolledBack, "", editRollout},
		{v1alpha1.RolloutSoaking, v1alpha1.RolloutSoaking, editRollout},
		{v1alpha1.RolloutPaused, v1alpha1.RolloutPaused, func(s *v1alpha1.BundleSpec) { s.Suspend = true }},
	} {
		old := rollingOut(&v1alpha1.RolloutStatus{Revision: 2, Phase: c.phase, Stage: "prod"})
		old.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
		b := old.DeepCopy()
		c.edit(&b.Spec)
		strategy{}.PrepareForUpdate(t.Context(), b, old)
		if r := b.Status.Rollout; r.Phase != c.want || (r.Stage == "") != (c.want == "") || b.Status.Revision != 2 || b.Generation != 1 {
			t.Errorf("%s became %+v, at revision %d and generation %d", c.phase, r, b.Status.Revision, b.Generation)
		}
		if !meta.IsStatusConditionFalse(b.Status.Conditions, v1alpha1.ConditionReady) {
			t.Error("the new generation is Ready already")
		}
		if old.Status.Rollout.Phase != c.phase || !meta.IsStatusConditionTrue(old.Status.Conditions, v1alpha1.ConditionReady) {
			t.Error("the stored object was changed in place")
		}
	}
}

func TestRollbackDefaultsToTheLastGoodRevisionBeforeTheLatest(t *testing.T) {
	for _, c := range []struct{ latest, good, want int64 }{{5, 2, 2}, {5, 5, 4}, {5, 0, 4}, {1, 1, 0}} {
		if got := previous(v1alpha1.BundleStatus{Revision: c.latest, LastGoodRevision: c.good}); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
