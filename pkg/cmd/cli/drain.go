package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) drain() *cobra.Command {
	var dryRun bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Put a member in maintenance, and move away what can move",
		Long: `Show what will move, set spec.maintenance, and wait until it has moved. Divided
replicas and placements by count go to other members, and leave this one once they
run there. All else keeps running. Until "undrain", the member gets no new revision.

It fails if something has nowhere to go. That goes on running, and the member is in
maintenance all the same.`,
		Example: `  flotilla drain eu-1 --dry-run
  flotilla drain eu-1`,
		Args:              takes(1, 1),
		ValidArgsFunction: e.completeMembers,
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would move")
	cmd.Flags().DurationVar(&timeout, "timeout", defaultTimeout, "how long to wait; 0 is for ever")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, name := cmd.Context(), args[0]
		if err := e.setMaintenance(ctx, name, true, metav1.DryRunAll); err != nil {
			return err
		}
		bundles, err := e.hub.AllBundles(ctx)
		switch {
		case apierrors.IsForbidden(err) && !dryRun:
			e.warn("you may not list all Bundles, so what moves is neither shown nor waited for")
		case err != nil:
			return err
		default:
			fmt.Fprint(e.Out, e.style.Drain(name, bundles))
		}
		if dryRun {
			return nil
		}
		if err := e.setMaintenance(ctx, name, true); err != nil {
			return err
		}
		ctx, cancel := withTimeout(ctx, timeout)
		defer cancel()
		var failures []error
		for _, b := range slices.DeleteFunc(bundles, func(b *v1alpha1.Bundle) bool { return view.Moves(b, name) == "" }) {
			failures = append(failures, e.awaitMove(ctx, b, name))
		}
		if err := errors.Join(failures...); err != nil {
			return advise(err, "%[2]s is in maintenance. To see what is left: %[1]s status --member %[2]s", e.program, name)
		}
		e.say("%[2]s is in maintenance. To end that: %[1]s undrain %[2]s", e.program, name)
		return nil
	}
	return cmd
}

// awaitMove waits until a Bundle is out of the way of a member's maintenance.
func (e *env) awaitMove(ctx context.Context, b *v1alpha1.Bundle, member string) error {
	ref, state, closed := hub.RefTo(b), v1alpha1.MaintenanceMoving, -1
	err := e.hub.Follow(ctx, ref, func(seen *v1alpha1.Bundle) bool {
		b, state = seen, v1alpha1.MaintenanceSettled
		if entry := plan.Entry(&b.Status, member); entry != nil {
			state = entry.Maintenance
		}
		closed = slices.IndexFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool {
			return b.Spec.Placement.Count != nil && c.Revision == 0 && c.Gate != nil
		})
		return state == v1alpha1.MaintenanceSettled || state == v1alpha1.MaintenanceStuck || state == v1alpha1.MaintenanceMoving && closed >= 0
	}, e.stillWaiting)
	switch {
	case errors.Is(err, hub.ErrDeleted):
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s was not seen to move in time", ref)
	case err != nil:
		return err
	case state == v1alpha1.MaintenanceMoving:
		return fmt.Errorf("%s moves later, to %s, which %s", ref, b.Status.Clusters[closed].Name, changepolicy.Describe(b.Status.Clusters[closed].Gate, ""))
	case state == v1alpha1.MaintenanceStuck && b.Spec.Suspend:
		return fmt.Errorf("%s stays in %s, because it is suspended", ref, member)
	case state == v1alpha1.MaintenanceStuck:
		return fmt.Errorf("%s stays in %s, because no other member can take over", ref, member)
	}
	e.say("%s has moved", ref)
	return nil
}

func (e *env) undrain() *cobra.Command {
	return &cobra.Command{
		Use:   "undrain NAME",
		Short: "End a member's maintenance",
		Long: `Let a member catch up with the revisions that it has missed, through its own gates, and
take its share of divided replicas again. A placement by count stays where it has moved.`,
		Example:           `  flotilla undrain eu-1`,
		Args:              takes(1, 1),
		ValidArgsFunction: e.completeMembers,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := e.setMaintenance(cmd.Context(), args[0], false); err != nil {
				return err
			}
			e.say("%[2]s is out of maintenance. To see it catch up: %[1]s status --member %[2]s --watch", e.program, args[0])
			return nil
		},
	}
}

func (e *env) setMaintenance(ctx context.Context, name string, on bool, dryRun ...string) error {
	if err := e.connect(); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"maintenance":%t}}`, on)
	member, err := e.hub.API.MemberClusters().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: hub.FieldManager, DryRun: dryRun})
	switch {
	case hub.IsMissing(err):
		return e.noSuchMember(name)
	case err == nil && member.Spec.Maintenance != on:
		return errors.New("the server is of a release that has no maintenance")
	}
	return err
}
