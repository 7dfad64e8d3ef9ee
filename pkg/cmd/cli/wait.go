package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// waiter is the verb wait, and the --wait of the verbs that change a Bundle.
type waiter struct {
	*env
	// until is the type of a condition, or "" not to wait.
	until   string
	timeout time.Duration
	// commit, if set, is what a source has to come to first.
	commit string
	// stopAtGates ends the wait when all that is left waits for a person or for its time.
	stopAtGates bool
	// timeoutCode is the exit code for running out of time, and errorCode that for an error.
	timeoutCode, errorCode int
	// last is the Bundle as await last saw it.
	last *v1alpha1.Bundle
}

func (e *env) wait() *cobra.Command {
	w := &waiter{env: e, until: v1alpha1.ConditionReady, timeoutCode: exitTimeout, errorCode: exitError}
	var throughGates bool
	cmd := &cobra.Command{
		Use:   "wait (NAME | -f DIR | -l SELECTOR | --repository URL)",
		Short: "Wait until a Bundle is Ready, and say why if it will not be",
		Long: `Show a Bundle's progress until there is an answer, which the exit code gives:

  0  it is Ready
  1  it is Stalled or suspended, or does not take the commit
  2  an error, such as a Bundle that does not exist
  3  all that is left waits for an approval, a window, or the end of a freeze or of maintenance;
     or the commit waits for somebody to promote it
  4  the time is up

Soaks and checks end by themselves, and are waited for. For several Bundles, the exit
code is the first of 2, 1, 4 and 3 that any of them has.`,
		Example: `  flotilla wait web -n shop --timeout 20m

  # After a push, for all Bundles that read the repository
  flotilla wait --repository https://git.example.com/shop/web.git --commit "$(git rev-parse HEAD)"

  # In a pipeline that may sit out a window
  flotilla wait web -n shop --through-gates --timeout 0`,
		Args: takes(0, 1),
	}
	choice := e.targetOf(cmd).choiceOf(cmd)
	cmd.Flags().StringVar(&w.commit, "commit", "", "first wait until a source has this commit, or a later one")
	choiceFlag(cmd, &w.until, "for", "", "", "how far every member has to be",
		v1alpha1.ConditionReady, v1alpha1.ConditionApplied)
	cmd.Flags().BoolVar(&throughGates, "through-gates", false, "go on waiting at a gate")
	cmd.Flags().DurationVar(&w.timeout, "timeout", defaultTimeout, "how long to wait; 0 is for ever")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		w.commit = strings.ToLower(w.commit)
		if cmd.Flags().Changed("commit") && !commitOrDigest.MatchString(w.commit) {
			return usageError(cmd,
				errors.New("--commit takes 7 to 40 digits of a commit, or the digest of an artifact"))
		}
		bundles, err := choice.namedOrChosen(cmd.Context(), args)
		if err != nil {
			return err
		}
		w.stopAtGates = !throughGates
		return w.awaitAll(cmd.Context(), refsTo(bundles))
	}
	return cmd
}

const defaultTimeout = 5 * time.Minute

func (e *env) waiterOf(cmd *cobra.Command) *waiter {
	w := &waiter{env: e, timeoutCode: exitNo, errorCode: exitNo}
	choiceFlag(cmd, &w.until, "wait", "", v1alpha1.ConditionReady,
		"show progress until every member is this far; fail if the Bundle stalls",
		v1alpha1.ConditionReady, v1alpha1.ConditionApplied)
	cmd.Flags().DurationVar(&w.timeout, "timeout", defaultTimeout, "how long --wait waits; 0 is for ever")
	return w
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// await shows progress until there is an answer. It reports on standard error, which leaves standard output to -o.
func (w *waiter) await(ctx context.Context, ref hub.Ref) error {
	if w.until == "" {
		return nil
	}
	ctx, cancel := withTimeout(ctx, w.timeout)
	defer cancel()
	w.last = nil
	if w.commit != "" {
		if err := w.awaitCommit(ctx, ref); err != nil {
			return err
		}
	}
	var shown string
	start := time.Now()
	err := w.hub.Follow(ctx, ref, func(b *v1alpha1.Bundle) bool {
		w.last = b
		line := w.errStyle.Progress(b)
		upToDate := b.Status.ObservedGeneration >= b.Generation
		if line != shown && upToDate {
			shown = line
			elapsed := fmt.Sprintf("%5.1fs", time.Since(start).Seconds())
			fmt.Fprintf(w.ErrOut, "%s  %s\n", w.errStyle.Paint(view.Faint, elapsed), line)
		}
		stopsAtGate := w.stopAtGates && view.Waits(b)
		return view.Holds(b, w.until) || isStuck(b) || stopsAtGate
	}, w.stillWaiting)

	timedOut := errors.Is(err, context.DeadlineExceeded)
	// Running out of time is an answer, unless the Bundle was never seen.
	timeoutIsAnswer := timedOut && w.last != nil
	if err != nil && !timeoutIsAnswer {
		return err
	}
	if !timedOut && view.Holds(w.last, w.until) {
		fmt.Fprintf(w.ErrOut, "%s is %s\n", ref, w.errStyle.Paint(view.Good, w.until))
		return nil
	}
	w.showBundle(ctx, w.last)
	switch {
	case timedOut:
		cause := advise(fmt.Errorf("%s is not %s after %s", ref, w.until, w.timeout),
			"Flotilla goes on. To follow it: %s status %s --watch", w.program, ref.Args())
		return exitWith(w.timeoutCode, cause)
	case isStuck(w.last):
		return exitWith(exitNo, fmt.Errorf("%s is %s", ref, view.OfBundle(w.last).Word))
	}
	return exitWith(exitGate, nil)
}

// isStuck reports whether a Bundle stays as it is until somebody acts.
func isStuck(b *v1alpha1.Bundle) bool {
	// Members go on saying that their prunes are held until they have acted on the approval.
	released := view.OfBundle(b).Reason == v1alpha1.ReasonPrunesHeld && plan.PrunesApproved(&b.Status)
	stalled := view.Holds(b, v1alpha1.ConditionStalled) && !released
	return stalled || b.Spec.Suspend
}

// showBundle explains on standard error why a wait has ended. It works even if that was for lack of time.
func (e *env) showBundle(ctx context.Context, b *v1alpha1.Bundle) {
	style := e.styleFor(context.WithoutCancel(ctx), e.errStyle, hub.RefTo(b))
	fmt.Fprintf(e.ErrOut, "\n%s\n", style.Bundle(b))
}

func (e *env) stillWaiting(err error) { e.warn("%v; trying again", err) }
