package build

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// These stand in files for what has no content.
const (
	submodule = "(submodule)"
	oversized = "(oversized)"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func treeOf(t testing.TB, files sources.Files) *tree.Node {
	t.Helper()
	var draft tree.Draft
	for path, text := range files {
		node := tree.NewFile(tree.File, []byte(text))
		target, isLink := sources.LinkTarget(text)
		switch {
		case isLink:
			node = tree.NewFile(tree.Link, []byte(target))
		case text == submodule:
			node = &tree.Node{Kind: tree.Submodule}
		case text == oversized:
			node = &tree.Node{Kind: tree.Oversized}
		}
		check(t, draft.Add(path, node))
	}
	top, err := draft.Tree()
	check(t, err)
	return top
}

// testBuilder passes jobs and results through gob, as a child process would.
type testBuilder struct {
	charts map[Dependency][]byte
	// runs counts the jobs, and sent their bytes.
	runs, sent int
}

func (b *testBuilder) run(_ context.Context, job Job) (Result, error) {
	var wire bytes.Buffer
	encoder, decoder := gob.NewEncoder(&wire), gob.NewDecoder(&wire)
	err := encoder.Encode(job)
	b.runs++
	b.sent += wire.Len()
	var received Job
	if err := errors.Join(err, decoder.Decode(&received)); err != nil {
		return Result{}, err
	}
	var result Result
	err = errors.Join(encoder.Encode(Run(received)), decoder.Decode(&result))
	return result, err
}

func (b *testBuilder) fetchChart(_ context.Context, dependency Dependency) ([]byte, error) {
	if b.charts[dependency] == nil {
		return nil, errors.New("the repository is down")
	}
	return b.charts[dependency], nil
}

func (b *testBuilder) build(t testing.TB, top *tree.Node, target Target, earlier *Built) *Built {
	t.Helper()
	built, err := Builder{Run: b.run, FetchChart: b.fetchChart}.Complete(t.Context(), top, target, earlier)
	check(t, err)
	return built
}

// buildApp builds the folder "app".
func buildApp(t *testing.T, files sources.Files, exclude ...string) *Built {
	t.Helper()
	return new(testBuilder).build(t, treeOf(t, files), Target{Kind: Folder, Path: "app", Exclude: exclude}, nil)
}

// namesOf returns the names of the objects, with spaces between them.
func namesOf(t *testing.T, built *Built) string {
	t.Helper()
	if len(built.Faults) > 0 {
		t.Fatal(built.Faults)
	}
	var names []string
	for text := range bytes.Lines(built.Data) {
		object, err := manifest.DecodeValue(text)
		check(t, err)
		names = append(names, manifest.Text(object.(map[string]any), "metadata", "name"))
	}
	return strings.Join(names, " ")
}

// wantFault expects the first fault to begin with a text, and none to quote the password of the tests.
func wantFault(t *testing.T, built *Built, want string) {
	t.Helper()
	got := built.Faults.Error()
	if !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") || built.Data != nil {
		t.Errorf("got %q with %d bytes, want %q", got, len(built.Data), want)
	}
}

// runTool runs a real program in a folder, which is also its home.
func runTool(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	program, err := fleet.Tool(name, "")
	check(t, err)
	var complaint bytes.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	command.Env = []string{"HOME=" + dir}
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %v: %v: %s", name, args, err, &complaint)
	}
	return string(output)
}
