package release

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/chart"
	"github.com/flotilla-dev/flotilla/pkg/drift"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/render"
)

// A template can put a secret anywhere, and in any form, so nothing is redacted. The chart is rendered a second
// time with stand-ins for all that is secret. What both renders have in common may be shown, and nothing else of the first.

// maxConfidential is the number of fields from which a whole object counts as confidential.
const maxConfidential = 64

func sawSecrets(answers map[string]json.RawMessage) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(answers)), chart.AsksForSecrets)
}

// withStandIns returns a request that holds nothing secret. It has nothing that sets a member apart either, so members share its render.
func withStandIns(request chart.Request, in *render.ChartInput) *chart.Request {
	request.StandIn, request.Draws, request.Reseed = true, nil, ""
	// A stand-in need not match a pattern.
	request.SkipSchemaValidation = request.SkipSchemaValidation || !bytes.Equal(in.Values, in.StandInValues)
	request.Values, request.Answers = in.StandInValues, maps.Clone(request.Answers)
	for key, answer := range request.Answers {
		if chart.AsksForSecrets(key) {
			request.Answers[key] = hideSecrets(answer)
		}
	}
	return &request
}

// hideSecrets returns a Secret, or a list of them, with only names, labels and keys as they were.
func hideSecrets(answer json.RawMessage) json.RawMessage {
	found, _ := manifest.Decode(answer) // It was encoded from an object.
	for _, secret := range append(manifest.Maps(found, "items"), found) {
		for key := range manifest.Map(secret, "data") {
			manifest.Map(secret, "data")[key] = base64.StdEncoding.EncodeToString([]byte(drift.Hidden))
		}
		metadata := manifest.Map(secret, "metadata")
		for key := range manifest.Map(metadata, "annotations") {
			manifest.Map(metadata, "annotations")[key] = drift.Hidden
		}
		maps.DeleteFunc(metadata, func(key string, _ any) bool {
			return !slices.Contains([]string{"name", "namespace", "labels", "annotations"}, key)
		})
	}
	hidden, _ := json.Marshal(found)
	return hidden
}

// describeFailure returns what may be said of the failure of a real render, given that of the one with stand-ins, which may be nil.
func describeFailure(actual, shown *chart.Failure) string {
	const withheld = "the cause is withheld, because it may quote a random value, valuesFrom or a Secret"
	switch {
	case shown != nil && shown.Place == actual.Place:
		return shown.Message
	case actual.Message == actual.Place:
		return actual.Message
	case actual.Place == "":
		return "it fails to render; " + withheld
	}
	return "it fails at " + actual.Place + "; " + withheld
}

// markConfidential returns the documents of a real render, each with the fields in which it differs from the one with stand-ins.
func markConfidential(actual, shown *chart.Output) []chart.Document {
	if actual == shown {
		return actual.Documents
	}
	bySource := map[string][]chart.Document{}
	for _, document := range shown.Documents {
		bySource[document.Source] = append(bySource[document.Source], document)
	}
	documents := slices.Clone(actual.Documents)
	for i := range documents {
		document := &documents[i]
		document.Origin.Confidential = manifest.Fields{""}
		if counterparts := bySource[document.Source]; len(counterparts) > 0 {
			document.Origin.Confidential, bySource[document.Source] = differences(document.JSON, counterparts[0].JSON), counterparts[1:]
		}
	}
	return documents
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
