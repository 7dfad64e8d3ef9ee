package rollout_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/plan/rollout"
)

// relapsedWorld has a canary that was Ready, ceased to be so, and is now Ready again at the start of an hour's soak.
func relapsedWorld(t *testing.T) *world {
	w := newWorld(t, "c1", "p1")
	w.Policy.Stages[0].Soak = &metav1.Duration{Duration: time.Hour}
	w.decide()
	for _, health := range []rollout.Health{rollout.Ready, rollout.Progressing, rollout.Ready} {
		w.report(health, "c1")
		w.decide()
	}
	w.expect("21 Soaking c")
	return w
}

func TestAMemberThatKeepsRelapsingMissesItsDeadline(t *testing.T) {
	w := relapsedWorld(t)
	w.wait(40 * time.Second)
	w.report(rollout.Progressing, "c1")
	w.expect("21 Progressing c")
	w.report(rollout.Ready, "c1")
	w.expect("21 Soaking c")
	w.wait(40 * time.Second)
	w.report(rollout.Progressing, "c1")
	w.expect("21 Paused c ProgressDeadlineExceeded")
}

func TestTheDeadlineStopsOnceAMemberHasStayedReadyThroughTheSoak(t *testing.T) {
	w := relapsedWorld(t)
	w.wait(time.Hour)
	w.expect("22 Progressing p")
	w.report(rollout.Progressing, "c1")
	w.expect("22 Progressing p")
}
