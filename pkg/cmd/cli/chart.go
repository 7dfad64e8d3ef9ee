package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// chartFlags describe the chart that has the name of its Bundle.
type chartFlags struct {
	reference, repository, version string
	values                         source.ValueOptions
}

func (f *chartFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.reference, "chart", "",
		"a Helm chart: a folder, an archive, oci://REGISTRY/PATH/NAME, or a name with --repo")
	flags.StringVar(&f.repository, "repo", "", "the URL of the repository that has the chart")
	flags.StringVar(&f.version, "version", "", "the exact version of the chart in its repository")
	flags.StringArrayVar(&f.values.Files, "values", nil,
		"a file of values for the chart, or - for standard input; may be repeated")
	flags.StringArrayVar(&f.values.Set, "set", nil, "values for the chart, as in a.b=1,c=2; may be repeated")
	flags.StringArrayVar(&f.values.SetString, "set-string", nil, "as --set, for values that are to stay text")
}

// readChart returns the chart that the flags describe, or nil. It has no values if none are given.
func (d *draft) readChart(name string) (*v1alpha1.Chart, error) {
	f := &d.chartFlags
	hasDetails := f.repository != "" || f.version != "" || f.values.Given()
	switch {
	case f.reference == "" && hasDetails:
		return nil, errors.New("--repo, --version, --values and --set need --chart")
	case f.reference == "":
		return nil, nil
	case len(name) > validation.MaxReleaseName:
		return nil, fmt.Errorf("NAME is the name of the chart's release too, and so may have at most %d characters",
			validation.MaxReleaseName)
	}
	chart, err := f.locate()
	if err != nil {
		return nil, err
	}
	chart.Name = name
	if !f.values.Given() {
		return chart, nil
	}
	values, err := source.Values(f.values, d.In)
	if err != nil {
		return nil, err
	}
	raw, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	chart.Values = &v1alpha1.Values{}
	chart.Values.Raw = raw
	return chart, nil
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
		return nil, errors.New("name the chart's exact version with --version")
	}
	return &v1alpha1.Chart{Repository: repository, Chart: name, Version: version}, nil
}

// editChart gives a Bundle the chart of the command line, and returns that as a patch. The entry's other fields stay.
func (d *draft) editChart(b *v1alpha1.Bundle) []patchOperation {
	chart := *d.chart
	i := slices.IndexFunc(b.Spec.Charts, func(c v1alpha1.Chart) bool { return c.Name == chart.Name })
	if i < 0 {
		return d.addChart(b, chart)
	}
	// The list is copied, because apply compares the result with the content from before the edit.
	b.Spec.Charts = slices.Clone(b.Spec.Charts)
	entry := &b.Spec.Charts[i]
	sameSource := entry.Repository == chart.Repository && entry.Chart == chart.Chart && entry.Version == chart.Version
	if !sameSource {
		entry.Digest = ""
	}
	entry.Repository = chart.Repository
	entry.Chart = chart.Chart
	entry.Version = chart.Version
	entry.Archive = chart.Archive

	at := "/spec/charts/" + strconv.Itoa(i) + "/"
	patch := []patchOperation{
		{"test", at + "name", entry.Name},
		{"add", at + "repository", entry.Repository},
		{"add", at + "chart", entry.Chart},
		{"add", at + "version", entry.Version},
		{"add", at + "digest", entry.Digest},
		{"add", at + "archive", entry.Archive},
	}
	if chart.Values != nil {
		entry.Values = chart.Values
		patch = append(patch, patchOperation{"add", at + "values", entry.Values})
	}
	return patch
}

// addChart gives a Bundle a chart that it does not have yet, and returns that as a patch.
func (d *draft) addChart(b *v1alpha1.Bundle, chart v1alpha1.Chart) []patchOperation {
	if len(b.Spec.Resources) > 0 && d.resources == nil {
		d.warn("the objects that it lists stay beside the chart. " +
			"If the chart is to take them over, remove spec.resources with kubectl edit")
	}
	b.Spec.Charts = append(slices.Clip(b.Spec.Charts), chart)
	if len(b.Spec.Charts) == 1 {
		return []patchOperation{{"add", "/spec/charts", b.Spec.Charts}}
	}
	return []patchOperation{{"add", "/spec/charts/-", chart}}
}
