package build

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

func FuzzAFolderGivesFaultsOrObjectsThatReadBackTheSame(f *testing.F) {
	f.Add(configMap("b") + "---\n" + configMap("a") + "data: {a: \"1\"}\n")
	f.Add(`{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"a/v1","kind":"W","metadata":{"name":"a"},"n":1e3}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		built := buildApp(t, sources.Files{"app/a.yaml": "\n" + text})
		if (len(built.Faults) == 0) == (len(built.Data) == 0) {
			t.Fatalf("it gives %q, with the faults %q", built.Data, built.Faults)
		}
		if len(built.Faults) > 0 {
			return
		}
		again := buildApp(t, sources.Files{"app/moved/b.json": string(built.Data)})
		if !bytes.Equal(again.Data, built.Data) || len(built.Positions) != bytes.Count(built.Data, []byte("\n")) {
			t.Fatalf("%q becomes %q, with the faults %q", built.Data, again.Data, again.Faults)
		}
	})
}

// The judge is os.Root on a real folder, which follows links as the kernel does but never out of that folder.
func FuzzALinkLeadsWhereItDoesOnADisk(f *testing.F) {
	f.Add("b", "../one", "a/near/file")
	f.Add("..", "near/../..", "a/far/file")
	f.Add("b/../far", "./b//", "a/near/file")
	f.Fuzz(func(t *testing.T, near, far, name string) {
		name, err := CleanPath(name)
		if err != nil {
			t.Skip()
		}
		files := sources.Files{
			"file": "top", "one/file": "one", "a/b/file": "b", "a/near": sources.Link(near), "a/far": sources.Link(far),
		}
		dir := filepath.Join(t.TempDir(), "repository")
		if files.Write(dir) != nil {
			t.Skip()
		}
		root, err := os.OpenRoot(dir)
		check(t, err)
		defer root.Close()
		want, judgeErr := root.ReadFile(name)

		excerpt := tree.NewExcerpt(treeOf(t, files))
		excerpt.Add(tree.Read{Path: ".", Opened: true})
		got, err := newView(excerpt.Top).read(name)
		escapes := judgeErr != nil && strings.Contains(judgeErr.Error(), "escapes")
		if judgeErr == nil && !bytes.Equal(got, want) || escapes && err == nil {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, judgeErr)
		}
	})
}

// matchesByTrying says in the plainest and slowest way whether steps match all of some names.
func matchesByTrying(steps, names []string) bool {
	if len(steps) == 0 {
		return len(names) == 0
	}
	if steps[0] == "**" {
		return matchesByTrying(steps[1:], names) || len(names) > 0 && matchesByTrying(steps, names[1:])
	}
	if len(names) == 0 {
		return false
	}
	matched, _ := path.Match(steps[0], names[0])
	return matched && matchesByTrying(steps[1:], names[1:])
}

func FuzzAPatternExcludesWhatItMatchesAndAllBelow(f *testing.F) {
	f.Add("*.example.yaml", "a/b.example.yaml")
	f.Add("/a/**/[bc]?", "a/x/y/b1/z")
	f.Fuzz(func(t *testing.T, pattern, file string) {
		steps, names := stepsOf(pattern), strings.Split(file, "/")
		if CheckPattern(pattern) != nil || len(steps) > 6 || len(names) > 6 {
			t.Skip()
		}
		want := false
		for n := range names {
			want = want || matchesByTrying(steps, names[:n+1])
		}
		if matchesStart(steps, names) != want {
			t.Fatalf("it should be excluded: %t", want)
		}
	})
}
