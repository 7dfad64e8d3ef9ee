package bundle

import (
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestABundleThatWaitsForItsChartIsNotTakenForOneThatFails(t *testing.T) {
	for cause, want := range map[error]bool{
		&plan.Wait{For: "the chart to be fetched"}:                              false,
		&plan.Problem{Reason: v1alpha1.ReasonLimitExceeded, Message: "no room"}: true,
	} {
		bundle := &v1alpha1.Bundle{}
		bundle.Generation = 1
		bundle.Status = plan.Stopped(bundle, cause, time.Now())
		if got := isStopped(bundle); got != want {
			t.Errorf("with the cause %q, stopped is %t", cause, got)
		}
	}
}
