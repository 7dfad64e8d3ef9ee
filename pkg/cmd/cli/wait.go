package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// waiter is the --wait of the verbs that change a Bundle.
type waiter struct {
	*env
	// until is the type of a condition, or "" not to wait.
	until   string
	timeout time.Duration
	// last is the Bundle as await last saw it.
	last *v1alpha1.Bundle
}

func (e *env) waiterOf(cmd *cobra.Command) *waiter {
	w := &waiter{env: e}
	choiceFlag(cmd, &w.until, "wait", "", v1alpha1.ConditionReady, "show progress until every member is this far; fail if the Bundle stalls",
		v1alpha1.ConditionReady, v1alpha1.ConditionApplied)
	cmd.Flags().DurationVar(&w.timeout, "timeout", 5*time.Minute, "how long --wait waits; 0 is for ever")
	return w
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// await reports on standard error, which leaves standard output to -o.
func (w *waiter) await(ctx context.Context, ref hub.Ref) error {
	if w.until == "" {
		return nil
	}
	ctx, cancel := withTimeout(ctx, w.timeout)
	defer cancel()
	var last *v1alpha1.Bundle
	var shown string
	start := time.Now()
	err := w.hub.Follow(ctx, ref, func(b *v1alpha1.Bundle) bool {
		last, w.last = b, b
		if line := w.errStyle.Progress(b); line != shown && b.Status.ObservedGeneration >= b.Generation {
			shown = line
			fmt.Fprintf(w.ErrOut, "%s  %s\n", w.errStyle.Paint(view.Faint, fmt.Sprintf("%5.1fs", time.Since(start).Seconds())), line)
		}
		return view.Holds(b, w.until) || view.Holds(b, v1alpha1.ConditionStalled) || b.Spec.Suspend
	}, w.stillWaiting)

	timedOut := errors.Is(err, context.DeadlineExceeded)
	if err != nil && (!timedOut || last == nil) {
		return err
	}
	if !timedOut && view.Holds(last, w.until) {
		fmt.Fprintf(w.ErrOut, "%s is %s\n", ref, w.errStyle.Paint(view.Good, w.until))
		return nil
	}
	fmt.Fprintf(w.ErrOut, "\n%s\n", w.styleFor(context.WithoutCancel(ctx), w.errStyle, ref).Bundle(last))
	if timedOut {
		return advise(fmt.Errorf("%s is not %s after %s", ref, w.until, w.timeout), "Flotilla goes on. To follow it: %s status %s --watch", w.program, ref.Args())
	}
	return fmt.Errorf("%s is %s", ref, view.OfBundle(last).Word)
}

func (e *env) stillWaiting(err error) { e.warn("%v; trying again", err) }
