package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// restore takes a backup of a hub that is at work, loses all its data, and restores it.
func (r *run) restore(ctx context.Context) error {
	r.note("back up, lose the hub's data, and restore")
	if err := r.healEtcd(ctx); err != nil {
		return err
	}
	state, err := r.readHubPatiently(ctx)
	if err != nil {
		return err
	}
	// A backup leaves out a Bundle that is being deleted, and so its objects would stay.
	if len(state.bundles) > len(r.model.bundles) {
		if err := r.settle(ctx); err != nil {
			return err
		}
	}
	file := filepath.Join(r.fleet.Dir, "chaos.backup")
	if err := r.flotilla(ctx, "backup", file, "--credentials", "--overwrite"); err != nil {
		return err
	}
	if err := errors.Join(r.fleet.LoseData(ctx), r.startServers(ctx)); err != nil {
		return err
	}
	return errors.Join(r.flotilla(ctx, "restore", file), r.flotilla(ctx, "resume", "--restored"))
}

// approveRestored approves what is held only because of a restore. The run restores fresh backups,
// so these are deletions that it has asked for itself. The ledger and the audit still judge each of them.
func (r *run) approveRestored(ctx context.Context, state hubState) error {
	bundles := slices.Collect(maps.Values(state.bundles))
	for _, a := range r.apps {
		stored, err := r.readApp(ctx, a)
		if err != nil {
			return err
		}
		bundles = append(bundles, stored)
		// The withdrawals of the other Bundles are approved whatever holds them.
		if withdrawals := heldMembers(stored); len(withdrawals) > 0 && stored.Status.RestoredRevision != 0 {
			if err := r.approveIfStillHeld(ctx, stored, v1alpha1.Approval{Withdrawals: withdrawals}); err != nil {
				return err
			}
		}
	}
	for _, stored := range bundles {
		held := slices.ContainsFunc(stored.Status.Clusters, func(entry v1alpha1.ClusterStatus) bool {
			return entry.MayBeAhead && entry.Reason == v1alpha1.ReasonPrunesHeld
		})
		if !held {
			continue
		}
		if err := r.approveIfStillHeld(ctx, stored, v1alpha1.Approval{Prunes: true, Revision: stored.Status.Revision}); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) approveIfStillHeld(ctx context.Context, stored *v1alpha1.Bundle, approval v1alpha1.Approval) error {
	approval.Name = stored.Name
	switch err := sendApproval(ctx, r.api, stored.Namespace, &approval); {
	case err == nil:
		r.note("approved for the restored %s: prunes=%t withdrawals=%v", stored.Name, approval.Prunes, approval.Withdrawals)
	case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
		return fmt.Errorf("approving %s: %w", stored.Name, err)
	}
	return nil
}

func (r *run) readHubPatiently(ctx context.Context) (state hubState, _ error) {
	err := persist(ctx, func() (err error) {
		state, err = r.readHub(ctx)
		return err
	})
	return state, err
}

// flotilla runs the CLI until it succeeds.
func (r *run) flotilla(ctx context.Context, args ...string) error {
	program, err := fleet.Program("flotilla")
	if err != nil {
		return err
	}
	return persist(ctx, func() error {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env = append(os.Environ(), fleet.KubectlEnv(r.fleet.Kubeconfig)...)
		if out, err := cmd.CombinedOutput(); err != nil {
			r.note("flotilla %s: %s", args[0], out)
			return fmt.Errorf("flotilla %s: %w", args[0], err)
		}
		return nil
	})
}
