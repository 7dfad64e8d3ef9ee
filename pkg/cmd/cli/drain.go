package cli

import (
	"context"
	"errors"
	"fmt"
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

type drainVerb struct {
	*env
	dryRun  bool
	timeout time.Duration
}

func (e *env) drain() *cobra.Command {
	d := &drainVerb{env: e}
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
		RunE:              func(cmd *cobra.Command, args []string) error { return d.run(cmd.Context(), args[0]) },
	}
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "only show what would move")
	cmd.Flags().DurationVar(&d.timeout, "timeout", defaultTimeout, "how long to wait; 0 is for ever")
	return cmd
}

func (d *drainVerb) run(ctx context.Context, name string) error {
	// A dry run comes first, so that nothing is shown for a member that cannot be drained.
	if err := d.setMaintenance(ctx, name, true, metav1.DryRunAll); err != nil {
		return err
	}
	bundles, err := d.hub.AllBundles(ctx)
	switch {
	case apierrors.IsForbidden(err) && !d.dryRun:
		d.warn("you may not list all Bundles, so what moves is neither shown nor waited for")
	case err != nil:
		return err
	default:
		fmt.Fprint(d.Out, d.style.Drain(name, bundles))
	}
	if d.dryRun {
		return nil
	}
	if err := d.setMaintenance(ctx, name, true); err != nil {
		return err
	}

	ctx, cancel := withTimeout(ctx, d.timeout)
	defer cancel()
	var failures []error
	for _, b := range bundles {
		if view.Moves(b, name) == "" {
			continue
		}
		if err := d.awaitMove(ctx, b, name); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) > 0 {
		return advise(errors.Join(failures...),
			"%[2]s is in maintenance. To see what is left: %[1]s status --member %[2]s", d.program, name)
	}
	d.say("%[2]s is in maintenance. To end that: %[1]s undrain %[2]s", d.program, name)
	return nil
}

// awaitMove waits until a Bundle is out of the way of a member's maintenance.
func (e *env) awaitMove(ctx context.Context, b *v1alpha1.Bundle, member string) error {
	ref := hub.RefTo(b)
	state := v1alpha1.MaintenanceMoving
	var gated *v1alpha1.ClusterStatus
	err := e.hub.Follow(ctx, ref, func(seen *v1alpha1.Bundle) bool {
		b = seen
		state = v1alpha1.MaintenanceSettled
		if entry := plan.Entry(&b.Status, member); entry != nil {
			state = entry.Maintenance
		}
		gated = gatedDestination(b)
		movesLater := state == v1alpha1.MaintenanceMoving && gated != nil
		return state == v1alpha1.MaintenanceSettled || state == v1alpha1.MaintenanceStuck || movesLater
	}, e.stillWaiting)
	switch {
	case errors.Is(err, hub.ErrDeleted):
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s was not seen to move in time", ref)
	case err != nil:
		return err
	case state == v1alpha1.MaintenanceMoving:
		return fmt.Errorf("%s moves later, to %s, which %s", ref, gated.Name, changepolicy.Describe(gated.Gate, ""))
	case state == v1alpha1.MaintenanceStuck && b.Spec.Suspend:
		return fmt.Errorf("%s stays in %s, because it is suspended", ref, member)
	case state == v1alpha1.MaintenanceStuck:
		return fmt.Errorf("%s stays in %s, because no other member can take over", ref, member)
	}
	e.say("%s has moved", ref)
	return nil
}

// gatedDestination returns a member that a placement by count has chosen, but that a gate keeps from getting its first
// revision. It returns nil if there is none.
func gatedDestination(b *v1alpha1.Bundle) *v1alpha1.ClusterStatus {
	if b.Spec.Placement.Count == nil {
		return nil
	}
	for i, cluster := range b.Status.Clusters {
		if cluster.Revision == 0 && cluster.Gate != nil {
			return &b.Status.Clusters[i]
		}
	}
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
			e.say("%[2]s is out of maintenance. To see it catch up: %[1]s status --member %[2]s --watch",
				e.program, args[0])
			return nil
		},
	}
}

func (e *env) setMaintenance(ctx context.Context, name string, on bool, dryRun ...string) error {
	if err := e.connect(); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"maintenance":%t}}`, on)
	options := metav1.PatchOptions{FieldManager: hub.FieldManager, DryRun: dryRun}
	member, err := e.hub.API.MemberClusters().Patch(ctx, name, types.MergePatchType, patch, options)
	switch {
	case hub.IsMissing(err):
		return e.noSuchMember(name)
	case err != nil:
		return err
	case member.Spec.Maintenance != on:
		return errors.New("the server is of a release that has no maintenance")
	}
	return nil
}
