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
	// Lines each begin with a space, a minus or a plus.
	Lines []string
}

// Compare returns the differences in objects, charts and all else. It shows no value of a Secret among the objects or in a patch.
func Compare(before, after v1alpha1.Content) (differences []Difference) {
	old, current := partsOf(before), partsOf(after)
	all := maps.Clone(old)
	maps.Copy(all, current)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		d, from, to := Difference{Name: oneLine(name), Change: "changed"}, old[name], current[name]
		// What is missing keeps the type, by which a Secret is known.
		if blank := map[string]any{"apiVersion": all[name]["apiVersion"], "kind": all[name]["kind"]}; from == nil {
			d.Change, from = "added", blank
		} else if to == nil {
			d.Change, to = "dropped", blank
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

func partsOf(content v1alpha1.Content) map[string]map[string]any {
	parts := map[string]map[string]any{}
	// Both of these were decoded from the API, and so encode.
	decoded := func(text []byte, _ error) map[string]any {
		part, _ := manifest.Decode(text)
		return part
	}
	for _, object := range objectsOf(content) {
		parts[object.ID.String()] = object.Content
	}
	for _, c := range content.Charts {
		archive := c.Archive
		c.Archive = nil
		if parts["chart "+c.Name] = decoded(json.Marshal(c)); archive != nil {
			parts["chart "+c.Name]["archive"] = digestOf(archive)
		}
	}
	content.Resources, content.Charts, content.Overrides = nil, nil, slices.Clone(content.Overrides)
	for i, o := range content.Overrides {
		if (o.Target.Kind == "" || o.Target.Kind == manifest.Secret.Kind) && secretValues.Match(o.Patch.Raw) {
			content.Overrides[i].Patch.Raw = []byte(strconv.Quote(digestOf(o.Patch.Raw)))
		}
	}
	parts["settings"] = decoded(json.Marshal(content))
	return parts
}

// digestOf stands for something that is not shown. The digest of what the server has masked would mean nothing.
func digestOf(data []byte) string {
	if bytes.Contains(data, []byte(masking.Marker)) {
		return masking.Marker
	}
	return chart.Digest(data)
}
