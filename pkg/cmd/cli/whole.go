package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// wholeBundle decodes an input that is itself a Bundle, as Git holds it. The name may be empty.
func (d *draft) wholeBundle(name string) (*v1alpha1.Bundle, error) {
	b, at := &v1alpha1.Bundle{}, d.whole.Position("")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(d.whole.Content, b, true); err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	namespace, explicit, err := d.namespace()
	switch {
	case err != nil:
		return nil, err
	case b.Name != cmp.Or(name, b.Name):
		return nil, fmt.Errorf("%s: the %s is called %s, not %s", at, b.Kind, b.Name, name)
	case b.Kind == v1alpha1.KindClusterBundle:
		b.Namespace = ""
	case d.clusterScoped || explicit && b.Namespace != "" && b.Namespace != namespace:
		return nil, fmt.Errorf("%s: this is %s, which -n or --cluster-scoped contradicts", at, d.whole.ID)
	case b.Namespace == "":
		b.Namespace = namespace
	}
	return b, nil
}

// storedOrWhole returns the stored Bundle that the input is to replace, or else the input.
func (d *draft) storedOrWhole(ctx context.Context, whole *v1alpha1.Bundle) (*v1alpha1.Bundle, error) {
	if err := d.connect(); err != nil {
		return nil, err
	}
	stored, err := d.hub.Get(ctx, hub.RefTo(whole))
	if hub.IsMissing(err) {
		return whole.DeepCopy(), nil
	}
	return stored, err
}

// replace gives a Bundle the spec of another, adds that one's labels and annotations, and returns that as a patch.
// A Bundle that is suspended stays so, because that is mostly done by hand, and for a reason.
func replace(b, whole *v1alpha1.Bundle) ([]patchOperation, error) {
	whole.Spec.Suspend = whole.Spec.Suspend || b.Spec.Suspend
	var before, after map[string]json.RawMessage
	for fields, spec := range map[*map[string]json.RawMessage]*v1alpha1.BundleSpec{&before: &b.Spec, &after: &whole.Spec} {
		text, err := json.Marshal(spec)
		if err == nil {
			err = json.Unmarshal(text, fields)
		}
		if err != nil {
			return nil, err
		}
	}
	b.Spec = whole.Spec
	maps.DeleteFunc(before, func(key string, _ json.RawMessage) bool { return after[key] != nil })
	var patch []patchOperation
	for _, key := range slices.Sorted(maps.Keys(before)) {
		patch = append(patch, patchOperation{Op: "remove", Path: manifest.Pointer{"spec", key}.String()})
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		patch = append(patch, patchOperation{"add", manifest.Pointer{"spec", key}.String(), after[key]})
	}
	merge := func(field string, into *map[string]string, from map[string]string) {
		if len(from) > 0 {
			*into = maps.Collect(maps.All(*into))
			maps.Copy(*into, from)
			patch = append(patch, patchOperation{"add", "/metadata/" + field, *into})
		}
	}
	merge("labels", &b.Labels, whole.Labels)
	merge("annotations", &b.Annotations, whole.Annotations)
	return patch, nil
}
