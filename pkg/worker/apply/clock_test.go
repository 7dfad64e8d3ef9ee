package apply

import (
	"net/http"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/simulated"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestRetriesBackOffByTheClock(t *testing.T) {
	w := newWorld(t)
	w.requests.Before("apply settings", simulated.Fail(http.StatusBadRequest, "no"))
	w.assign(configMap("settings", "one"))
	out := w.expect(v1alpha1.StateFailed, v1alpha1.ReasonRefused, "apply settings")
	for want := firstRetry; want < 4*lastRetry; want *= 2 {
		if pause := out.RetryAt.Sub(w.clock.Now()); pause != min(want, lastRetry) {
			t.Fatalf("the retry comes after %s, want %s", pause, min(want, lastRetry))
		}
		w.clock.SetTime(out.RetryAt.Add(-time.Millisecond))
		early := Sync(t.Context(), w.cluster, w.in, w.memory)
		if sent := w.requests.Take("apply"); len(sent) > 0 || !early.RetryAt.Equal(out.RetryAt) {
			t.Fatalf("an early sync sent %q, and retries at %s", sent, early.RetryAt)
		}
		w.clock.SetTime(out.RetryAt)
		out = Sync(t.Context(), w.cluster, w.in, w.memory)
		if sent := w.requests.Take("apply"); len(sent) != 1 {
			t.Fatalf("the retry sent %q", sent)
		}
	}
}

func TestAWorkloadSettlesByTheClock(t *testing.T) {
	w := newWorld(t)
	w.in.SettleTime = time.Minute
	// With no right to list pods, the workload's own status has to last for the settle time.
	w.requests.Before("list pods", simulated.Fail(http.StatusForbidden, "no"))
	w.assign(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"replicas":1,
		"selector":{"matchLabels":{"app":"web"}},"template":{"spec":{"containers":[{"name":"web"}]}}}}`)
	w.expect(v1alpha1.StateProgressing, v1alpha1.ReasonNotReady, "apply web")
	w.restart()
	out := w.expect(v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)
	if pause := out.RetryAt.Sub(w.clock.Now()); pause != time.Minute {
		t.Fatalf("the next look comes after %s: %s", pause, out.Message)
	}
	w.clock.SetTime(out.RetryAt.Add(-time.Millisecond))
	w.expect(v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)
	w.clock.SetTime(out.RetryAt)
	w.expectReady()
}
