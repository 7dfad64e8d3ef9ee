package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type deleteVerb struct {
	*target
	orphan, yes, dryRun bool
	timeout             time.Duration
}

func (e *env) deleteVerb() *cobra.Command {
	d := &deleteVerb{}
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a Bundle, after showing what goes and what stays",
		Long: `List the objects that deleting a Bundle takes out of each member (-), and those that
stay and only lose Flotilla's marks (>). Then ask, if there is a terminal, delete the
Bundle, and wait until it has left all members.

If some member cannot tell what would go, nothing is deleted without --yes.`,
		Example: `  flotilla delete web -n shop --dry-run
  flotilla delete web -n shop

  # Stop managing it, and leave all of it running
  flotilla delete web -n shop --orphan`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return d.run(cmd.Context(), args[0]) },
	}
	d.target = e.targetOf(cmd)
	cmd.Flags().BoolVar(&d.orphan, "orphan", false, "leave all objects in the members")
	cmd.Flags().BoolVarP(&d.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "only show what would go")
	cmd.Flags().DurationVar(&d.timeout, "timeout", defaultTimeout, "how long to wait; 0 is for ever")
	return cmd
}

func (d *deleteVerb) run(ctx context.Context, name string) error {
	b, err := d.find(ctx, name)
	if err != nil {
		return err
	}
	if b.Namespace == "" && !d.clusterScoped {
		// A script that runs twice must not go on from a Bundle to the ClusterBundle of the same name.
		err := fmt.Errorf("there is no Bundle %s in the context's namespace, but there is a ClusterBundle", name)
		return advise(err, "To delete that one, add --cluster-scoped.")
	}
	previewErr := d.announce(ctx, b)
	d.warnIfDelivered(hub.RefTo(b).String(), b)
	// The deletion is harmless if it leaves all objects in the members, or if it has begun already.
	harmless := d.orphan || b.Spec.DeletionPolicy == v1alpha1.DeletionOrphan || b.DeletionTimestamp != nil
	switch {
	case d.dryRun:
		return previewErr
	case previewErr != nil && !d.yes && !harmless:
		return advise(previewErr, "Nothing was changed. To delete the Bundle all the same, add --yes.")
	case previewErr != nil:
		d.warn("%v", previewErr)
	}
	if err := d.confirmIfAttended(d.yes, fmt.Sprintf("Delete %s?", hub.RefTo(b))); err != nil {
		return err
	}
	if err := d.delete(ctx, b); err != nil && !hub.IsMissing(err) {
		return err
	}
	return d.awaitGone(ctx, b)
}

// announce shows what the deletion would do. It returns an error if it cannot show that for every member.
func (d *deleteVerb) announce(ctx context.Context, stored *v1alpha1.Bundle) error {
	request := hub.EditRequest(stored)
	metav1.SetMetaDataAnnotation(&request.ObjectMeta, v1alpha1.AnnotationPreviewDeletion, "true")
	if d.orphan {
		request.Spec.DeletionPolicy = v1alpha1.DeletionOrphan
	}
	preview, err := wholePreview(ctx, "", d.previewsOf(request))
	if err != nil {
		return fmt.Errorf("finding out what would go: %w", err)
	}
	fmt.Fprint(d.Out, d.style.Deletion(preview))
	if preview.Truncated {
		d.warn("the answer was too large, and some objects are neither listed nor counted")
	}
	return failureOf(preview)
}

// delete deletes the Bundle that was shown, and no other.
func (d *deleteVerb) delete(ctx context.Context, shown *v1alpha1.Bundle) error {
	ref := hub.RefTo(shown)
	generation := shown.Generation
	return retry.RetryOnConflict(conflictBackoff, func() error {
		b, err := d.hub.Get(ctx, ref)
		if err != nil {
			return err
		}
		if b.UID != shown.UID || b.Generation != generation {
			return advise(fmt.Errorf("%s has changed meanwhile", ref), "Nothing was deleted. Run the command again.")
		}
		if d.orphan && b.Spec.DeletionPolicy != v1alpha1.DeletionOrphan {
			patch := map[string]any{
				"metadata": map[string]any{"resourceVersion": b.ResourceVersion},
				"spec":     map[string]any{"deletionPolicy": v1alpha1.DeletionOrphan},
			}
			b, err = d.hub.Patch(ctx, ref, types.MergePatchType, patch)
			if err != nil {
				return err
			}
			// A retry must not take this patch for an edit by somebody else.
			generation = b.Generation
		}
		return d.hub.Delete(ctx, b)
	})
}

func (d *deleteVerb) awaitGone(ctx context.Context, b *v1alpha1.Bundle) error {
	ctx, cancel := withTimeout(ctx, d.timeout)
	defer cancel()
	ref := hub.RefTo(b)
	last := b
	explained, toldOfGate := false, false
	err := d.hub.Follow(ctx, ref, func(seen *v1alpha1.Bundle) bool {
		last = seen
		if i := slices.IndexFunc(seen.Status.Clusters, waitsForAnotherBundle); i >= 0 && !explained {
			explained = true
			waiting := seen.Status.Clusters[i]
			d.warn("%s: %s", waiting.Name, message.Clean(waiting.Message))
		}
		if i := slices.IndexFunc(seen.Status.Clusters, waitsAtGate); i >= 0 && !toldOfGate {
			toldOfGate = true
			waiting := seen.Status.Clusters[i]
			d.warn("%s: %s; see \"%s status %s\"", waiting.Name, view.GateText(waiting.Gate), d.program, ref.Args())
		}
		createdAgain := seen.UID != b.UID
		stalled := seen.DeletionTimestamp != nil && view.Holds(seen, v1alpha1.ConditionStalled)
		return createdAgain || stalled
	}, d.stillWaiting)
	switch {
	case errors.Is(err, hub.ErrDeleted) || last.UID != b.UID:
		d.say("%s is deleted", ref)
		return nil
	case err != nil && !errors.Is(err, context.DeadlineExceeded):
		return err
	}
	d.showBundle(ctx, last)
	return advise(fmt.Errorf("%s has not left all members yet", ref),
		"Flotilla goes on. To leave the rest where it is: %s delete %s --orphan", d.program, ref.Args())
}

func waitsAtGate(entry v1alpha1.ClusterStatus) bool {
	return entry.Gate != nil && entry.Gate.Changes.Removal
}

func waitsForAnotherBundle(entry v1alpha1.ClusterStatus) bool {
	return entry.Reason == v1alpha1.ReasonAwaitingChart || entry.Reason == v1alpha1.ReasonWaitingForDependents
}
