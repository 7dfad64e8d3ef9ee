package release

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// withStandIns returns a request that holds nothing secret, and no answers yet.
// It has nothing that sets a member apart either, so members share its render.
func withStandIns(request chart.Request, in *template.ChartInput) *chart.Request {
	request.StandIn = true
	request.Draws = nil
	request.Assigned = nil
	request.Originals = nil
	request.Reseed = ""
	// A stand-in need not match a pattern.
	request.SkipSchemaValidation = request.SkipSchemaValidation || !bytes.Equal(in.Values, in.StandInValues)
	request.Values = in.StandInValues
	request.Answers = nil
	return &request
}

func (r *Renderer) standInsFor(answers map[string]json.RawMessage) map[string]json.RawMessage {
	standIns := map[string]json.RawMessage{}
	for key, answer := range answers {
		standIns[key] = r.standInFor(key, answer)
	}
	return standIns
}

// standInFor returns an answer with stand-ins for the data of Secrets, and of objects that are not the Bundle's.
func (r *Renderer) standInFor(key string, answer json.RawMessage) json.RawMessage {
	if answer == nil || bytes.Equal(answer, nothing) {
		return answer
	}
	if chart.AsksForSecrets(key) {
		return hideSecrets(answer)
	}
	return hideOthers(answer, manifest.Marks{Hub: r.Cluster.Hub(), Owner: r.Turn.Owner})
}

// hideOthers hides the data of an object, or of the items of a list, unless it is the
// Bundle's and holds nothing secret.
func hideOthers(answer json.RawMessage, ours manifest.Marks) json.RawMessage {
	found, _ := manifest.Decode(answer) // It was encoded from an object.
	objects := []map[string]any{found}
	if manifest.IsList(found) {
		objects = manifest.Maps(found, "items")
	}
	objects = slices.DeleteFunc(objects, func(object map[string]any) bool {
		annotations := manifest.Map(object, "metadata", "annotations")
		return manifest.Text(object, "metadata", "labels", v1alpha1.LabelHub) == ours.Hub &&
			annotations[v1alpha1.AnnotationOwner] == ours.Owner.String() &&
			annotations[v1alpha1.AnnotationConfidential] == nil
	})
	if len(objects) == 0 {
		return answer
	}
	for _, object := range objects {
		hideAllBut(manifest.Map(object, "metadata"), "name", "namespace", "labels")
		hideAllBut(object, "apiVersion", "kind", "metadata")
	}
	hidden, _ := json.Marshal(found)
	return hidden
}

// hideAllBut puts stand-ins in place of the strings and numbers in a map, at any depth, except under some of its keys.
func hideAllBut(fields map[string]any, kept ...string) {
	for key, value := range fields {
		if !slices.Contains(kept, key) {
			fields[key] = hideValue(value)
		}
	}
}

func hideValue(value any) any {
	switch value := value.(type) {
	case string:
		return drift.Hidden
	case int64, float64, json.Number:
		// A template may divide by it.
		return 1
	case []any:
		for i := range value {
			value[i] = hideValue(value[i])
		}
	case map[string]any:
		hideAllBut(value)
	}
	return value
}

func sawSecrets(answers map[string]json.RawMessage) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(answers)), chart.AsksForSecrets)
}

func hideOnlySecrets(answers map[string]json.RawMessage) map[string]json.RawMessage {
	hidden := maps.Clone(answers)
	for key, answer := range answers {
		if chart.AsksForSecrets(key) {
			hidden[key] = hideSecrets(answer)
		}
	}
	return hidden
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
