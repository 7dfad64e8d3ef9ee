package files

import (
	"fmt"
	"io"
	"io/fs"
)

// maxFileBytes leaves room for the comments and indentation around a Bundle's 8 MiB.
const maxFileBytes = 64 << 20

// System has the files that are read: those of a disk, or of one commit. Each method follows links.
type System interface {
	// Mode tells a file from a folder.
	Mode(path string) (fs.FileMode, error)
	// List returns the names in a folder, in order.
	List(folder string) ([]string, error)
	Open(path string) (io.ReadCloser, error)
	// RealPath returns the same text for all paths that lead to one file or folder.
	RealPath(path string) string
}

// ReadFile returns the content of a file.
func ReadFile(system System, path string) ([]byte, error) {
	file, err := system.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(path, file)
}

// ReadAll reads a stream to its end, unless it is larger than any file may be.
func ReadAll(name string, stream io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stream, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > maxFileBytes {
		return nil, Position{File: name}.Errorf("is larger than %d MiB", maxFileBytes>>20)
	}
	return data, nil
}
