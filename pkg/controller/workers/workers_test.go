package workers

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
)

func TestAWorkerThatHangsOrStopsFailsTheLivenessCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dog watchdog.Watchdog
		expect := func(want string) {
			t.Helper()
			time.Sleep(2 * watchdog.Patience)
			if err := dog.Check(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		queue := workqueue.NewTypedDelayingQueue[string]()
		release := make(chan struct{})
		go Run(ctx, &dog, "thing", queue, 2, func(ctx context.Context, item string) error {
			if item == "hangs" {
				<-release
			} else {
				<-ctx.Done()
			}
			return nil
		})
		queue.Add("waits for an answer that never comes")
		expect("")
		queue.Add("hangs")
		expect("a worker of the thing controller has been stuck for 10m0s")
		close(release)
		expect("")
		queue.ShutDown()
		expect("has stopped")
		cancel()
		expect("")
	})
}
