package sandbox

import (
	"context"
	"fmt"
	"os"

	"github.com/flotilla-dev/flotilla/pkg/builder/build"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Build runs one job of a build. The error is a *budget.LimitError if the job has passed a limit.
// Any other error says nothing of the files, and may pass.
func (r *Runner) Build(ctx context.Context, owner manifest.Owner, j build.Job) (build.Result, error) {
	leave, err := r.builds.Enter(ctx, owner.Share(), 1)
	if err != nil {
		return build.Result{}, err
	}
	defer leave()
	ended, index, err := r.runInGrowingSizes(ctx, shareOf(owner, &j), job{Build: &j}, 0)
	limits := r.pool.sizes[index]
	switch {
	case err != nil:
		return build.Result{}, err
	case ended.built != nil:
		return *ended.built, nil
	case ended.outOfMemory:
		return build.Result{}, budget.Exceeded("building it takes more than %d MiB of memory", limits.Memory>>20)
	case ended.outOfCPU:
		return build.Result{}, budget.Exceeded("building it takes more than %s of CPU time", limits.CPU)
	}
	return build.Result{}, budget.Exceeded("%s", ended.output.Failure.Message)
}

// shareOf names the jobs that may have the same process as a build. One commit often changes the folders of many
// tenants, each of whom may read all of its files. A chart's dependencies come with the credentials of one tenant.
func shareOf(owner manifest.Owner, j *build.Job) string {
	if j.Target.Kind == build.Chart {
		return owner.Share()
	}
	return fmt.Sprintf("the tree %x", j.Tree)
}

// buildQuietly is the child's part. Kustomize prints warnings, which would crowd out the words by which the parent
// knows how the child has ended.
func buildQuietly(j *build.Job) build.Result {
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = nil, nil
	defer func() { os.Stdout, os.Stderr = stdout, stderr }()
	return build.Run(*j)
}
