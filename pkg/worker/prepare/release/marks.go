package release

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// maxConfidential is the number of fields from which a whole object counts as confidential.
const maxConfidential = 64

// mark returns the documents of a real render, each with what it has that the render with stand-ins has not.
func (r *Renderer) mark(
	ctx context.Context, in *template.ChartInput, request *chart.Request, actual, shown *chart.Output,
) ([]chart.Document, error) {
	if actual == shown {
		return actual.Documents, nil
	}
	// Delivered objects carry their confidential fields in an annotation, for which only Secrets count among lookups.
	// Counting more there would rewrite them.
	// This is most often the same request as before, which the runner remembers.
	annotated := actual
	if len(actual.Calls) > 0 || !bytes.Equal(in.Values, in.StandInValues) || sawSecrets(request.Answers) {
		withoutSecrets := withStandIns(*request, in)
		withoutSecrets.Answers = hideOnlySecrets(request.Answers)
		var err error
		annotated, err = r.Runner.Render(ctx, r.Turn, in.Archive, withoutSecrets)
		if err != nil {
			return nil, err
		}
	}
	documents := slices.Clone(actual.Documents)
	confidential := differingFields(documents, annotated.Documents)
	withheld := differingFields(documents, shown.Documents)
	var public sets.Set[string]
	for i := range documents {
		origin := &documents[i].Origin
		origin.Confidential = confidential[i]
		if !slices.Equal(withheld[i], confidential[i]) {
			origin.Withheld = withheld[i]
		}
		if len(withheld[i]) == 0 {
			continue
		}
		if public == nil {
			public = namesIn(shown.Documents...)
		}
		origin.SecretTexts = sets.List(namesIn(documents[i]).Difference(public))
	}
	return documents, nil
}

// differingFields returns, for each document, the fields in which it differs from its counterpart among some others.
func differingFields(documents, others []chart.Document) []manifest.Fields {
	bySource := map[string][]chart.Document{}
	for _, other := range others {
		bySource[other.Source] = append(bySource[other.Source], other)
	}
	fields := make([]manifest.Fields, len(documents))
	for i, document := range documents {
		fields[i] = manifest.Fields{""}
		if counterparts := bySource[document.Source]; len(counterparts) > 0 {
			fields[i], bySource[document.Source] = differences(document.JSON, counterparts[0].JSON), counterparts[1:]
		}
	}
	return fields
}

// namesIn returns the texts of some documents that can show although their values do
// not: keys, and what names an object.
func namesIn(documents ...chart.Document) sets.Set[string] {
	names := sets.New[string]()
	for _, document := range documents {
		// What does not decode is refused when the template takes it in.
		value, _ := manifest.DecodeValue(document.JSON)
		addKeys(names, value)
		object, _ := value.(map[string]any)
		addIdentities(names, object)
	}
	return names.Delete("")
}

func addKeys(names sets.Set[string], value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			addKeys(names, item)
		}
	case map[string]any:
		for key, item := range value {
			names.Insert(key)
			addKeys(names, item)
		}
	}
}

// addIdentities adds what names an object or, if it is a list, its items.
func addIdentities(names sets.Set[string], object map[string]any) {
	kind := schema.FromAPIVersionAndKind(manifest.Text(object, "apiVersion"), manifest.Text(object, "kind"))
	names.Insert(kind.Group, kind.Version, kind.Kind)
	names.Insert(manifest.Text(object, "metadata", "namespace"), manifest.Text(object, "metadata", "name"))
	if manifest.IsList(object) {
		// The items of a typed list take their kind from it.
		names.Insert(strings.TrimSuffix(kind.Kind, "List"))
		for _, item := range manifest.Maps(object, "items") {
			addIdentities(names, item)
		}
	}
}

func differences(a, b json.RawMessage) manifest.Fields {
	if bytes.Equal(a, b) {
		return nil
	}
	// What does not decode is refused when the template takes it in.
	actual, _ := manifest.DecodeValue(a)
	shown, _ := manifest.DecodeValue(b)
	if fields := appendDifferences(nil, actual, shown, nil); len(fields) < maxConfidential {
		return fields
	}
	return manifest.Fields{""}
}

// appendDifferences stops at a list, because its items need not have the same places in the live object.
func appendDifferences(fields manifest.Fields, actual, shown any, at manifest.Pointer) manifest.Fields {
	a, isMap := actual.(map[string]any)
	b, wasMap := shown.(map[string]any)
	keys := slices.Sorted(maps.Keys(a))
	switch {
	case isMap && wasMap && slices.Equal(keys, slices.Sorted(maps.Keys(b))):
		for _, key := range keys {
			fields = appendDifferences(fields, a[key], b[key], at.Child(key))
		}
	case !reflect.DeepEqual(actual, shown):
		fields = append(fields, at.String())
	}
	return fields
}
