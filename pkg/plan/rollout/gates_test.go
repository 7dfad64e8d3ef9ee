package rollout_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/pkg/plan/rollout"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var frozen = &rollout.Gate{GateStatus: v1alpha1.GateStatus{Reason: v1alpha1.ReasonFrozen}}

// newCheckedWorld has a canary that is Ready on revision 2, with one check.
func newCheckedWorld(t *testing.T, soak time.Duration, failureLimit int32) *world {
	w := newWorld(t, "c1", "p1")
	w.Policy.OnFailure = v1alpha1.FailureRollback
	w.Policy.Stages[0].Soak = &metav1.Duration{Duration: soak}
	w.Policy.Stages[0].Checks = []v1alpha1.Check{{Name: "errors", FailureLimit: failureLimit}}
	w.decide()
	w.report(rollout.Ready, "c1")
	w.decide()
	return w
}

// sample plays the sampler, which begins with what status has.
func (w *world) sample(verdict v1alpha1.CheckVerdict) {
	key := analysis.KeyOf(w.Revision, "c", "c1", w.Policy.Stages[0].Checks[0])
	tally, running := w.Samples[key]
	if !running && len(w.Status.Checks) > 0 {
		tally.CheckStatus = w.Status.Checks[0]
	}
	w.Samples = map[analysis.Key]analysis.Tally{key: tally.Add(key, analysis.Sample{Verdict: verdict}, w.Now)}
}

func TestAStageNeedsAPassAtTheEndOfItsSoak(t *testing.T) {
	w := newCheckedWorld(t, time.Hour, 0)
	w.sample(v1alpha1.CheckPassed)
	w.expect("21 Soaking c")
	w.wait(time.Hour)
	w.expect("21 Checking c")
	w.sample(v1alpha1.CheckUnknown)
	w.expect("21 Checking c")
	w.sample(v1alpha1.CheckPassed)
	w.expect("22 Progressing p")
}

func TestARestartForgivesNoFailedSample(t *testing.T) {
	w := newCheckedWorld(t, time.Hour, 1)
	w.sample(v1alpha1.CheckFailed)
	w.expect("21 Soaking c")
	w.Samples = nil
	w.expect("21 Soaking c")
	w.sample(v1alpha1.CheckFailed)
	w.expect("11 RolledBack c CheckFailed")
}

func TestACheckWithNoVerdictFailsAtTheDeadlineButNotForTheHubsAbsence(t *testing.T) {
	w := newCheckedWorld(t, 0, 0)
	w.sample(v1alpha1.CheckUnknown)
	if w.expect("21 Checking c"); !w.requests[0].Deadline.Equal(w.Now.Add(time.Minute)) {
		t.Errorf("a last sample is asked for at %v", w.requests[0].Deadline)
	}
	w.wait(time.Hour)
	w.expect("21 Checking c")
	w.Samples = nil
	w.expect("21 Checking c")
	w.sample(v1alpha1.CheckUnknown)
	w.expect("11 RolledBack c CheckUnknown")
}

func TestAnEmergencyPassesSoaksChecksAndApprovalsButNotAFailure(t *testing.T) {
	w := newCheckedWorld(t, time.Hour, 0)
	w.Policy.Stages[1].Approval = true
	w.Emergency = true
	w.expect("22 Progressing p")
	w.report(rollout.Failed, "p1")
	w.expect("11 RolledBack p MemberFailed")
}

func TestAGatedMemberBlocksItsStageButNotItsNeighbours(t *testing.T) {
	w := newWorld(t, "c1", "c2", "p1")
	w.member("c1").Gate = frozen
	w.expect("121 Progressing c")
	w.report(rollout.Ready, "c2")
	w.wait(time.Hour)
	w.expect("121 Waiting c Frozen")
	w.member("c1").Gate = nil
	w.expect("221 Progressing c")
	// A move that has begun finishes.
	w.member("c1").Gate = frozen
	w.report(rollout.Ready, "c1")
	w.expect("222 Progressing p")
}

func TestAMemberInMaintenanceIsLeftOutUnlessItIsAllThatAStageHas(t *testing.T) {
	w := newWorld(t, "c1", "p1", "p2")
	for _, name := range []string{"c1", "p1"} {
		w.member(name).Maintenance = true
		w.member(name).Gate = &rollout.Gate{GateStatus: v1alpha1.GateStatus{Reason: v1alpha1.ReasonMaintenance}}
	}
	w.expect("111 Waiting c Maintenance")
	w.approve("c", "c1")
	w.expect("112 Progressing p")
	w.report(rollout.Ready, "p2")
	w.expect("112 Complete")
	w.member("p1").Maintenance = false
	w.member("p1").Gate = nil
	w.expect("122 Complete")
}
