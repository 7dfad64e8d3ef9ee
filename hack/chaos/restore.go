package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/flotilla-dev/flotilla/hack/fleet"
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
