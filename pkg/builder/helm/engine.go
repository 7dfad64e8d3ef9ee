// Package helm renders a chart with Helm's own engine. A template can loop, or take any amount
// of memory, so the server runs this package only in a child process: see package sandbox.
package helm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmengine "helm.sh/helm/v4/pkg/engine"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	// maxQuestions bounds the distinct calls of lookup in one render.
	maxQuestions = 100

	notesFile     = "NOTES.txt"
	maxNotesBytes = 64 << 10
)

// rendering is one call of Render.
type rendering struct {
	*chart.Request
	output chart.Output
	// called has the index in output.Calls of each key so far.
	called map[string]int
	// inclusions counts how often each file has been included with a context of its own.
	inclusions map[string]int
	// probe, if set, gives each call a made-up value.
	probe *probe
	// scopes are the templates that are being executed, the innermost last.
	scopes []scope
	// begin is told the name of each template that the engine starts on.
	begin func(name string)
	// misfit is true if the values do not fit the schema.
	misfit bool
}

// Render renders a chart. It calls begin with the name of each template that it starts on.
func Render(archive []byte, request *chart.Request, begin func(name string)) *chart.Output {
	switch {
	case request.Renewal != nil:
		return &chart.Output{Renewed: renew(request.Draws, request.Renewal)}
	case request.FindLayout:
		return &chart.Output{Layout: findLayout(archive, request, begin)}
	}
	r := newRendering(request, begin)
	if err := r.render(archive); err != nil {
		return &chart.Output{Questions: r.output.Questions, Calls: r.output.Calls, Failure: r.failureOf(err)}
	}
	return &r.output
}

func newRendering(request *chart.Request, begin func(name string)) *rendering {
	return &rendering{Request: request, begin: begin, called: map[string]int{}, inclusions: map[string]int{}}
}

func (r *rendering) render(archive []byte) error {
	files, err := r.renderFiles(archive)
	if err != nil {
		return err
	}
	documents, err := documentsOf(files, r.Name)
	r.output.Documents = append(r.output.Documents, documents...)
	return err
}

// renderFiles returns the text of each template. It puts in the output what it learns from the chart's other files.
func (r *rendering) renderFiles(archive []byte) (map[string]string, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, fmt.Errorf("loading the chart: %w", err)
	}
	if r.Packed {
		r.output.Defaults = encode(defaultsOf(loaded))
	}
	values, err := valuesOf(r.Request)
	if err != nil {
		return nil, fmt.Errorf("reading the values: %w", err)
	}
	if err := checkInstallable(loaded); err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, fmt.Errorf("processing the chart's dependencies: %w", err)
	}
	if !r.SkipCRDs {
		r.output.Documents, err = definitionsOf(loaded, r.Name)
		if err != nil {
			return nil, err
		}
	}
	capabilities, err := r.capabilities(loaded, r.output.Documents)
	if err != nil {
		return nil, err
	}
	if !r.SkipSchemaValidation {
		if err := checkSchemas(loaded); err != nil {
			return nil, err
		}
	}
	release := common.ReleaseOptions{
		Name:      r.Name,
		Namespace: r.Namespace,
		Revision:  r.Revision,
		IsInstall: !r.Upgrade,
		IsUpgrade: r.Upgrade,
	}
	top, err := commonutil.ToRenderValuesWithSchemaValidation(
		loaded, values, release, capabilities, r.SkipSchemaValidation)
	if err != nil {
		r.misfit = strings.Contains(err.Error(), "specifications of the schema")
		return nil, err
	}
	r.output.TellsInstall = tellsInstall(loaded)
	markTemplates(loaded)
	functions := template.FuncMap{"lookup": r.lookup, enterFunction: r.enter, leaveFunction: r.leave}
	maps.Copy(functions, r.repeatable())
	files, err := helmengine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(context.Background(), loaded, top)
	if err != nil {
		return nil, err
	}
	notes := files[path.Join(loaded.Name(), "templates", notesFile)]
	r.output.Notes = strings.ToValidUTF8(notes[:min(len(notes), maxNotesBytes)], "")
	maps.DeleteFunc(files, func(file, _ string) bool { return strings.HasSuffix(file, notesFile) })
	return files, nil
}

// tellsInstall reports whether some template mentions .Release.IsInstall or .Release.IsUpgrade.
func tellsInstall(c *helm.Chart) bool {
	for _, file := range c.Templates {
		if file != nil && installFlag.Match(file.Data) {
			return true
		}
	}
	return slices.ContainsFunc(c.Dependencies(), tellsInstall)
}

var installFlag = regexp.MustCompile(`Is(Install|Upgrade)`)

func checkInstallable(loaded *helm.Chart) error {
	if loaded.Metadata.Type == "library" {
		return errors.New("it is a library chart, which only other charts can use")
	}
	for _, wanted := range loaded.Metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(c *helm.Chart) bool { return c.Name() == wanted.Name }) {
			return fmt.Errorf("its Chart.yaml depends on %s, which is not in its folder charts; "+
				"run `helm dependency build`", wanted.Name)
		}
	}
	return nil
}

// capabilities adds the chart's own CRDs, which Helm would have created by now, to what the member serves.
func (r *rendering) capabilities(loaded *helm.Chart, definitions []chart.Document) (*common.Capabilities, error) {
	capabilities := common.DefaultCapabilities.Copy()
	if r.Capabilities == (chart.Capabilities{}) {
		return capabilities, nil
	}
	version, err := common.ParseKubeVersion(r.Capabilities.KubernetesVersion)
	if err != nil {
		return nil, fmt.Errorf("reading the member's version: %w", err)
	}
	wanted := loaded.Metadata.KubeVersion
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		return nil, fmt.Errorf("its Chart.yaml asks for Kubernetes %s, and the member has %s", wanted, version.Version)
	}
	capabilities.KubeVersion = *version
	capabilities.APIVersions = append(strings.Fields(r.Capabilities.APIs), definedAPIs(definitions)...)
	return capabilities, nil
}

// lookup notes a question and answers it from the request. The parent process then asks the member the noted
// questions, and renders again if it finds anything.
func (r *rendering) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	question := chart.Question{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
	if !slices.Contains(r.output.Questions, question) {
		if len(r.output.Questions) == maxQuestions {
			return nil, fmt.Errorf("a chart may look up at most %d things", maxQuestions)
		}
		r.output.Questions = append(r.output.Questions, question)
	}
	if answer := r.Answers[question.Key()]; answer != nil {
		// Whole numbers are integers here, as Helm's own lookup gives them.
		return manifest.Decode(answer)
	}
	return map[string]any{}, nil
}

// place finds the first file of a chart that an error names, with its line.
var place = regexp.MustCompile(`[\w.-]+/(templates|crds|charts)/[^\s:"()]+(:\d+)?`)

func (r *rendering) failureOf(err error) *chart.Failure {
	// A template can fail with megabytes of text.
	const longestSearched, longest = 1 << 20, 8 << 10
	text := err.Error()
	text = text[:min(len(text), longestSearched)]
	failure := &chart.Failure{Place: place.FindString(text)}
	if r.misfit {
		failure.Place = chart.SchemaFile
	}
	// A template may have changed the values that it was given.
	given, _ := manifest.Decode(r.Values)
	defaults, _ := manifest.DecodeValue(r.output.Defaults)
	text = message.Conceal(text, given, defaults)
	if len(text) > longest {
		text = text[:longest/2] + " ... " + text[len(text)-longest/2:]
	}
	failure.Message = strings.Join(strings.Fields(text), " ")
	return failure
}

func defaultsOf(c *helm.Chart) []any {
	defaults := []any{c.Values}
	for _, dependency := range c.Dependencies() {
		defaults = append(defaults, defaultsOf(dependency)...)
	}
	return defaults
}
