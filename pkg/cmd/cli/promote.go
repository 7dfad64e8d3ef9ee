package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type promoteVerb struct {
	*target
	wait        *waiter
	revision    int64
	yes, dryRun bool
}

func (e *env) promote() *cobra.Command {
	p := &promoteVerb{}
	cmd := &cobra.Command{
		Use:   "promote NAME",
		Short: "Give a Bundle the commits and versions that are good in another",
		Long: `Give a Bundle the commits, chart versions and image digests of a good revision of the Bundle
that its promoteFrom names. By default that is the latest one that has soaked. It first
shows what changes in each member, and asks if there is a terminal. Only what was shown
is promoted. The result is a revision, which goes through stages, checks and gates.

With --wait, the exit code is 3 at the next gate, 4 if the time is up, and 1 for any other failure.`,
		Example: `  flotilla promote web -n production --wait

  # Only see the difference
  flotilla promote web -n production --dry-run

  # An earlier revision of the other Bundle
  flotilla promote web -n production --revision 7`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkRevisions(cmd.Flags(), "revision"); err != nil {
				return err
			}
			return p.run(cmd.Context(), args[0])
		},
	}
	p.target = e.targetOf(cmd)
	p.wait = e.waiterOf(cmd)
	p.wait.stopAtGates = true
	p.wait.timeoutCode = exitTimeout
	cmd.Flags().Lookup("timeout").Usage = "how long to wait for the promotion, and then for --wait; 0 is for ever"
	cmd.Flags().Int64Var(&p.revision, "revision", 0, "the revision of the other Bundle to take")
	cmd.Flags().BoolVarP(&p.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&p.dryRun, "dry-run", false, "show the difference, and promote nothing")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "wait")
	return cmd
}

func (p *promoteVerb) run(ctx context.Context, name string) error {
	b, err := p.find(ctx, name)
	if err != nil {
		return err
	}
	ref := hub.RefTo(b)
	reviewed, err := p.send(ctx, ref, &v1alpha1.Promotion{Revision: p.revision}, metav1.DryRunAll)
	if err != nil {
		return err
	}
	offer := reviewed.Offer
	changes := view.OfferChanges(b, offer)
	if len(changes) == 0 {
		p.say("%s has all that revision %d of %s has.", ref, offer.Revision, offer.From)
		return p.wait.await(ctx, ref)
	}
	p.say("%s takes from revision %d of %s:\n\n%s", ref, offer.Revision, offer.From, p.style.Offer(changes))
	if err := p.showDifference(ctx, b, offer); err != nil || p.dryRun {
		return err
	}
	if err := p.confirmIfAttended(p.yes, "Promote this?"); err != nil {
		return err
	}
	if _, err := p.send(ctx, ref, &v1alpha1.Promotion{Revision: offer.Revision, ID: offer.ID}); err != nil {
		return err
	}
	if err := p.awaitOutcome(ctx, b, offer); err != nil {
		return err
	}
	return p.wait.await(ctx, ref)
}

func (p *promoteVerb) send(
	ctx context.Context, ref hub.Ref, promotion *v1alpha1.Promotion, dryRun ...string,
) (*v1alpha1.Promotion, error) {
	answer, err := p.hub.Promote(ctx, ref, promotion, dryRun...)
	switch {
	case apierrors.IsConflict(err):
		// The API puts words of its own before the cause, which say nothing here.
		if _, cause, found := strings.Cut(err.Error(), `": `); found {
			err = fmt.Errorf("nothing is promoted to %s: %s", ref, cause)
		}
		return nil, advise(err, "To see what waits, and why: %s versions %s", p.program, ref.Args())
	case apierrors.IsForbidden(err):
		return nil, advise(err, "The role flotilla:promoter has that right.")
	}
	return answer, err
}

// showDifference prints what a promotion would change in the members.
func (p *promoteVerb) showDifference(ctx context.Context, b *v1alpha1.Bundle, offer *v1alpha1.Offer) error {
	preview, err := wholePreview(ctx, "", p.previewsOf(hub.PromotionReview(b, offer)))
	if apierrors.IsForbidden(err) {
		p.warn("what that changes in members is not shown, as you may not preview the Bundle")
		return nil
	}
	if err != nil {
		return err
	}
	p.say("%s", cmp.Or(p.style.Diff(preview), "No object changes.\n"))
	for _, caveat := range view.Caveats(preview) {
		p.warn("%s", caveat)
	}
	if preview.Truncated {
		p.warn("%s", tooLarge)
	}
	if err := failureOf(preview); err != nil {
		// A member that is down must not keep a release from the others, so this is for the user to judge.
		p.warn("%v", err)
	}
	return ctx.Err()
}

// awaitOutcome waits until the hub has carried a request out, or has refused it.
func (p *promoteVerb) awaitOutcome(ctx context.Context, before *v1alpha1.Bundle, offer *v1alpha1.Offer) error {
	ctx, cancel := withTimeout(ctx, p.wait.timeout)
	defer cancel()
	ref := hub.RefTo(before)
	var after *v1alpha1.Bundle
	var status *v1alpha1.PromotionStatus
	err := p.hub.Follow(ctx, ref, func(b *v1alpha1.Bundle) bool {
		after = b
		status = cmp.Or(b.Status.Promotion, &v1alpha1.PromotionStatus{Refusal: "promoteFrom has been removed"})
		return status.Requested == nil
	}, p.stillWaiting)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		late := fmt.Errorf("the promotion has not been carried out after %s", p.wait.timeout)
		late = advise(late, "Flotilla goes on. To follow it: %s status %s", p.program, ref.Args())
		return exitWith(exitTimeout, late)
	case err != nil:
		return err
	case status.Refusal != "":
		return fmt.Errorf("%s was not promoted: %s", ref, status.Refusal)
	}
	p.say("%s: revision %d has what revision %d of %s has", ref, after.Status.Revision, offer.Revision, offer.From)
	return nil
}
