package view

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// secretValues finds the fields of a Secret's values, as a key of a patch or in the path of an operation.
var secretValues = regexp.MustCompile(`["/](data|stringData)["/]`)

// Difference is how one part of a Bundle's content differs between two revisions.
type Difference struct {
	// Change is added, changed or dropped.
	Name, Change string
	// Note explains the change, where a preview does.
	Note string
	// Lines each begin with a space, a minus or a plus.
	Lines []string
}

// Compare returns the differences in objects, charts and all else.
// It shows no value of a Secret, whether among the objects or in a patch.
func Compare(before, after v1alpha1.Content) (differences []Difference) {
	old, current := partsOf(before), partsOf(after)
	all := maps.Clone(old)
	maps.Copy(all, current)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		d := Difference{Name: oneLine(name), Change: "changed"}
		from, to := old[name], current[name]
		// A missing part is compared as a blank one of the same type, because a Secret is known by its type.
		blank := map[string]any{"apiVersion": all[name]["apiVersion"], "kind": all[name]["kind"]}
		if from == nil {
			d.Change = "added"
			from = blank
		} else if to == nil {
			d.Change = "dropped"
			to = blank
		}
		for _, line := range fieldLines(drift.Changes(from, to, nil)) {
			d.Lines = append(d.Lines, oneLine(line))
		}
		if len(d.Lines) > 0 {
			differences = append(differences, d)
		}
	}
	return differences
}

// partsOf splits content into what is compared by itself: each object, each chart, and the settings that remain.
func partsOf(content v1alpha1.Content) map[string]map[string]any {
	parts := map[string]map[string]any{}
	for _, object := range objectsOf(content) {
		parts[object.ID.String()] = object.Content
	}
	for _, c := range content.Charts {
		archive := c.Archive
		c.Archive = nil
		part := asMap(c)
		if archive != nil {
			part["archive"] = digestOf(archive)
		}
		parts["chart "+c.Name] = part
	}
	content.Resources = nil
	content.Charts = nil
	content.Overrides = slices.Clone(content.Overrides)
	for i, o := range content.Overrides {
		mayPatchSecret := o.Target.Kind == "" || o.Target.Kind == manifest.Secret.Kind
		if mayPatchSecret && secretValues.Match(o.Patch.Raw) {
			content.Overrides[i].Patch.Raw = []byte(strconv.Quote(digestOf(o.Patch.Raw)))
		}
	}
	parts["settings"] = asMap(content)
	return parts
}

// asMap returns the JSON form of a value. It ignores errors, because the value was decoded from the API.
func asMap(value any) map[string]any {
	text, _ := json.Marshal(value)
	part, _ := manifest.Decode(text)
	return part
}

// digestOf stands for something that is not shown. The digest of what the server has masked would mean nothing.
func digestOf(data []byte) string {
	if bytes.Contains(data, []byte(masking.Marker)) {
		return masking.Marker
	}
	return chart.Digest(data)
}
