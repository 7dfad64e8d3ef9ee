package template

import (
	"encoding/json"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// overFiles returns some values, as JSON, laid over those of some files.
func overFiles(in *Input, files []v1alpha1.ValuesFile, values []byte) ([]byte, error) {
	if len(files) == 0 {
		return values, nil
	}
	var layers [][]byte
	for _, file := range files {
		found, err := in.artifact(v1alpha1.ArtifactValues, manifest.ValuesName(file))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
		layers = append(layers, found.Data)
	}
	merged := map[string]any{}
	for _, layer := range append(layers, values) {
		if err := in.Meter.Charge(manifest.Weigh(layer)); err != nil {
			return nil, err
		}
		decoded, err := manifest.Decode(layer)
		if err != nil {
			return nil, err
		}
		chart.Merge(merged, decoded)
	}
	return json.Marshal(merged)
}

// valuesFileDigests returns the digest of each file of values that a chart names, as one text.
func valuesFileDigests(in *Input, spec *v1alpha1.Chart) (text []byte) {
	for _, file := range manifest.ValuesFilesOf(spec) {
		found, _ := in.artifact(v1alpha1.ArtifactValues, manifest.ValuesName(file)) // overFiles has found it.
		text = append(text, found.Digest...)
	}
	return text
}
