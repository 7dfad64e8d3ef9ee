package build

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

// maxDependencies bounds those of a chart and of all that it finds by file://.
const maxDependencies = 100

// addDependencies gives a chart the folder charts/ that `helm dependency build` would leave. Unlike Helm, it does not
// fetch what is committed there in the right version, and it builds the dependencies of a file:// dependency too.
func (p *packer) addDependencies(c *chartFolder, loaded *helmchart.Chart) error {
	leave, err := p.enter(c.path)
	if err != nil {
		return err
	}
	defer leave()
	committed := c.takeArchives()
	var problems []error
	for i, wanted := range loaded.Metadata.Dependencies {
		p.dependencies++
		if p.dependencies > maxDependencies {
			return c.positionOf(i).Errorf("the chart has more than %d dependencies in all", maxDependencies)
		}
		locked, err := lockedVersion(wanted, i, loaded.Lock)
		if err == nil {
			err = p.addDependency(c, locked, committed)
		}
		if _, hasPosition := errors.AsType[*files.Error](err); err != nil && !hasPosition {
			err = c.positionOf(i).Errorf("the dependency %s: %w", wanted.Name, err)
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// subchart is a chart that is committed in charts/.
type subchart struct {
	name, version string
	// file and archive are empty for one that is a folder.
	file    string
	archive []byte
}

// takeArchives lists the subcharts, and removes those that are archives: Helm keeps only the ones that are wanted.
func (c *chartFolder) takeArchives() []subchart {
	var all []subchart
	for _, file := range slices.Sorted(maps.Keys(c.files)) {
		isArchive, _ := path.Match("charts/[^_.]*.tgz", file)
		isFolder, _ := path.Match("charts/[^_.]*/Chart.yaml", file)
		// Helm has loaded the whole chart before, so none of its parts fails to load.
		switch {
		case isArchive:
			if loaded, err := loader.LoadArchive(bytes.NewReader(c.files[file])); err == nil {
				all = append(all, subchart{loaded.Name(), loaded.Metadata.Version, file, c.files[file]})
				delete(c.files, file)
			}
		case isFolder:
			var metadata helmchart.Metadata
			if yaml.Unmarshal(c.files[file], &metadata) == nil {
				all = append(all, subchart{name: metadata.Name, version: metadata.Version})
			}
		}
	}
	return all
}

// lockedVersion returns a dependency as the lock has it, or as it is if there is no lock.
// index is its place in the list.
func lockedVersion(wanted *helmchart.Dependency, index int, lock *helmchart.Lock) (Dependency, error) {
	if lock == nil || wanted.Repository == "" {
		return Dependency{Repository: wanted.Repository, Name: wanted.Name, Version: wanted.Version}, nil
	}
	// Helm writes the lock in the same order, which matters if one chart is wanted twice.
	candidates := lock.Dependencies
	if index < len(candidates) {
		candidates = slices.Concat(candidates[index:], candidates[:index])
	}
	for _, locked := range candidates {
		if locked == nil || locked.Name != wanted.Name {
			continue
		}
		sameRepository := strings.TrimSuffix(locked.Repository, "/") == strings.TrimSuffix(wanted.Repository, "/")
		if (sameRepository || isAlias(wanted.Repository)) && allows(wanted.Version, locked.Version) {
			return Dependency{Repository: locked.Repository, Name: locked.Name, Version: locked.Version}, nil
		}
	}
	return Dependency{}, errors.New("the lock does not fit it; run `helm dependency update`, and commit Chart.lock")
}

// isAlias reports whether a repository is named as `helm repo add` named it on somebody's machine.
func isAlias(repository string) bool {
	return strings.HasPrefix(repository, "@") || strings.HasPrefix(repository, "alias:")
}

// allows reports whether a version is within a range. The empty range has all.
func allows(versions, version string) bool {
	if versions == "" || versions == version {
		return true
	}
	constraint, rangeErr := semver.NewConstraint(versions)
	parsed, versionErr := semver.NewVersion(version)
	return rangeErr == nil && versionErr == nil && constraint.Check(parsed)
}

func (p *packer) addDependency(c *chartFolder, wanted Dependency, committed []subchart) error {
	if relative, isLocal := strings.CutPrefix(wanted.Repository, "file://"); isLocal {
		return p.addLocal(c, wanted, relative)
	}
	for _, sub := range committed {
		if sub.name != wanted.Name || !allows(wanted.Version, sub.version) {
			continue
		}
		if sub.file != "" {
			c.files[sub.file] = sub.archive
		}
		return nil
	}
	_, notExact := semver.StrictNewVersion(strings.TrimPrefix(wanted.Version, "v"))
	switch {
	case wanted.Repository == "":
		return errors.New("it has no repository, and charts/ does not have it in that version")
	case notExact != nil || isAlias(wanted.Repository):
		return errors.New("it needs a URL and an exact version; run `helm dependency update`, and commit Chart.lock")
	}
	if address, err := url.Parse(wanted.Repository); err != nil || address.User != nil {
		return errors.New("its repository must be a URL with no credentials; put those in the Secret of an Integration")
	}
	archive, isFetched := p.fetched[wanted]
	if !isFetched {
		if !slices.Contains(p.needs, wanted) {
			p.needs = append(p.needs, wanted)
		}
		return errNotSent
	}
	c.addArchive(wanted.Name, wanted.Version, archive)
	return nil
}

func (p *packer) addLocal(c *chartFolder, wanted Dependency, relative string) error {
	folder := path.Join(c.path, relative)
	if path.IsAbs(relative) || !fs.ValidPath(folder) {
		return errors.New("its path leads out of the repository")
	}
	if _, err := p.view.Mode(folder); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not in the repository", folder)
	}
	metadata, archive, err := p.pack(folder)
	if err != nil {
		return err
	}
	if metadata.Name != wanted.Name || !allows(wanted.Version, metadata.Version) {
		return fmt.Errorf("%s has %s %s, and %s is wanted; run `helm dependency update`",
			folder, metadata.Name, metadata.Version, wanted.Version)
	}
	c.addArchive(metadata.Name, metadata.Version, archive)
	return nil
}

func (c *chartFolder) addArchive(name, version string, archive []byte) {
	c.files["charts/"+path.Base(name)+"-"+version+".tgz"] = archive
}

// positionOf returns where a dependency is listed.
func (c *chartFolder) positionOf(index int) files.Position {
	name := "Chart.yaml"
	if c.files["requirements.yaml"] != nil {
		name = "requirements.yaml"
	}
	at := files.Position{File: path.Join(c.path, name)}
	// Helm has parsed the file. If this parser does not, the position only lacks its line.
	documents, _ := files.Parse(name, c.files[name])
	if len(documents) > 0 {
		at.Line = documents[0].LineOf("dependencies", strconv.Itoa(index))
	}
	return at
}
