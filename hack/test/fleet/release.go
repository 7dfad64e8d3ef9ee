package fleet

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrNoHistory says that the checkout lacks a commit, as a shallow clone or an unpacked archive does.
var ErrNoHistory = errors.New("the checkout's history lacks the commit")

// Release is a version of Flotilla. The zero value is the checkout's.
type Release struct {
	// Bin is the folder of its programs, and Chart that of its chart.
	Bin, Chart string

	// source is the top of its tree.
	source string
}

// buildCommit is given a commit and a folder. For as long as the libraries that decide what is stored are the
// same as today's, it takes today's versions of all others, which saves compiling all of Kubernetes a second time.
const buildCommit = `mkdir -p "$2"
git archive "$1" | tar -x -C "$2"
storage() { grep -E 'k8s.io/apiserver |go.etcd.io/etcd/server/' "$1"; }
if [[ $(storage go.mod) == "$(storage "$2/go.mod")" ]]; then cp go.mod go.sum "$2"; fi
cd "$2"
go build -buildvcs=false -o .bin/ ./cmd/...`

// BuildRelease builds a commit of the checkout's history, under .bin.
func BuildRelease(ctx context.Context, commit string) (Release, error) {
	root, err := Root()
	if err != nil {
		return Release{}, err
	}
	if exec.CommandContext(ctx, "git", "-C", root, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		return Release{}, ErrNoHistory
	}
	// The folder is always the same, because Go's build cache goes by it.
	dir := filepath.Join(root, ".bin", commit)
	build := exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", buildCommit, "bash", commit, dir)
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	_, err = output(build)
	return Release{Bin: filepath.Join(dir, ".bin"), Chart: filepath.Join(dir, "artifacts", "chart"), source: dir}, err
}

func (r Release) program(name string) (string, error) {
	if r.Bin == "" {
		return Program(name)
	}
	return filepath.Join(r.Bin, name), nil
}

// SwitchTo does what helm upgrade does for a hub with one server. It applies another chart and replaces the server,
// whose data stays. args are as for Server.Start.
func (f *Fleet) SwitchTo(ctx context.Context, release Release, args ...string) error {
	f.options.Release = release
	if err := errors.Join(f.install(ctx, f.Server.port), f.Server.Stop()); err != nil {
		return err
	}
	return f.Server.Start(ctx, args...)
}
