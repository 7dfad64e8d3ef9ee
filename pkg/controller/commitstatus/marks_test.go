package commitstatus

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/integration/forge"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestACommitFailsOnlyByItsOwnFault(t *testing.T) {
	for _, c := range []struct {
		lastGood int64
		stalled  metav1.ConditionStatus
		reason   string
		want     forge.State
	}{
		{1, metav1.ConditionFalse, v1alpha1.ReasonAwaitingApproval, forge.Pending},
		{1, metav1.ConditionTrue, v1alpha1.ReasonRolledBack, forge.Failed},
		{1, metav1.ConditionTrue, v1alpha1.ReasonSuspended, forge.Pending},
		{1, metav1.ConditionTrue, v1alpha1.ReasonSourceInvalid, forge.Pending},
		{2, metav1.ConditionTrue, v1alpha1.ReasonPrunesHeld, forge.Failed},
		{2, metav1.ConditionTrue, v1alpha1.ReasonUnhealthy, forge.Succeeded},
	} {
		status := &v1alpha1.BundleStatus{LastGoodRevision: c.lastGood, Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionReady, Reason: c.reason}, {Type: v1alpha1.ConditionStalled, Status: c.stalled},
		}}
		if got := verdictOn(status, &v1alpha1.SourcePin{FirstRevision: 2}); got.state != c.want {
			t.Errorf("%+v gives %s", c, got.state)
		}
	}
}

func TestTheWorstBundleOfANamespaceIsNamed(t *testing.T) {
	verdicts := map[string]verdict{}
	for _, c := range []struct {
		name string
		verdict
		want string
	}{
		{"b", verdict{forge.Succeeded, "Ready"}, "b: Ready"},
		{"a", verdict{forge.Succeeded, "Ready"}, "a and 1 more: Ready"},
		{"c", verdict{forge.Pending, "Frozen"}, "c: Frozen"},
		{"d", verdict{forge.Failed, "Unhealthy"}, "d: Unhealthy"},
	} {
		verdicts[c.name] = c.verdict
		if state, description := summarize(verdicts); state != c.state || description != c.want {
			t.Errorf("with %s the status is %s, %q", c.name, state, description)
		}
	}
}
