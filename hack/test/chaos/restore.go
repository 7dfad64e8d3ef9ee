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
	if err := r.prepareBackup(ctx); err != nil {
		return err
	}
	if err := r.backUp(ctx); err != nil {
		return err
	}
	return r.loseAndRestore(ctx)
}

// restoreAtGate restores a backup that is older than what a gated member has approved.
// The other members return to the backup's value, and that one must not.
func (r *run) restoreAtGate(ctx context.Context) error {
	if err := r.prepareBackup(ctx); err != nil {
		return err
	}
	if err := r.ensureGate(ctx); err != nil {
		return err
	}
	if err := r.backUp(ctx); err != nil {
		return err
	}
	a := r.app(leavingApp)
	inBackup := a.value
	if err := r.release(ctx, a, newValue("v", r.next())); err != nil {
		return err
	}
	for _, member := range r.askingApproval() {
		if err := r.approveApp(ctx, a, member, true); err != nil {
			return err
		}
		awaitBriefly(func() (arrived bool) {
			r.audit.with(func() { arrived = r.audit.now[place{member, leaving}].value == a.value })
			return arrived
		})
	}
	a.value = inBackup
	return r.loseAndRestore(ctx)
}

// prepareBackup waits for the Bundles that are being deleted. A backup leaves them out, so their objects would stay.
func (r *run) prepareBackup(ctx context.Context) error {
	if err := r.healEtcd(ctx); err != nil {
		return err
	}
	state, err := r.readHubPatiently(ctx)
	if err != nil {
		return err
	}
	if len(state.bundles) > len(r.model.bundles) || r.app(leavingApp).deleted {
		return r.settle(ctx)
	}
	return nil
}

func (r *run) backupFile() string { return filepath.Join(r.fleet.Dir, "chaos.backup") }

func (r *run) backUp(ctx context.Context) error {
	r.note("back up")
	return r.flotilla(ctx, "backup", r.backupFile(), "--credentials", "--overwrite")
}

func (r *run) loseAndRestore(ctx context.Context) error {
	r.note("lose the hub's data, and restore")
	if err := errors.Join(r.fleet.LoseData(ctx), r.startServers(ctx), r.journal.CatchUp(ctx)); err != nil {
		return err
	}
	r.audit.restore()
	r.everRestored = true
	r.promotionInDoubt = true
	return errors.Join(r.flotilla(ctx, "restore", r.backupFile()), r.flotilla(ctx, "resume", "--restored"))
}

// approveRestored approves what is held only because of a restore. No backup of the run lacks an object,
// so these are deletions that it has asked for itself. The ledger and the audit still judge each of them.
func (r *run) approveRestored(ctx context.Context, state hubState) error {
	bundles := slices.Collect(maps.Values(state.bundles))
	for _, stored := range state.apps {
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
