package kustomize

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

// mountPoint is where kustomize sees the repository. At the root, a path with too many ".." would stay within it.
const mountPoint = "/repository"

// mount shows a repository to kustomize, for reading only.
type mount struct {
	system files.System
	// texts has the files that are YAML, as UTF-8 with plain line ends. Any other file is given as it is.
	texts map[string][]byte
	// refusal is kept because kustomize buries it among its other attempts to load the file, or passes over it.
	refusal error
}

var _ filesys.FileSystem = (*mount)(nil)

// inside returns the path within the repository for one that kustomize uses.
func inside(mounted string) (string, error) {
	rest, isInside := strings.CutPrefix(path.Clean(mounted)+"/", mountPoint+"/")
	if !isInside {
		return "", errors.New("the path leaves the repository")
	}
	return path.Clean(rest), nil
}

// note keeps the first error other than that of a missing file, which kustomize expects as it tries several names.
func (m *mount) note(err error) error {
	if m.refusal == nil && !errors.Is(err, fs.ErrNotExist) {
		m.refusal = err
	}
	return err
}

func (m *mount) CleanedAbs(mounted string) (filesys.ConfirmedDir, string, error) {
	name, err := inside(mounted)
	if err != nil {
		return "", "", err
	}
	mode, err := m.system.Mode(name)
	if err != nil {
		return "", "", m.note(err)
	}
	resolved := path.Join(mountPoint, m.system.RealPath(name))
	if mode.IsDir() {
		return filesys.ConfirmedDir(resolved), "", nil
	}
	return filesys.ConfirmedDir(path.Dir(resolved)), path.Base(resolved), nil
}

func (m *mount) ReadFile(mounted string) ([]byte, error) {
	name, err := inside(mounted)
	if err != nil {
		return nil, err
	}
	if text, isYAML := m.texts[name]; isYAML {
		return text, nil
	}
	data, err := files.ReadFile(m.system, name)
	if err == nil {
		err = files.CheckAliases(name, data)
	}
	if err != nil {
		return nil, m.note(err)
	}
	return data, nil
}

func (m *mount) Exists(mounted string) bool {
	_, _, err := m.CleanedAbs(mounted)
	return err == nil
}

func (m *mount) IsDir(mounted string) bool {
	_, file, err := m.CleanedAbs(mounted)
	return err == nil && file == ""
}

// A build uses none of the other methods.

func (*mount) Create(string) (filesys.File, error)  { return nil, errors.ErrUnsupported }
func (*mount) Open(string) (filesys.File, error)    { return nil, errors.ErrUnsupported }
func (*mount) ReadDir(string) ([]string, error)     { return nil, errors.ErrUnsupported }
func (*mount) Glob(string) ([]string, error)        { return nil, errors.ErrUnsupported }
func (*mount) Mkdir(string) error                   { return errors.ErrUnsupported }
func (*mount) MkdirAll(string) error                { return errors.ErrUnsupported }
func (*mount) RemoveAll(string) error               { return errors.ErrUnsupported }
func (*mount) WriteFile(string, []byte) error       { return errors.ErrUnsupported }
func (*mount) Walk(string, filepath.WalkFunc) error { return errors.ErrUnsupported }
