package build

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

// maxChartEntries bounds the files and folders of a chart with all that it finds by file://.
const maxChartEntries = 20_000

// packer packs a chart with its dependencies.
type packer struct {
	view    *view
	fetched map[Dependency][]byte
	needs   []Dependency
	// within has the real paths of the folders that are being packed.
	within                []string
	entries, dependencies int
}

// chartFolder is a chart on its way into an archive.
type chartFolder struct {
	path string
	// files has their content, by their paths within the chart.
	files map[string][]byte
}

func buildChart(v *view, at string, fetched map[Dependency][]byte, result *Result) error {
	mode, err := v.Mode(at)
	if err != nil {
		return err
	}
	if mode.IsDir() {
		p := &packer{view: v, fetched: fetched}
		_, result.Data, err = p.pack(at)
		result.NeedsCharts = p.needs
	} else {
		result.Data, err = v.read(at)
	}
	if err != nil {
		return err
	}
	return chart.CheckArchive(result.Data, nil)
}

// pack returns the archive of a folder, as `helm dependency build` and `helm package` would make it.
func (p *packer) pack(folder string) (*helmchart.Metadata, []byte, error) {
	_, err := p.view.Mode(path.Join(folder, "Chart.yaml"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, files.Position{File: folder}.Errorf("has no Chart.yaml")
	}
	if err != nil {
		return nil, nil, err
	}
	rules, err := p.ignoreRules(folder)
	if err != nil {
		return nil, nil, err
	}
	c := &chartFolder{path: folder, files: map[string][]byte{}}
	if err := p.collect(c, ".", rules); err != nil {
		return nil, nil, err
	}
	loaded, err := c.load()
	if err != nil {
		return nil, nil, err
	}
	if len(loaded.Metadata.Dependencies) > 0 {
		if err := p.addDependencies(c, loaded); err != nil {
			return nil, nil, err
		}
		loaded, err = c.load()
		if err != nil {
			return nil, nil, err
		}
	}
	packed, err := files.Pack(loaded)
	return loaded.Metadata, packed, err
}

func (p *packer) ignoreRules(folder string) (*ignore.Rules, error) {
	file := path.Join(folder, ignore.HelmIgnore)
	text, err := p.view.read(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, files.Position{File: file}.Errorf("%w", err)
	}
	rules.AddDefaults()
	return rules, nil
}

// entryInfo is all that Helm's rules ask of a file.
type entryInfo struct {
	fs.FileInfo
	isFolder bool
}

func (e entryInfo) IsDir() bool { return e.isFolder }

// collect reads a folder within a chart. It goes on after an error, so that one run asks for all that it lacks.
func (p *packer) collect(c *chartFolder, inner string, rules *ignore.Rules) error {
	folder := path.Join(c.path, inner)
	leave, err := p.enter(folder)
	if err != nil {
		return err
	}
	defer leave()
	names, err := p.view.List(folder)
	problems := []error{err}
	for _, name := range names {
		p.entries++
		if p.entries > maxChartEntries {
			return files.Position{File: c.path}.Errorf("the chart has more than %d files", maxChartEntries)
		}
		problems = append(problems, p.collectEntry(c, path.Join(inner, name), rules))
	}
	return errors.Join(problems...)
}

func (p *packer) collectEntry(c *chartFolder, inner string, rules *ignore.Rules) error {
	file := path.Join(c.path, inner)
	mode, err := p.view.Mode(file)
	// What cannot be followed, such as a submodule, is most likely meant as a folder.
	if rules.Ignore(inner, entryInfo{isFolder: mode.IsDir() || err != nil}) {
		return nil
	}
	if err != nil {
		return err
	}
	if mode.IsDir() {
		return p.collect(c, inner, rules)
	}
	data, err := p.view.read(file)
	// Helm drops the byte order mark too.
	c.files[inner] = bytes.TrimPrefix(data, []byte("\uFEFF"))
	return err
}

// enter refuses a folder that a link or a dependency has led back into.
func (p *packer) enter(folder string) (leave func(), _ error) {
	resolved := p.view.RealPath(folder)
	if slices.Contains(p.within, resolved) {
		return nil, files.Position{File: folder}.Errorf("a link or a dependency leads back into this folder")
	}
	p.within = append(p.within, resolved)
	return func() { p.within = p.within[:len(p.within)-1] }, nil
}

// load has Helm read the files. Helm gives no line for a fault, so the files that it parses are parsed again then.
func (c *chartFolder) load() (*helmchart.Chart, error) {
	var buffered []*archive.BufferedFile
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		buffered = append(buffered, &archive.BufferedFile{Name: name, Data: c.files[name]})
	}
	loaded, err := loader.LoadFiles(buffered)
	if err == nil {
		return loaded, nil
	}
	for _, file := range buffered {
		if !slices.Contains([]string{"Chart.yaml", "Chart.lock", "values.yaml"}, path.Base(file.Name)) {
			continue
		}
		if _, err := files.Values(path.Join(c.path, file.Name), file.Data); err != nil {
			return nil, err
		}
	}
	return nil, files.Position{File: path.Join(c.path, "Chart.yaml")}.Errorf("%w", err)
}
