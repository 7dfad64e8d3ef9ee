package template

import (
	"encoding/json"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// keptInput is what a template was compiled from, for compiling it again.
type keptInput struct {
	// host takes the place of the input's host objects.
	input Input
	host  []encodedManifest
}

// encodedManifest is a manifest that is kept for later.
type encodedManifest struct {
	manifest.Manifest
	raw []byte
}

// keepInput must be called before the host objects are consumed.
func keepInput(in Input) (keptInput, error) {
	kept := keptInput{input: in}
	kept.input.Host = nil
	kept.input.Meter = nil
	for _, m := range in.Host {
		raw, err := json.Marshal(m.Content)
		if err != nil {
			return keptInput{}, &Error{ID: m.ID, Err: err}
		}
		m.Content = nil
		kept.host = append(kept.host, encodedManifest{m, raw})
	}
	return kept, nil
}

// freshInput returns the input, with host objects that may be consumed again.
func (k *keptInput) freshInput(meter *budget.Meter) (Input, error) {
	in := k.input
	in.Meter = meter
	for _, m := range k.host {
		if err := meter.Charge(manifest.Weigh(m.raw)); err != nil {
			return in, err
		}
		content, err := manifest.Decode(m.raw)
		if err != nil {
			return in, err
		}
		m.Content = content
		in.Host = append(in.Host, m.Manifest)
	}
	return in, nil
}

// keptSize estimates the memory that the input takes, beyond the content that it points into.
func (k *keptInput) keptSize() int {
	bytes := k.input.builtBytes()
	for _, m := range k.host {
		bytes += len(m.raw)
	}
	return bytes
}
