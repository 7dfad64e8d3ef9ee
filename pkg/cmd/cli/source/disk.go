package source

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// disk is the files.System of the machine.
type disk struct{}

func (disk) Mode(path string) (fs.FileMode, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Mode(), nil
}

func (disk) List(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (disk) Open(path string) (io.ReadCloser, error) { return os.Open(path) }

func (disk) RealPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	// A pipe such as /dev/fd/63 has no real path.
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return path
}
