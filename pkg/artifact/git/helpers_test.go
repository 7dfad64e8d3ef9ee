package git

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/forge"
)

// fixture is a repository, and one way to reach it.
type fixture struct {
	t          *testing.T
	server     *sources.Server
	repository *sources.Repository
	access     integration.Access
	options    checkout.Options
	apps       *forge.Apps
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, options: checkout.DefaultOptions(), apps: forge.NewApps(clock.RealClock{})}
	var err error
	f.server, err = sources.StartServer(t.TempDir())
	f.check(err)
	t.Cleanup(f.server.Stop)
	f.repository, err = f.server.NewRepository("shop/web")
	f.check(err)
	f.access = sources.Access(t, f.repository.URL, f.server.Secret())
	return f
}

// overSSH has the repository reached by SSH.
func (f *fixture) overSSH(version int) *sources.SSHServer {
	server, err := sources.StartSSH(f.t.TempDir(), version)
	f.check(err)
	f.t.Cleanup(func() {
		server.Stop()
		if f.t.Failed() {
			log, _ := os.ReadFile(server.Log)
			f.t.Logf("sshd:\n%s", log)
		}
	})
	f.access = sources.Access(f.t, server.URL+f.repository.Dir, server.Secret())
	return server
}

// inEachProtocol runs a test over both transports, in both versions.
func inEachProtocol(t *testing.T, test func(t *testing.T, f *fixture)) {
	for name, prepare := range map[string]func(*fixture){
		"https2": func(*fixture) {},
		"https0": func(f *fixture) {
			f.server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				r.Header.Del("Git-Protocol")
				next.ServeHTTP(w, r)
			})
		},
		"ssh2": func(f *fixture) { f.overSSH(2) },
		"ssh0": func(f *fixture) { f.overSSH(0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			prepare(f)
			test(t, f)
		})
	}
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) git(args ...string) string {
	f.t.Helper()
	output, err := f.repository.Git(args...)
	f.check(err)
	return output
}

func (f *fixture) commit(files sources.Files) string {
	f.t.Helper()
	id, err := f.repository.Commit("Change something", files)
	f.check(err)
	return id
}

func (f *fixture) remote() *Remote {
	f.t.Helper()
	remote, err := Open(f.access, f.apps, f.options)
	f.check(err)
	return remote
}

// tryFetch opens the repository, and fetches its default branch.
func (f *fixture) tryFetch(held *checkout.Checkout) (*checkout.Checkout, error) {
	remote, err := Open(f.access, f.apps, f.options)
	if err != nil {
		return nil, err
	}
	target, err := remote.Resolve(f.t.Context(), checkout.Ref{})
	if err != nil {
		return nil, err
	}
	return remote.Fetch(f.t.Context(), target, held)
}

func (f *fixture) fetch(held *checkout.Checkout) *checkout.Checkout {
	f.t.Helper()
	fetched, err := f.tryFetch(held)
	f.check(err)
	return fetched
}

// filesOf writes a tree as the files from which it could be committed.
func filesOf(t *testing.T, top *tree.Node) sources.Files {
	all := sources.Files{}
	var add func(at string, node *tree.Node)
	add = func(at string, node *tree.Node) {
		data, err := node.Content.Bytes()
		if err != nil {
			t.Fatal(err)
		}
		switch node.Kind {
		case tree.File:
			all[at] = string(data)
		case tree.Link:
			all[at] = sources.Link(string(data))
		case tree.Submodule:
			all[at] = "(submodule)"
		case tree.Oversized:
			all[at] = "(oversized)"
		}
		for _, entry := range node.Entries {
			add(path.Join(at, entry.Name), entry.Node)
		}
	}
	add(".", top)
	return all
}

// numbered returns a text of many lines, which Git sends as a delta if it has a similar one.
func numbered(name string, lines int) string {
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "%s-%d: %d\n", name, i, i*i*7919%100_003)
	}
	return text.String()
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func wantFault(t *testing.T, err error, text string) {
	t.Helper()
	wantError(t, err, text)
	if _, isFault := errors.AsType[*checkout.Fault](err); !isFault {
		t.Errorf("%v is no fault", err)
	}
}
