package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// decodeBundle decodes an input that is itself a Bundle, as Git holds it.
func (t *target) decodeBundle(object *source.Object) (*v1alpha1.Bundle, error) {
	at := object.Position("")
	if err := checkName(object.ID.Name); err != nil {
		return nil, fmt.Errorf("%s: %w", object.Position("metadata.name"), err)
	}
	b := &v1alpha1.Bundle{}
	err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Content, b, true)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	// Encoding drops an empty list, so the hub would not see it.
	if errs := validation.EmptyClusters(&b.Spec.Content); len(errs) > 0 {
		return nil, fmt.Errorf("%s: %w", object.Position(errs[0].Field), errs[0])
	}
	namespace, explicit, err := t.namespace()
	if err != nil {
		return nil, err
	}
	inOtherNamespace := explicit && b.Namespace != "" && b.Namespace != namespace
	switch {
	case b.Kind == v1alpha1.KindClusterBundle:
		b.Namespace = ""
	case t.clusterScoped || inOtherNamespace:
		return nil, fmt.Errorf("%s: this is %s, which -n or --cluster-scoped contradicts", at, object.ID)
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
	before, err := fieldsOf(&b.Spec)
	if err != nil {
		return nil, err
	}
	after, err := fieldsOf(&whole.Spec)
	if err != nil {
		return nil, err
	}
	b.Spec = whole.Spec

	var patch []patchOperation
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if after[key] == nil {
			patch = append(patch, patchOperation{Op: "remove", Path: manifest.Pointer{"spec", key}.String()})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		patch = append(patch, patchOperation{"add", manifest.Pointer{"spec", key}.String(), after[key]})
	}
	if len(whole.Labels) > 0 {
		b.Labels = merged(b.Labels, whole.Labels)
		patch = append(patch, patchOperation{"add", "/metadata/labels", b.Labels})
	}
	if len(whole.Annotations) > 0 {
		b.Annotations = merged(b.Annotations, whole.Annotations)
		patch = append(patch, patchOperation{"add", "/metadata/annotations", b.Annotations})
	}
	return patch, nil
}

// fieldsOf returns the JSON of each field of a spec, by its name.
func fieldsOf(spec *v1alpha1.BundleSpec) (map[string]json.RawMessage, error) {
	text, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	err = json.Unmarshal(text, &fields)
	return fields, err
}

// merged returns a new map with the entries of both. Where both have a key, the value of overrides wins.
func merged(base, overrides map[string]string) map[string]string {
	result := map[string]string{}
	maps.Copy(result, base)
	maps.Copy(result, overrides)
	return result
}
