package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// chartFlags describe the chart that has the name of its Bundle.
type chartFlags struct {
	reference, repository, version  string
	valueFiles                      []string
	set                             source.SetOptions
	reuseValues, skipCRDs, rerender bool
}

func (f *chartFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.reference, "chart", "",
		"a Helm chart: a folder, an archive, oci://REGISTRY/PATH/NAME, or a name with --repo")
	flags.StringVar(&f.repository, "repo", "", "the URL of the repository that has the chart")
	flags.StringVar(&f.version, "version", "",
		"the version of the chart in its repository, or a range such as 1.2.x to follow")
	flags.StringArrayVar(&f.valueFiles, "values", nil,
		"a file of values for the chart, or - for standard input; may be repeated")
	flags.StringArrayVar(&f.set.Plain, "set", nil, "values for the chart, as in a.b=1,c=2; may be repeated")
	flags.StringArrayVar(&f.set.String, "set-string", nil, "as --set, for values that are to stay text")
	flags.StringArrayVar(&f.set.JSON, "set-json", nil, "as --set, for values in JSON, as in a.b=[1,2]")
	flags.StringArrayVar(&f.set.File, "set-file", nil, "as --set, for texts that are in files, as in a.b=script.sh")
	flags.BoolVar(&f.reuseValues, "reuse-values", false, "lay the given values over those that the chart has")
	flags.BoolVar(&f.skipCRDs, "skip-crds", false, "leave out the objects in the chart's folder crds")
	flags.BoolVar(&f.rerender, "rerender", false,
		"upgrade even if nothing else changes, to see each member as it is now; without --chart, all charts")
}

func (f *chartFlags) hasValues() bool { return len(f.valueFiles) > 0 || f.set.Given() }

// editsChart reports whether any flag gives a chart, or changes one.
func (d *draft) editsChart() bool {
	f := &d.chartFlags
	hasSource := f.reference != "" || f.repository != "" || f.version != ""
	return hasSource || f.hasValues() || f.reuseValues || f.rerender || d.cmd.Flags().Changed("skip-crds")
}

// readChart returns what the flags change in a chart, or nil.
func (d *draft) readChart(name string) (*chartEdit, error) {
	f := &d.chartFlags
	switch {
	case !d.editsChart():
		return nil, nil
	case f.reference == "" && f.repository != "":
		return nil, errors.New("--repo needs --chart")
	case f.reference == "" && d.hasFiles():
		return nil, errors.New("beside -f or -k, the flags for a chart need --chart")
	case f.reference != "" && len(name) > validation.MaxReleaseName:
		return nil, fmt.Errorf("NAME is the name of the chart's release too, and so may have at most %d characters",
			validation.MaxReleaseName)
	}
	edit := &chartEdit{name: name, version: f.version, reuseValues: f.reuseValues}
	if d.cmd.Flags().Changed("skip-crds") {
		edit.skipCRDs = &f.skipCRDs
	}
	if f.rerender {
		edit.rerender = time.Now().UTC().Format(time.RFC3339Nano)
	}
	var err error
	if f.reference != "" {
		edit.source, err = f.locate()
	}
	if err != nil || !f.hasValues() {
		return edit, err
	}
	edit.values, err = source.Values(f.valueFiles, d.In)
	if err != nil {
		return nil, err
	}
	return edit, f.set.ApplyTo(edit.values, d.In)
}

// locate returns a chart with nothing but its source.
func (f *chartFlags) locate() (*v1alpha1.Chart, error) {
	switch {
	case strings.HasPrefix(f.reference, integration.SchemeOCI+"://"):
		return f.inRegistry()
	case strings.Contains(f.reference, "://"):
		return nil, errors.New("--chart takes no URL of an archive; " +
			"give the chart's name, and its repository with --repo")
	case f.repository == "":
		return f.onDisk()
	}
	return remoteChart(strings.TrimSuffix(f.repository, "/"), f.reference, f.version)
}

// inRegistry reads a reference of the form oci://REGISTRY/PATH/NAME, which may end in :VERSION.
func (f *chartFlags) inRegistry() (*v1alpha1.Chart, error) {
	if f.repository != "" {
		return nil, errors.New("an oci:// chart names its registry itself, so leave out --repo")
	}
	reference, digest, _ := strings.Cut(strings.TrimSuffix(f.reference, "/"), "@")
	slash := strings.LastIndex(reference, "/")
	repository := reference[:slash]
	name, tag, _ := strings.Cut(reference[slash+1:], ":")
	twoVersions := tag != "" && f.version != "" && tag != f.version
	if digest != "" || twoVersions {
		return nil, errors.New("give the chart's version once, with --version; a digest belongs in the Bundle's file")
	}
	return remoteChart(repository, name, cmp.Or(tag, f.version))
}

// onDisk reads a folder or an archive, which the Bundle then carries itself.
func (f *chartFlags) onDisk() (*v1alpha1.Chart, error) {
	archive, err := source.Chart(f.reference)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, advise(err, "For a chart in a repository, give its name with --chart and the URL with --repo. "+
			"Helm's list of repositories is not read.")
	case err != nil:
		return nil, err
	case f.version != "":
		return nil, errors.New("a folder or an archive has only one version, so leave out --version")
	case len(archive) > validation.MaxStoredBytes:
		const kib = 1024
		tooLarge := fmt.Errorf("%s takes %d KiB packed, and a Bundle holds at most %d",
			f.reference, len(archive)/kib, validation.MaxStoredBytes/kib)
		return nil, advise(tooLarge, "Leave files out with .helmignore, or push the chart to a repository.")
	}
	return &v1alpha1.Chart{Archive: archive}, nil
}

// remoteChart checks and returns a chart that the hub is to fetch.
func remoteChart(repository, name, version string) (*v1alpha1.Chart, error) {
	if _, err := integration.ParseRepository(repository); err != nil {
		return nil, fmt.Errorf("the chart's repository %w", err)
	}
	if version == "" {
		return nil, errors.New("name the chart's exact version with --version, or a range to follow")
	}
	return &v1alpha1.Chart{Repository: repository, Chart: name, Version: version}, nil
}
