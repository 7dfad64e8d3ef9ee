// Package golden keeps what a release has stored in the testdata of a package, for later releases to read.
// It adds a file that is missing, and never changes one.
package golden

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Release begins the names of the files that have every field filled. Raise it with the first field that is added
// after a release is out. The tests then add a new set of those files.
const Release = "release-3"

// Read returns a file of testdata. If there is none, it adds one and fails the test, so that somebody commits it.
func Read(t *testing.T, name string, create func() []byte) []byte {
	t.Helper()
	path := filepath.Join("testdata", name)
	kept, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s was missing, and is added now; check it and commit it", path)
		kept = create()
		err = errors.Join(os.MkdirAll("testdata", 0o755), os.WriteFile(path, kept, 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	return kept
}

// Expect fails the test unless a text is what a file of testdata has.
func Expect(t *testing.T, name, got string) {
	t.Helper()
	want := Read(t, name, func() []byte { return []byte(got) })
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("users have stored what is in testdata/%s, so it must stay as it is (-stored +now):\n%s", name, diff)
	}
}
