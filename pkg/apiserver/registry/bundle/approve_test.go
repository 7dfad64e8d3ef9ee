package bundle

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// rollingOut returns a Bundle at revision 2, with the stages canary and prod.
func rollingOut(status *v1alpha1.RolloutStatus) *v1alpha1.Bundle {
	return &v1alpha1.Bundle{
		Spec: v1alpha1.BundleSpec{Rollout: &v1alpha1.Rollout{Stages: []v1alpha1.Stage{{Name: "canary"}, {Name: "prod"}}}},
		Status: v1alpha1.BundleStatus{Revision: 2, Rollout: status, Clusters: []v1alpha1.ClusterStatus{
			{Name: "dark", Stage: "prod", State: v1alpha1.StateUnknown, Placement: v1alpha1.PlacementHeld},
			{Name: "later", Stage: v1alpha1.LastStage, State: v1alpha1.StateUnknown},
			{Name: "paused", Stage: "prod", Reason: v1alpha1.ReasonMemberPaused, Placement: v1alpha1.PlacementHeld},
			{Name: "well", Stage: "prod", State: v1alpha1.StateReady},
		}},
	}
}

func TestApprovingAStageRecordsWhatWaited(t *testing.T) {
	type approvals = []v1alpha1.StageApproval
	in := func(phase v1alpha1.RolloutPhase, reason string, given ...v1alpha1.StageApproval) *v1alpha1.RolloutStatus {
		return &v1alpha1.RolloutStatus{Revision: 2, Stage: "prod", Phase: phase, Reason: reason, Approvals: given}
	}
	earlier := v1alpha1.StageApproval{Stage: "prod", User: "first", Skipped: []string{"gone"}}
	for name, c := range map[string]struct {
		status  *v1alpha1.RolloutStatus
		stage   string
		want    approvals
		refusal string
	}{
		"the stage that waits": {status: in(v1alpha1.RolloutAwaitingApproval, ""), stage: "prod", want: approvals{{Stage: "prod", User: "me"}}},
		"a later stage skips nobody": {status: in(v1alpha1.RolloutBlocked, v1alpha1.ReasonMemberUnreachable), stage: "rest",
			want: approvals{{Stage: "rest", User: "me"}}},
		"past unreachable members": {status: in(v1alpha1.RolloutBlocked, v1alpha1.ReasonMemberUnreachable, earlier), stage: "prod",
			want: approvals{{Stage: "prod", User: "me", Skipped: []string{"dark", "gone", "paused"}}}},
		"twice":              {status: in(v1alpha1.RolloutProgressing, "", earlier), stage: "prod", want: approvals{earlier}},
		"passed":             {status: in(v1alpha1.RolloutSoaking, ""), stage: "canary", refusal: "already passed"},
		"complete":           {status: in(v1alpha1.RolloutComplete, ""), stage: "rest", refusal: "already passed"},
		"failed":             {status: in(v1alpha1.RolloutPaused, ""), stage: "prod", refusal: "has failed"},
		"unknown":            {status: in(v1alpha1.RolloutSoaking, ""), stage: "qa", refusal: "canary, prod, rest"},
		"not begun":          {stage: "prod", refusal: "not begun"},
		"an earlier rollout": {status: &v1alpha1.RolloutStatus{Revision: 1}, stage: "prod", refusal: "not begun"},
	} {
		t.Run(name, func(t *testing.T) {
			b := rollingOut(c.status)
			err := approveStage(b, &v1alpha1.Approval{Revision: 2, Stage: c.stage}, "me", metav1.Time{})
			if c.refusal != "" {
				if err == nil || !strings.Contains(err.Error(), c.refusal) {
					t.Errorf("got %v, want %q", err, c.refusal)
				}
			} else if diff := cmp.Diff(c.want, b.Status.Rollout.Approvals, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Errorf("%v (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestWithdrawalsAreApprovedOnlyAsTheExactSet(t *testing.T) {
	for names, exact := range map[string]bool{"paused dark": true, "dark": false, "dark paused well": false, "dark well": false} {
		b := rollingOut(nil)
		err := approveWithdrawals(b, &v1alpha1.Approval{Withdrawals: strings.Fields(names)}, "me", metav1.Time{})
		var want *v1alpha1.WithdrawalStatus
		if exact {
			want = &v1alpha1.WithdrawalStatus{Approval: &v1alpha1.WithdrawalApproval{User: "me", Clusters: []string{"dark", "paused"}}}
		}
		if diff := cmp.Diff(want, b.Status.Withdrawals); diff != "" || (err == nil) != exact {
			t.Errorf("%s: %v (-want +got):\n%s", names, err, diff)
		}
	}
}

func TestAStageIsNotApprovedBeforeItsChartIsFetched(t *testing.T) {
	b := rollingOut(&v1alpha1.RolloutStatus{Revision: 2, Stage: "prod", Phase: v1alpha1.RolloutAwaitingApproval})
	b.Spec.Charts = []v1alpha1.Chart{{Name: "web", Repository: "https://example.com", Chart: "app", Version: "1.0.0"}}
	approval := &v1alpha1.Approval{Revision: 2, Stage: "prod"}

	err := approveStage(b, approval, "me", metav1.Time{})
	if err == nil || !strings.Contains(err.Error(), "its chart web has not been fetched") {
		t.Errorf("without a pin, got %v", err)
	}

	b.Status.ChartPins = []v1alpha1.ChartPin{{
		Repository: "https://example.com", Chart: "app", Version: "1.0.0", Digest: "sha256:1",
		FirstRevision: 2, LastRevision: 2,
	}}
	if err := approveStage(b, approval, "me", metav1.Time{}); err != nil {
		t.Errorf("with a pin, got %v", err)
	}
}
