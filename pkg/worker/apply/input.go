// Package apply makes one member match one assignment: it applies, adopts,
// repairs and prunes, and says how each object fared.
package apply

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
)

// Input is what Sync and Preview work from.
type Input struct {
	*assignment.Assignment
	// Rendering is what the assignment renders to. Whatever else the Bundle has in the member is pruned.
	prepare.Rendering
	// Template is the compiled revision that was rendered. It is nil if the Bundle is being removed.
	Template *template.Template
	// Clock tells the time for retries, repairs and settling. If it is nil, the real one does.
	Clock clock.PassiveClock
	// SettleTime is how long pods with no readiness probe must run before they count as Ready.
	SettleTime time.Duration
	// HandOver gives the verdict on an object that another Bundle has, or that this one is about to prune.
	HandOver func(handover.Case) handover.Verdict
	// Pace, if set, is called with the objects that are about to be applied, and may hold them back.
	Pace func(context.Context, []*manifest.Object)
	// NewMeter, if set, returns the meter for one stretch of work on a decoded object.
	NewMeter func() *budget.Meter
	// Superseded, if set, reports whether a later assignment is waiting. No write begins once it does.
	Superseded func() bool
}

// healthChecks returns those of the revision. With nil, the built-in rules apply.
func (in *Input) healthChecks() *health.Checks {
	if in.Template == nil {
		return nil
	}
	return in.Template.Health()
}

func (in *Input) now() time.Time {
	if in.Clock == nil {
		return time.Now()
	}
	return in.Clock.Now()
}
