package git

import (
	"fmt"
	"strings"
	"testing"
)

// addFiles commits folders of 40 files, each of about 1 KiB.
func (f *fixture) addFiles(version string, folders int) {
	var input strings.Builder
	input.WriteString("commit refs/heads/main\ncommitter A <a@example.com> 1 +0000\ndata 0\n")
	if _, err := f.repository.Git("rev-parse", "--verify", "main"); err == nil {
		input.WriteString("from refs/heads/main^0\n")
	}
	for i := range folders * 40 {
		text := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\ndata:\n  text: |\n%s",
			i, numbered(fmt.Sprint("    ", version, i), 50))
		fmt.Fprintf(&input, "M 644 inline apps/%d/%d.yaml\ndata %d\n%s\n", i/40, i, len(text), text)
	}
	_, err := f.repository.GitWithInput(input.String(), "fast-import", "--quiet")
	f.check(err)
}

func TestACommitToOneFolderOfALargeRepositoryCostsOneSmallFetch(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addFiles("first", 500)
	held := f.fetch(nil)
	if totals := held.Tree.Totals(); totals.Entries != 20_501 || totals.Memory > 16<<20 {
		t.Errorf("the tree has %+v", totals)
	}
	f.addFiles("second", 1)
	later := f.fetch(held)
	if later.Transferred > 32<<10 || f.server.Fetches() != 2 {
		t.Errorf("%d fetches, of which the last took %d bytes", f.server.Fetches(), later.Transferred)
	}
	if !strings.Contains(filesOf(t, later.Tree.Find("apps/0"))["0.yaml"], "second") {
		t.Error("the folder has not changed")
	}
	if f.fetch(later) != later || f.server.Fetches() != 2 {
		t.Error("a poll that finds nothing new has fetched a pack")
	}
}
