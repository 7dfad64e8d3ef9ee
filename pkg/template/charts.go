package template

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// valueStandIn takes the place of each text of valuesFrom in a render that may be shown.
const valueStandIn = "(hidden)"

// ChartSource is what a chart needs that the spec only refers to.
type ChartSource struct {
	Archive chart.Archive
	// Texts has one for each entry of valuesFrom.
	Texts []string
}

// ChartInput is what one chart is given in one member.
type ChartInput struct {
	Spec      *v1alpha1.Chart
	Namespace string
	Archive   chart.Archive
	// Values is a JSON object. StandInValues is the same, but for the texts of valuesFrom.
	Values, StandInValues json.RawMessage
	// Declared is a digest of what the revision says of the chart, and so the same in all members.
	Declared string
}

// Digest returns one of all that the input brings to a render. It must stay as it is:
// members' records hold it, and another would run every chart's upgrade hooks.
func (in *ChartInput) Digest() string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%s %s %q %s", in.Archive.Digest, in.Namespace, in.Spec.Reseed, in.Values)))
}

// charts is the part of a template that makes its charts' inputs, and takes in their outputs.
type charts struct {
	entries []compiledChart
	// input is what the template was compiled from, with host in place of its host objects.
	input Input
	host  []encodedManifest
	bound boundTemplates
	// generic is the template with what its charts render for no member in particular, if that was asked for.
	generic *Template
}

type compiledChart struct {
	ChartSource
	spec                *v1alpha1.Chart
	namespace, declared string
	// layers are values and then each entry of memberValues.
	layers []valueLayer
}

type valueLayer struct {
	name    string
	raw     []byte
	members placement.Selector
	// work is what it takes to match members.
	work        int
	substitute  bool
	expressions []string
}

// encodedManifest is a manifest that is kept for later.
type encodedManifest struct {
	manifest.Manifest
	raw []byte
}

// compileCharts returns nil if there are none. It must be called before the host objects are consumed.
func compileCharts(in Input) (*charts, error) {
	if len(in.Charts) == 0 {
		return nil, nil
	}
	c, expressions := &charts{input: in}, expressionSet{meter: in.Meter}
	c.input.Host, c.input.Meter = nil, nil
	for _, m := range in.Host {
		raw, err := json.Marshal(m.Content)
		if m.Content = nil; err != nil {
			return nil, &Error{ID: m.ID, Err: err}
		}
		c.host = append(c.host, encodedManifest{m, raw})
	}
	for i, source := range in.Charts {
		spec := &in.Content.Charts[i]
		entry := compiledChart{ChartSource: source, spec: spec, namespace: ReleaseNamespace(in.Marks.Owner, in.Content, spec)}
		if err := entry.compile(in.Content.Substitute, &expressions); err != nil {
			return nil, fmt.Errorf("chart %s: %w", spec.Name, err)
		}
		c.entries = append(c.entries, entry)
	}
	return c, nil
}

// ReleaseNamespace returns the namespace of a chart's release.
func ReleaseNamespace(owner manifest.Owner, content *v1alpha1.Content, spec *v1alpha1.Chart) string {
	return cmp.Or(owner.Namespace, spec.Namespace, content.DefaultNamespace)
}

func (c *compiledChart) compile(substitute bool, expressions *expressionSet) error {
	declared := *c.spec
	declared.Archive = nil
	encoded, err := json.Marshal(declared)
	if err != nil {
		return err
	}
	c.declared = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(encoded, " %s %s %t", c.Archive.Digest, c.namespace, substitute)))
	entries := append([]v1alpha1.MemberValues{{Values: c.spec.Values}}, c.spec.MemberValues...)
	for i, entry := range entries {
		layer := valueLayer{name: "values", raw: []byte("{}"), work: placement.SelectorWork(entry.MemberSelector, 1)}
		if entry.Values != nil {
			layer.raw = entry.Values.Raw
		}
		if i > 0 {
			layer.name = "memberValues " + entry.Name
			layer.members, err = placement.NewSelector(entry.MemberSelector)
		}
		if err == nil && substitute {
			var values map[string]any
			if values, err = manifest.Decode(layer.raw); err == nil {
				layer.expressions, layer.substitute, err = expressions.scan(values, false)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", layer.name, err)
		}
		c.layers = append(c.layers, layer)
	}
	return nil
}

// HasCharts reports whether the template has charts, whose objects must be given to With before it can be rendered.
func (t *Template) HasCharts() bool { return t.charts != nil }

// ChartInputs returns what each chart is given in a member. With no member,
// memberValues are left out, and expressions stay as they were written.
func (t *Template) ChartInputs(meter *budget.Meter, member *Member) ([]ChartInput, error) {
	if t.charts == nil {
		return nil, nil
	}
	var v *variables
	if member != nil {
		v = &variables{member: *member, work: &work{meter: meter}}
	}
	inputs := make([]ChartInput, len(t.charts.entries))
	for i := range inputs {
		c := &t.charts.entries[i]
		values, err := c.values(meter, v, c.Texts)
		standIns := values
		if err == nil && len(c.Texts) > 0 {
			standIns, err = c.values(meter, v, slices.Repeat([]string{valueStandIn}, len(c.Texts)))
		}
		if err != nil {
			return nil, fmt.Errorf("chart %s: %w", c.spec.Name, cmp.Or(meter.Err(), err))
		}
		inputs[i] = ChartInput{Spec: c.spec, Namespace: c.namespace, Archive: c.Archive, Values: values, StandInValues: standIns, Declared: c.declared}
	}
	return inputs, nil
}

// values merges the layers that are for the member, with the texts of valuesFrom after the first. v may be nil.
func (c *compiledChart) values(meter *budget.Meter, v *variables, texts []string) (json.RawMessage, error) {
	merged := map[string]any{}
	for i, layer := range c.layers {
		if err := meter.Charge(layer.work); err != nil {
			return nil, err
		}
		if i > 0 && (v == nil || !layer.members.Matches(v.member.Name, v.member.Labels)) {
			continue
		}
		values, err := layer.decode(meter, v)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", layer.name, err)
		}
		chart.Merge(merged, values)
		for n := 0; i == 0 && n < len(texts); n++ {
			keys, err := chart.ParsePath(c.spec.ValuesFrom[n].Path)
			if err = cmp.Or(err, meter.Charge(len(texts[n]))); err != nil {
				return nil, err
			}
			chart.Merge(merged, chart.At(keys, texts[n]))
		}
	}
	return json.Marshal(merged)
}

func (l *valueLayer) decode(meter *budget.Meter, v *variables) (map[string]any, error) {
	if err := meter.Charge(manifest.Weigh(l.raw)); err != nil {
		return nil, err
	}
	values, err := manifest.Decode(l.raw)
	if err != nil || v == nil || !l.substitute {
		return values, err
	}
	if err := v.writeValues(io.Discard, l.expressions, false); err != nil {
		return nil, err
	}
	return values, v.substitute(values)
}

// size estimates the memory that the charts take, beyond the content that they point into. c may be nil.
func (c *charts) size() (bytes int) {
	if c == nil {
		return 0
	}
	for _, m := range c.host {
		bytes += len(m.raw)
	}
	for i := range c.entries {
		for _, layer := range c.entries[i].layers {
			bytes += objectBytes + layer.work
		}
	}
	if c.generic != nil {
		bytes += c.generic.Size()
	}
	return bytes
}
