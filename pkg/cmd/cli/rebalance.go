package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type rebalanceVerb struct {
	*target
	wait   *waiter
	dryRun bool
}

func (e *env) rebalance() *cobra.Command {
	r := &rebalanceVerb{}
	cmd := &cobra.Command{
		Use:   "rebalance NAME",
		Short: "Return work to preferred members now, and even out the shares",
		Long: `Do now what placement.failbackAfter would wait for, and divide the replicas as if
for the first time: by the members' present room, or by their weights.

A member gives up replicas, or its place, only once another runs them. Each move
passes through the gates of the members, and you cannot approve it yourself.`,
		Example: `  flotilla rebalance web -n shop --dry-run
  flotilla rebalance web -n shop --wait`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args[0]) },
	}
	r.target = e.targetOf(cmd)
	r.wait = e.waiterOf(cmd)
	cmd.Flags().Lookup("timeout").Usage = "how long to wait for the decision, and then for --wait; 0 is for ever"
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "only show what would move")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "wait")
	return cmd
}

func (r *rebalanceVerb) run(ctx context.Context, name string) error {
	before, err := r.find(ctx, name)
	if err != nil {
		return err
	}
	ref := hub.RefTo(before)
	if r.dryRun {
		return r.showDryRun(ctx, ref)
	}
	answer, err := r.hub.Rebalance(ctx, ref)
	if err != nil {
		return err
	}
	after, err := r.awaitDecision(ctx, ref, answer.Request)
	if err != nil {
		return err
	}
	moves := plan.MovesBetween(&before.Status, &after.Status)
	fmt.Fprint(r.Out, r.style.Moves(moves))
	switch {
	case plan.RebalanceOf(&after.Status).Waiting:
		r.say("Some moves wait for a gate or a rollout. To see which: %s status %s", r.program, ref.Args())
	case len(moves) == 0:
		r.say("Nothing moves. To see why: %s status %s --why", r.program, ref.Args())
	case r.wait.until == "":
		r.say("To follow the move: %s status %s --watch", r.program, ref.Args())
	}
	return r.wait.await(ctx, ref)
}

func (r *rebalanceVerb) showDryRun(ctx context.Context, ref hub.Ref) error {
	answer, err := r.hub.Rebalance(ctx, ref, metav1.DryRunAll)
	if err != nil {
		return err
	}
	fmt.Fprint(r.Out, r.style.Moves(answer.Moves))
	if len(answer.Moves) == 0 {
		r.say("Nothing would move. To see why: %s status %s --why", r.program, ref.Args())
	}
	for _, warning := range answer.Warnings {
		r.warn("%s", message.Clean(warning))
	}
	return nil
}

// awaitDecision returns the Bundle once its status shows what has come of a request.
func (r *rebalanceVerb) awaitDecision(ctx context.Context, ref hub.Ref, request int64) (b *v1alpha1.Bundle, _ error) {
	ctx, cancel := withTimeout(ctx, r.wait.timeout)
	defer cancel()
	err := r.hub.Follow(ctx, ref, func(seen *v1alpha1.Bundle) bool {
		b = seen
		return plan.RebalanceOf(&b.Status).Observed >= request
	}, r.stillWaiting)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, advise(fmt.Errorf("%s has not been rebalanced after %s", ref, r.wait.timeout),
			"Flotilla goes on. To follow it: %s status %s --watch", r.program, ref.Args())
	}
	return b, err
}
