package template

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// valueStandIn takes the place of each text of valuesFrom in a render that may be shown.
const valueStandIn = "(hidden)"

// compiledChart is the generator of one chart. Its part of the work is to merge the values for each member.
type compiledChart struct {
	spec      *v1alpha1.Chart
	namespace string
	members   Chooser
	// texts are those of valuesFrom that all members get, and varies is true if there are others.
	texts  []Text
	varies bool
	// images is as in ChartInput.
	images string
	// layers are values and then each entry of memberValues.
	layers []valueLayer
}

type valueLayer struct {
	name    string
	raw     []byte
	members Chooser
	// merged is true if raw has files of values too, and so is no part of the content.
	merged bool
	// version is nil unless the layer has one. The first always does.
	version     *chartVersion
	substitute  bool
	expressions []string
}

type chartVersion struct {
	archive chart.Archive
	// declared differs between versions, so that a member which comes to another by a label runs the upgrade's hooks.
	declared string
}

// compileChart returns the generator of the chart with an index.
func compileChart(in *Input, index int, expressions *expressionSet) (*compiledChart, error) {
	spec := &in.Content.Charts[index]
	members, err := NewChooser(spec.MemberSelector)
	if err != nil {
		return nil, err
	}
	c := &compiledChart{spec: spec, namespace: ReleaseNamespace(in.Marks.Owner, in.Content, spec), members: members}
	c.images = compileImages(in).key()
	for entry := range spec.ValuesFrom {
		if ValueVaries(spec, entry) {
			c.varies = true
		} else {
			c.texts = append(c.texts, Text{Chart: spec.Name, Entry: entry, Value: in.Texts[index][entry]})
		}
	}
	if err := c.compileLayers(in, expressions); err != nil {
		return nil, err
	}
	return c, c.compileVersions(in)
}

// ReleaseNamespace returns the namespace of a chart's release.
func ReleaseNamespace(owner manifest.Owner, content *v1alpha1.Content, spec *v1alpha1.Chart) string {
	return cmp.Or(owner.Namespace, spec.Namespace, content.DefaultNamespace)
}

func (c *compiledChart) name() string { return c.spec.Name }

func (c *compiledChart) chooser() Chooser { return c.members }

func (c *compiledChart) compileLayers(in *Input, expressions *expressionSet) error {
	forAll := v1alpha1.MemberValues{Values: c.spec.Values, ValuesFiles: c.spec.ValuesFiles}
	entries := append([]v1alpha1.MemberValues{forAll}, c.spec.MemberValues...)
	for i, entry := range entries {
		layer := valueLayer{name: "values", raw: []byte("{}")}
		if entry.Values != nil {
			layer.raw = entry.Values.Raw
		}
		if i > 0 {
			layer.name = "memberValues " + entry.Name
		}
		var err error
		layer.members, err = NewChooser(entry.MemberSelector)
		if err == nil {
			layer.raw, err = overFiles(in, entry.ValuesFiles, layer.raw)
			layer.merged = len(entry.ValuesFiles) > 0
		}
		if err == nil && in.Content.Substitute {
			err = layer.findExpressions(expressions)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", layer.name, err)
		}
		c.layers = append(c.layers, layer)
	}
	return nil
}

// compileVersions gives each layer that has a version its archive.
func (c *compiledChart) compileVersions(in *Input) error {
	spec := *c.spec
	spec.Archive = nil
	encoded, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	encoded = append(encoded, valuesFileDigests(in, c.spec)...)
	encoded = append(encoded, c.images...)
	versionOf := func(archive chart.Archive) *chartVersion {
		hash := sha256.New()
		hash.Write(encoded)
		fmt.Fprintf(hash, " %s %s %t", archive.Digest, c.namespace, in.Content.Substitute)
		return &chartVersion{archive: archive, declared: fmt.Sprintf("%.16x", hash.Sum(nil))}
	}
	if len(c.spec.Archive) > 0 {
		c.layers[0].version = versionOf(chart.Inline(c.spec.Archive))
		return nil
	}
	artifacts := map[int]string{0: spec.Name}
	for i, entry := range spec.MemberValues {
		if entry.Version != "" {
			artifacts[i+1] = chart.VersionName(spec.Name, entry.Name)
		}
	}
	for layer, name := range artifacts {
		found, err := in.artifact(v1alpha1.ArtifactChart, name)
		if err != nil {
			return err
		}
		c.layers[layer].version = versionOf(chart.Archive{Digest: found.Digest, Read: found.Read})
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
func (c *compiledChart) task(meter *budget.Meter, v *variables, own *Own) (Task, error) {
	in, err := c.input(meter, v, own)
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", c.spec.Name, cmp.Or(meter.Err(), err))
	}
	return in, nil
}

func (c *compiledChart) input(meter *budget.Meter, v *variables, own *Own) (*ChartInput, error) {
	layers, err := c.layersFor(meter, v)
	if err != nil {
		return nil, err
	}
	texts, err := c.textsFor(v, own)
	if err != nil {
		return nil, err
	}
	in := &ChartInput{Spec: c.spec, Namespace: c.namespace, Images: c.images}
	if own != nil {
		in.Omitted = own.Selection.Omitted
	}
	for _, layer := range layers {
		if layer.version != nil {
			in.Archive = layer.version.archive
			in.Declared = layer.version.declared
		}
	}
	in.Values, err = c.values(meter, v, layers, texts)
	if err != nil {
		return nil, err
	}
	in.StandInValues = in.Values
	if len(texts) > 0 {
		in.StandInValues, err = c.values(meter, v, layers, standInsFor(texts))
		if err != nil {
			return nil, err
		}
	}
	in.Integers, err = c.integersIn(meter, in.Values)
	return in, err
}

// layersFor returns the layers that are for a member or, with nil, the first alone.
func (c *compiledChart) layersFor(meter *budget.Meter, v *variables) ([]valueLayer, error) {
	if v == nil {
		return c.layers[:1], nil
	}
	var layers []valueLayer
	for _, layer := range c.layers {
		chosen, err := layer.members.Chooses(meter, v.member)
		if err != nil {
			return nil, err
		}
		if chosen {
			layers = append(layers, layer)
		}
	}
	return layers, nil
}

// textsFor returns a member's texts of valuesFrom, in the order of the spec.
// For no member in particular, every entry has a stand-in.
func (c *compiledChart) textsFor(v *variables, own *Own) ([]Text, error) {
	var texts []Text
	switch {
	case v == nil:
		for entry := range c.spec.ValuesFrom {
			texts = append(texts, Text{Entry: entry, Value: valueStandIn})
		}
		return texts, nil
	case !c.varies:
		return c.texts, nil
	case own == nil:
		// Going on would give the member the chart's default in place of its password.
		return nil, errors.New("the member's own entries of valuesFrom have not been read")
	}
	texts = slices.Clone(c.texts)
	for _, text := range own.Texts {
		if text.Chart == c.spec.Name {
			texts = append(texts, text)
		}
	}
	slices.SortFunc(texts, func(a, b Text) int { return cmp.Compare(a.Entry, b.Entry) })
	return texts, nil
}

func standInsFor(texts []Text) []Text {
	standIns := slices.Clone(texts)
	for i := range standIns {
		standIns[i].Value = valueStandIn
	}
	return standIns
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

// values merges some layers, with the texts of valuesFrom after the first. v may be nil.
func (c *compiledChart) values(
	meter *budget.Meter, v *variables, layers []valueLayer, texts []Text,
) (json.RawMessage, error) {
	merged := map[string]any{}
	for i, layer := range layers {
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

// mergeTexts sets the values of some entries of valuesFrom.
func (c *compiledChart) mergeTexts(meter *budget.Meter, merged map[string]any, texts []Text) error {
	for _, text := range texts {
		keys, err := chart.ParsePath(c.spec.ValuesFrom[text.Entry].Path)
		if err != nil {
			return err
		}
		if err := meter.Charge(len(text.Value)); err != nil {
			return err
		}
		chart.Merge(merged, chart.At(keys, text.Value))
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
		bytes += objectBytes + layer.members.work
		if layer.merged {
			bytes += len(layer.raw)
		}
	}
	return bytes
}
