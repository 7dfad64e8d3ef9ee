package apply

import (
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

func TestPodsSettleOnlyByRunningWithoutARestart(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var wait settling
	for _, look := range []struct {
		second  int
		key     string
		running bool
		want    bool
	}{
		{0, "first", true, false},
		{9, "first", true, false},
		{10, "restarted", true, false},
		{20, "restarted", false, false},
		{21, "again", true, false},
		{30, "again", true, false},
		{31, "again", true, true},
	} {
		// The node's clock is a minute behind.
		runs := health.Runs{Key: look.key, AllRunning: look.running, LatestStart: start.Add(-time.Minute)}
		if got := wait.observe(runs, start.Add(time.Duration(look.second)*time.Second), 10*time.Second); got != look.want {
			t.Fatalf("at %+v, got %v", look, got)
		}
	}
	if old := (health.Runs{Key: "old", AllRunning: true, LatestStart: start}); !new(settling).observe(old, start.Add(time.Hour), 10*time.Second) {
		t.Error("pods that have run for an hour have to settle")
	}
}

func TestAWorkloadsPodsAreThoseThatItMade(t *testing.T) {
	web := manifest.ID{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
	for controller, want := range map[string]bool{"ReplicaSet web-5d8f": true, "ReplicaSet web-admin-5d8f": false, "Job web": false, "": false} {
		if got := madeBy(web, &member.Metadata{Controller: controller}); got != want {
			t.Errorf("a pod of %q: got %v", controller, got)
		}
	}
}
