package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// chartEdit is what the command line changes in one chart of a Bundle. What it leaves unset stays as it is.
type chartEdit struct {
	// name is that of the Bundle, and so of the release.
	name string
	// source has a repository, a chart and a version, or an archive. Without it, version may be set.
	source  *v1alpha1.Chart
	version string
	// values replace the chart's, or with reuseValues are laid over them.
	values      map[string]any
	reuseValues bool
	skipCRDs    *bool
	rerender    string
}

// editCharts makes the changes of the command line to a Bundle's charts, and returns them as a patch.
// Without --chart, --rerender is for all charts. All else is for one.
func (d *draft) editCharts(b *v1alpha1.Bundle) ([]patchOperation, error) {
	edit := *d.chart
	if edit.source != nil || edit.rerender == "" || len(b.Spec.Charts) == 0 {
		return d.editChart(b, &edit)
	}
	var patch []patchOperation
	rerender := &chartEdit{rerender: edit.rerender}
	for i := range b.Spec.Charts {
		steps, err := rerender.applyAt(b, i)
		if err != nil {
			return nil, err
		}
		patch = append(patch, steps...)
	}
	if edit.version == "" && edit.values == nil && edit.skipCRDs == nil {
		return patch, nil
	}
	steps, err := d.editChart(b, &edit)
	return append(patch, steps...), err
}

// editChart makes an edit to the chart that it is for, and returns that as a patch.
func (d *draft) editChart(b *v1alpha1.Bundle, edit *chartEdit) ([]patchOperation, error) {
	i := slices.IndexFunc(b.Spec.Charts, func(c v1alpha1.Chart) bool { return c.Name == edit.name })
	if i < 0 && edit.source == nil && len(b.Spec.Charts) == 1 {
		i = 0
	}
	switch {
	case i < 0 && edit.source == nil:
		return nil, advise(fmt.Errorf("%s has no chart called %s", hub.RefTo(b), edit.name), "Name one with --chart.")
	case i < 0:
		added := v1alpha1.Chart{Name: edit.name}
		if _, err := edit.applyTo(&added); err != nil {
			return nil, err
		}
		return d.addChart(b, added), nil
	}
	return edit.applyAt(b, i)
}

// applyAt changes the chart with an index, and returns that as a patch.
func (e *chartEdit) applyAt(b *v1alpha1.Bundle, i int) ([]patchOperation, error) {
	// The list is copied, because apply compares the result with the content from before the edit.
	b.Spec.Charts = slices.Clone(b.Spec.Charts)
	entry := &b.Spec.Charts[i]
	steps, err := e.applyTo(entry)
	if err != nil {
		return nil, err
	}
	patch := append([]patchOperation{{"test", "name", entry.Name}}, steps...)
	for n := range patch {
		patch[n].Path = "/spec/charts/" + strconv.Itoa(i) + "/" + patch[n].Path
	}
	return patch, nil
}

// addChart gives a Bundle a chart that it does not have yet, and returns that as a patch.
func (d *draft) addChart(b *v1alpha1.Bundle, added v1alpha1.Chart) []patchOperation {
	if len(b.Spec.Resources) > 0 && d.resources == nil {
		d.warn("the objects that it lists stay beside the chart. " +
			"If the chart is to take them over, remove spec.resources with kubectl edit")
	}
	b.Spec.Charts = append(slices.Clip(b.Spec.Charts), added)
	if len(b.Spec.Charts) == 1 {
		return []patchOperation{{"add", "/spec/charts", b.Spec.Charts}}
	}
	return []patchOperation{{"add", "/spec/charts/-", added}}
}

// applyTo changes a chart, and returns the steps of a patch whose paths are the names of its fields.
func (e *chartEdit) applyTo(entry *v1alpha1.Chart) ([]patchOperation, error) {
	var steps []patchOperation
	note := func(field string, value any) { steps = append(steps, patchOperation{"add", field, value}) }

	source := e.source
	if source == nil && e.version != "" {
		if len(entry.Archive) > 0 {
			return nil, errors.New("the Bundle carries its chart itself, which has only one version; " +
				"give another folder or archive with --chart")
		}
		if entry.Source != "" {
			return nil, fmt.Errorf("the chart is a folder of the source %s, which has only one version of it; "+
				"choose another branch, tag or commit with --ref", entry.Source)
		}
		source = &v1alpha1.Chart{Repository: entry.Repository, Chart: entry.Chart, Version: e.version}
	}
	if source != nil && entry.Source != "" {
		entry.Source = ""
		entry.Path = ""
		note("source", entry.Source)
		note("path", entry.Path)
	}
	if source != nil {
		setSource(entry, source)
		note("repository", entry.Repository)
		note("chart", entry.Chart)
		note("version", entry.Version)
		note("digest", entry.Digest)
		note("archive", entry.Archive)
	}
	if e.values != nil {
		if err := e.setValues(entry); err != nil {
			return nil, err
		}
		note("values", entry.Values)
		note("integers", entry.Integers)
	}
	if e.skipCRDs != nil {
		entry.SkipCRDs = *e.skipCRDs
		note("skipCRDs", entry.SkipCRDs)
	}
	if e.rerender != "" {
		entry.Rerender = e.rerender
		note("rerender", entry.Rerender)
	}
	return steps, nil
}

func setSource(entry, source *v1alpha1.Chart) {
	same := entry.Repository == source.Repository && entry.Chart == source.Chart && entry.Version == source.Version
	if !same {
		entry.Digest = ""
	}
	entry.Repository = source.Repository
	entry.Chart = source.Chart
	entry.Version = source.Version
	entry.Archive = source.Archive
}

// setValues gives a chart its values, and says in its integers which of them --set has made.
func (e *chartEdit) setValues(entry *v1alpha1.Chart) error {
	stored := map[string]any{}
	if entry.Values != nil {
		var err error
		stored, err = manifest.Decode(entry.Values.Raw)
		if err != nil {
			return fmt.Errorf("reading the values of chart %s: %w", entry.Name, err)
		}
	}
	storedNumbers := numbersIn(stored)

	values := map[string]any{}
	if e.reuseValues {
		values = stored
	}
	// Merge consumes what it lays over, and apply may have to start again.
	chart.Merge(values, runtime.DeepCopyJSON(e.values))
	numbers := numbersIn(values)

	// A pointer that led to none of the stored values is for memberValues, and stays.
	integers := sets.New(entry.Integers...)
	for pointer := range storedNumbers {
		if _, stays := numbers[pointer]; !stays {
			integers.Delete(pointer)
		}
	}
	for pointer, isInteger := range numbersIn(e.values) {
		integers.Delete(pointer)
		if isInteger {
			integers.Insert(pointer)
		}
	}
	raw, err := json.Marshal(values)
	if err != nil {
		return err
	}
	entry.Values = &v1alpha1.Values{Raw: raw}
	entry.Integers = sets.List(integers)
	return nil
}

// numbersIn returns the JSON pointer of each number in some values, with true for an int64.
func numbersIn(values map[string]any) map[string]bool {
	numbers := map[string]bool{}
	var visit func(at manifest.Pointer, value any)
	visit = func(at manifest.Pointer, value any) {
		switch value := value.(type) {
		case int64:
			numbers[at.String()] = true
		case float64:
			numbers[at.String()] = false
		case map[string]any:
			for key, child := range value {
				visit(at.Child(key), child)
			}
		case []any:
			for i, child := range value {
				visit(at.Child(strconv.Itoa(i)), child)
			}
		}
	}
	visit(nil, values)
	return numbers
}
