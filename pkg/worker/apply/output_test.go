package apply

import (
	"strings"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestRepairsBackOffInAFightAndNotAfterIt(t *testing.T) {
	var r *repairs
	now := time.Unix(1e9, 0)
	for range freeRepairs {
		if r.next().After(now) {
			t.Fatalf("repair %d has to wait", r.count+1)
		}
		r = r.withAnother(now)
	}
	for want := firstRepairDelay; want < 4*lastRepairDelay; want *= 2 {
		if got := r.next().Sub(now); got != min(want, lastRepairDelay) {
			t.Fatalf("waits %s, want %s", got, min(want, lastRepairDelay))
		}
		now = r.next()
		r = r.withAnother(now)
	}
	if !r.withAnother(now.Add(time.Hour)).next().IsZero() {
		t.Error("an hour of peace does not end the fight")
	}
}

func TestTheWorstFindingTellsWhetherAMemberIsApplied(t *testing.T) {
	report := summarize([]finding{
		{manifest.ID{Kind: "Job", Name: "a"}, outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonUnhealthy}},
		{manifest.ID{Kind: "Widget", Name: "b"}, pending(v1alpha1.ReasonKindNotServed, strings.Repeat("é", 1000))},
	})
	if assignment.Applied(report.State, report.Reason) || len(report.Message) > 2*message.MaxLength || !strings.HasSuffix(report.Message, "(and 1 more)") {
		t.Errorf("got %+v", report)
	}
}
