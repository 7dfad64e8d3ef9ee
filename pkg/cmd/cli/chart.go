package cli

import (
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
	flags.StringVar(&f.reference, "chart", "", "a Helm chart: a folder, an archive, oci://REGISTRY/PATH/NAME, or a name with --repo")
	flags.StringVar(&f.repository, "repo", "", "the URL of the repository that has the chart")
	flags.StringVar(&f.version, "version", "", "the exact version of the chart in its repository")
	flags.StringArrayVar(&f.values.Files, "values", nil, "a file of values for the chart, or - for standard input; may be repeated")
	flags.StringArrayVar(&f.values.Set, "set", nil, "values for the chart, as in a.b=1,c=2; may be repeated")
	flags.StringArrayVar(&f.values.SetString, "set-string", nil, "as --set, for values that are to stay text")
}

// readChart returns the chart that the flags describe, or nil. It has no values if none are given.
func (d *draft) readChart(name string) (*v1alpha1.Chart, error) {
	f := &d.chartFlags
	switch {
	case f.reference == "" && (f.repository+f.version != "" || f.values.Given()):
		return nil, errors.New("--repo, --version, --values and --set need --chart")
	case f.reference == "":
		return nil, nil
	case len(name) > validation.MaxReleaseName:
		return nil, fmt.Errorf("NAME is the name of the chart's release too, and so may have at most %d characters", validation.MaxReleaseName)
	}
	chart, err := f.locate()
	if chart.Name = name; err != nil || !f.values.Given() {
		return &chart, err
	}
	values, err := source.Values(f.values, d.In)
	if err != nil {
		return nil, err
	}
	chart.Values = &v1alpha1.Values{}
	chart.Values.Raw, err = json.Marshal(values)
	return &chart, err
}

// locate returns a chart with nothing but its source.
func (f *chartFlags) locate() (chart v1alpha1.Chart, err error) {
	chart = v1alpha1.Chart{Repository: strings.TrimSuffix(f.repository, "/"), Chart: f.reference, Version: f.version}
	switch inRegistry := strings.HasPrefix(f.reference, integration.SchemeOCI+"://"); {
	case inRegistry && f.repository != "":
		return chart, errors.New("an oci:// chart names its registry itself, so leave out --repo")
	case inRegistry:
		var tag string
		reference, digest, _ := strings.Cut(strings.TrimSuffix(f.reference, "/"), "@")
		slash := strings.LastIndex(reference, "/")
		chart.Repository = reference[:slash]
		if chart.Chart, tag, _ = strings.Cut(reference[slash+1:], ":"); digest != "" || tag != "" && f.version != "" && tag != f.version {
			return chart, errors.New("give the chart's version once, with --version; a digest belongs in the Bundle's file")
		} else if tag != "" {
			chart.Version = tag
		}
	case strings.Contains(f.reference, "://"):
		return chart, errors.New("--chart takes no URL of an archive; give the chart's name, and its repository with --repo")
	case f.repository == "":
		archive, err := source.Chart(f.reference)
		if errors.Is(err, os.ErrNotExist) {
			return chart, advise(err, "For a chart in a repository, give its name with --chart and the URL with --repo. Helm's list of repositories is not read.")
		} else if err == nil && f.version != "" {
			err = errors.New("a folder or an archive has only one version, so leave out --version")
		} else if err == nil && len(archive) > validation.MaxStoredBytes {
			err = advise(fmt.Errorf("%s takes %d KiB packed, and a Bundle holds at most %d", f.reference, len(archive)>>10, validation.MaxStoredBytes>>10),
				"Leave files out with .helmignore, or push the chart to a repository.")
		}
		return v1alpha1.Chart{Archive: archive}, err
	}
	if _, err := integration.ParseRepository(chart.Repository); err != nil {
		return chart, fmt.Errorf("the chart's repository %w", err)
	}
	if chart.Version == "" {
		return chart, errors.New("name the chart's exact version with --version")
	}
	return chart, nil
}

// editChart gives a Bundle the chart of the command line, and returns that as a patch. The entry's other fields stay.
func (d *draft) editChart(b *v1alpha1.Bundle) []patchOperation {
	chart := *d.chart
	i := slices.IndexFunc(b.Spec.Charts, func(c v1alpha1.Chart) bool { return c.Name == chart.Name })
	if i < 0 {
		if len(b.Spec.Resources) > 0 && d.resources == nil {
			d.warn("the objects that it lists stay beside the chart. If the chart is to take them over, remove spec.resources with kubectl edit")
		}
		if b.Spec.Charts = append(slices.Clip(b.Spec.Charts), chart); len(b.Spec.Charts) == 1 {
			return []patchOperation{{"add", "/spec/charts", b.Spec.Charts}}
		}
		return []patchOperation{{"add", "/spec/charts/-", chart}}
	}
	b.Spec.Charts = slices.Clone(b.Spec.Charts)
	entry, at := &b.Spec.Charts[i], "/spec/charts/"+strconv.Itoa(i)+"/"
	if entry.Repository != chart.Repository || entry.Chart != chart.Chart || entry.Version != chart.Version {
		entry.Digest = ""
	}
	entry.Repository, entry.Chart, entry.Version, entry.Archive = chart.Repository, chart.Chart, chart.Version, chart.Archive
	patch := []patchOperation{
		{"test", at + "name", entry.Name}, {"add", at + "repository", entry.Repository}, {"add", at + "chart", entry.Chart},
		{"add", at + "version", entry.Version}, {"add", at + "digest", entry.Digest}, {"add", at + "archive", entry.Archive},
	}
	if chart.Values != nil {
		entry.Values = chart.Values
		patch = append(patch, patchOperation{"add", at + "values", entry.Values})
	}
	return patch
}
