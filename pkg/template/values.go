package template

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// valueStandIn takes the place of each text of valuesFrom in a render that may be shown.
const valueStandIn = "(hidden)"

// ChartInput is what one chart is given in one member. It is the Task of that chart.
type ChartInput struct {
	Spec      *v1alpha1.Chart
	Namespace string
	Archive   chart.Archive
	// Values is a JSON object. StandInValues is the same, but for the texts of valuesFrom.
	Values, StandInValues json.RawMessage
	// Integers are those pointers of the spec that lead to a number in Values, sorted.
	Integers []string
	// Declared is a digest of what the revision says of the chart, and so the same in all members.
	Declared string
}

// Digest returns one of all that the input brings to a render. It must stay as it is: members' records hold it,
// and another would run every chart's upgrade hooks. So a field that was added later counts only when it is set.
func (in *ChartInput) Digest() string {
	text := fmt.Appendf(nil, "%s %s %q %s", in.Archive.Digest, in.Namespace, in.Spec.Reseed, in.Values)
	if in.Spec.Rerender != "" {
		text = fmt.Appendf(text, " rerender %q", in.Spec.Rerender)
	}
	if len(in.Integers) > 0 {
		text = fmt.Appendf(text, " integers %q", in.Integers)
	}
	if in.Spec.SkipCRDs {
		text = append(text, " skipCRDs"...)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// Run has the chart rendered.
func (in *ChartInput) Run(ctx context.Context, render ChartRenderer) (Output, error) {
	documents, shown, err := render(ctx, in)
	return Output{From: "chart " + in.Spec.Name, Namespace: in.Namespace, Documents: documents, Shown: shown}, err
}

// compiledChart is the generator of one chart. Its part of the work is to merge the values for each member.
type compiledChart struct {
	spec    *v1alpha1.Chart
	archive chart.Archive
	// texts has one for each entry of valuesFrom.
	texts               []string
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

// compileChart returns the generator of the chart with an index.
func compileChart(in *Input, index int, expressions *expressionSet) (*compiledChart, error) {
	spec := &in.Content.Charts[index]
	c := &compiledChart{spec: spec, namespace: ReleaseNamespace(in.Marks.Owner, in.Content, spec)}
	if len(spec.ValuesFrom) > 0 {
		c.texts = in.Texts[index]
	}
	if len(spec.Archive) > 0 {
		c.archive = chart.Inline(spec.Archive)
	} else {
		found, err := in.artifact(v1alpha1.ArtifactChart, spec.Name)
		if err != nil {
			return nil, err
		}
		c.archive = chart.Archive{Digest: found.Digest, Read: found.Read}
	}
	return c, c.compile(in.Content.Substitute, expressions)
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
	encoded = fmt.Appendf(encoded, " %s %s %t", c.archive.Digest, c.namespace, substitute)
	c.declared = fmt.Sprintf("%.16x", sha256.Sum256(encoded))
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
			err = layer.findExpressions(expressions)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", layer.name, err)
		}
		c.layers = append(c.layers, layer)
	}
	return nil
}

func (l *valueLayer) findExpressions(expressions *expressionSet) error {
	values, err := manifest.Decode(l.raw)
	if err != nil {
		return err
	}
	l.expressions, l.substitute, err = expressions.scan(values, false)
	return err
}

// task leaves out memberValues if there is no member, and expressions then stay as they were written.
func (c *compiledChart) task(meter *budget.Meter, v *variables) (Task, error) {
	values, err := c.values(meter, v, c.texts)
	standIns := values
	if err == nil && len(c.texts) > 0 {
		standIns, err = c.values(meter, v, slices.Repeat([]string{valueStandIn}, len(c.texts)))
	}
	var integers []string
	if err == nil {
		integers, err = c.integersIn(meter, values)
	}
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", c.spec.Name, cmp.Or(meter.Err(), err))
	}
	return &ChartInput{
		Spec: c.spec, Namespace: c.namespace, Archive: c.archive,
		Values: values, StandInValues: standIns, Integers: integers, Declared: c.declared,
	}, nil
}

// integersIn returns those of the chart's integers that some values have. The others concern other members,
// and must not make this one's input look new.
func (c *compiledChart) integersIn(meter *budget.Meter, raw []byte) ([]string, error) {
	if len(c.spec.Integers) == 0 {
		return nil, nil
	}
	if err := meter.Charge(manifest.Weigh(raw)); err != nil {
		return nil, err
	}
	values, err := manifest.Decode(raw)
	if err != nil {
		return nil, err
	}
	var integers []string
	for _, text := range c.spec.Integers {
		path, err := manifest.ParsePointer(text)
		if err == nil && isNumberAt(values, path) {
			integers = append(integers, text)
		}
	}
	slices.Sort(integers)
	return integers, nil
}

func isNumberAt(value any, path manifest.Pointer) bool {
	switch value := value.(type) {
	case int64, float64:
		return len(path) == 0
	case map[string]any:
		return len(path) > 0 && isNumberAt(value[path[0]], path[1:])
	case []any:
		if len(path) == 0 {
			return false
		}
		i, err := strconv.Atoi(path[0])
		return err == nil && 0 <= i && i < len(value) && isNumberAt(value[i], path[1:])
	}
	return false
}

// values merges the layers that are for the member, with the texts of valuesFrom after the first. v may be nil.
func (c *compiledChart) values(meter *budget.Meter, v *variables, texts []string) (json.RawMessage, error) {
	merged := map[string]any{}
	for i, layer := range c.layers {
		if err := meter.Charge(layer.work); err != nil {
			return nil, err
		}
		forMember := v != nil && layer.members.Matches(v.member.Name, v.member.Labels)
		if i > 0 && !forMember {
			continue
		}
		values, err := layer.decode(meter, v)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", layer.name, err)
		}
		chart.Merge(merged, values)
		if i > 0 {
			continue
		}
		if err := c.mergeTexts(meter, merged, texts); err != nil {
			return nil, err
		}
	}
	return json.Marshal(merged)
}

// mergeTexts sets the value of each entry of valuesFrom.
func (c *compiledChart) mergeTexts(meter *budget.Meter, merged map[string]any, texts []string) error {
	for i, text := range texts {
		keys, err := chart.ParsePath(c.spec.ValuesFrom[i].Path)
		if err != nil {
			return err
		}
		if err := meter.Charge(len(text)); err != nil {
			return err
		}
		chart.Merge(merged, chart.At(keys, text))
	}
	return nil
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

func (c *compiledChart) size() (bytes int) {
	for _, layer := range c.layers {
		bytes += objectBytes + layer.work
	}
	return bytes
}
