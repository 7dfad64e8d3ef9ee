package build

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
	"github.com/flotilla-dev/flotilla/pkg/builder/kustomize"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

// maxDataBytes is the most JSON that a Bundle holds.
const maxDataBytes = 8 << 20

func buildFolder(v *view, folder string, patterns []string, result *Result) error {
	excluded, err := newExclusion(folder, patterns)
	if err != nil {
		return err
	}
	if _, err := v.Mode(folder); err != nil {
		return err
	}
	var reader *files.Reader
	isFull := func() bool { return reader.Len() > manifest.MaxObjects }
	reader = files.NewReader(files.Options{
		System: v,
		Skip:   func(path string) bool { return excluded.covers(v, path) || isFull() },
		// Otherwise a commit that moves a file into a subfolder would prune its objects.
		Descend:             func(string) bool { return true },
		AdviseKustomization: func(inner string) string { return adviseKustomization(inner == folder) },
		AdviseChart:         func(string) string { return "name it in the Bundle's charts, or exclude it" },
		Warn: func(format string, args ...any) {
			if len(result.Warnings) < maxMessages {
				result.Warnings = append(result.Warnings, message.Shorten(fmt.Sprintf(format, args...)))
			}
		},
	})
	if hasKustomization(v, folder, excluded) {
		reader.Fail(kustomize.Build(v, folder, reader))
		reader.Fail(checkNoneExcluded(v, excluded))
	} else {
		reader.AddPath(folder)
	}
	if isFull() {
		return fmt.Errorf("has more than %d objects, which is the most that a Bundle holds", manifest.MaxObjects)
	}
	objects, err := reader.Objects()
	if err != nil {
		return err
	}
	return encode(objects, result)
}

func adviseKustomization(isTop bool) string {
	if isTop {
		return "rename the file to kustomization.yaml, since kustomize knows no other spelling"
	}
	return "give it an entry of its own in folders, and exclude it from this one"
}

func hasKustomization(v *view, folder string, excluded exclusion) bool {
	return slices.ContainsFunc(kustomize.FileNames(), func(name string) bool {
		file := path.Join(folder, name)
		if excluded.covers(v, file) {
			return false
		}
		// Any other error is one that the build will meet again, and report.
		_, err := v.Mode(file)
		return !errors.Is(err, fs.ErrNotExist)
	})
}

// checkNoneExcluded refuses a kustomization that reads a file which the Bundle means to leave out.
func checkNoneExcluded(v *view, excluded exclusion) error {
	for _, read := range v.allReads() {
		if read.Opened && excluded.covers(v, read.Path) {
			return files.Position{File: read.Path}.Errorf("is excluded, but the kustomization names it; change either")
		}
	}
	return nil
}

// encode sorts the objects by identity, so that moving one to another file changes no digest.
func encode(objects []files.Object, result *Result) error {
	if len(objects) == 0 {
		return errors.New("holds no Kubernetes objects")
	}
	slices.SortStableFunc(objects, func(a, b files.Object) int { return a.ID.Compare(b.ID) })
	for i, object := range objects {
		at := object.Position("")
		if i > 0 && objects[i-1].ID == object.ID {
			return at.Errorf("%s is also in %s; remove one, or exclude its file", object.ID, objects[i-1].Position(""))
		}
		text, err := json.Marshal(object.Content)
		if err == nil {
			text, err = manifest.Canonical(text)
		}
		if err != nil {
			return at.Errorf("%s: %w", object.ID, err)
		}
		result.Data = append(append(result.Data, text...), '\n')
		result.Positions = append(result.Positions, at)
		if len(result.Data) > maxDataBytes {
			return fmt.Errorf("its objects take more than %d MiB, which is the most that a Bundle holds",
				maxDataBytes>>20)
		}
	}
	return nil
}
