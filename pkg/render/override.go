package render

import (
	"bytes"
	"errors"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	errReadsSecret = errors.New("a JSON patch may not copy, move or test the values of a Secret")
	errSecretPatch = errors.New("the patch does not apply; the cause is withheld because it could show the Secret's values")
)

type override struct {
	name      string
	members   placement.Selector
	target    v1alpha1.Target
	patchType v1alpha1.PatchType
	patch     []byte
	// copies is the number of copy operations, after each of which the object is encoded again.
	copies int
	// readsData is true if the patch would read the values of a Secret, were it applied to one.
	readsData   bool
	substitute  bool
	expressions []*expression
}

func compileOverrides(content *v1alpha1.Content, expressions *expressionSet) ([]override, error) {
	var overrides []override
	for i, spec := range content.Overrides {
		patch, errs := parsePatch(spec, content.Substitute, field.NewPath("spec", "overrides").Index(i).Child("patch"))
		if len(errs) > 0 {
			return nil, errs.ToAggregate()
		}
		o := override{
			name: spec.Name, target: spec.Target, patchType: spec.Type,
			patch: bytes.Clone(spec.Patch.Raw), readsData: firstDataRead(patch) >= 0,
		}
		operations, _ := patch.([]any)
		for _, item := range operations {
			if operation, _ := item.(map[string]any); operation["op"] == opCopy {
				o.copies++
			}
		}
		var err error
		if o.members, err = placement.NewSelector(spec.MemberSelector); err == nil && content.Substitute {
			o.expressions, o.substitute, err = expressions.scan(patch, mayBeSecret(spec.Target))
		}
		if err != nil {
			return nil, fmt.Errorf("override %s: %w", spec.Name, err)
		}
		overrides = append(overrides, o)
	}
	return overrides, nil
}

func mayBeSecret(target v1alpha1.Target) bool {
	return manifest.ID{Kind: manifest.Secret.Kind, Namespace: target.Namespace, Name: target.Name}.Matches(target)
}

func (o *override) setsTTL() bool { return bytes.Contains(o.patch, []byte("ttlSecondsAfterFinished")) }

// work estimates how many bytes it takes to patch an object of a size.
func (o *override) work(size int) int { return len(o.patch) + size*(o.copies+1) }

// apply consumes m.Content.
func (o *override) apply(m manifest.Manifest, v *variables) (manifest.Manifest, error) {
	secret := m.ID.GroupKind() == manifest.Secret
	if secret && o.readsData {
		return m, errReadsSecret
	}
	patch, err := manifest.DecodeValue(o.patch)
	if err != nil {
		return m, err
	}
	if o.substitute {
		if err := v.substitute(patch); err != nil {
			return m, err
		}
	}
	namespace := manifest.Text(m.Content, "metadata", "namespace")
	patched, err := o.applyDecoded(m.ID.GroupKind().WithVersion(m.Version), m.Content, patch)
	switch {
	case err != nil && secret:
		return m, errSecretPatch
	case err != nil:
		return m, err
	}
	return checkPatched(m.ID, namespace, patched)
}

func (o *override) applyDecoded(kind schema.GroupVersionKind, object map[string]any, patch any) (patched map[string]any, err error) {
	// The patch libraries panic on some shapes, such as a map in the place of a
	// merge key. One tenant's patch must not stop the server.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the patch does not fit the object: %v", cause)
		}
	}()
	switch patch := patch.(type) {
	case []any:
		return applyJSONPatch(object, patch)
	case map[string]any:
		if o.patchType == v1alpha1.PatchMerge {
			return applyMergePatch(object, patch)
		}
		return applyStrategicPatch(kind, object, patch)
	}
	return nil, errors.New("the patch is neither an object nor a list")
}

func applyMergePatch(object, patch map[string]any) (map[string]any, error) {
	document, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	if document, err = jsonpatch.MergePatch(document, encoded); err != nil {
		return nil, err
	}
	return manifest.Decode(document)
}

func applyJSONPatch(object map[string]any, operations []any) (map[string]any, error) {
	document, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	// Each copy can double the document, so it is measured after each.
	limit, start := len(document)+maxGrowth, 0
	for i, operation := range patch {
		if operation.Kind() != opCopy && i < len(patch)-1 {
			continue
		}
		if document, err = patch[start : i+1].Apply(document); err != nil {
			return nil, err
		}
		if start = i + 1; len(document) > limit {
			return nil, errTooLarge
		}
	}
	return manifest.Decode(document)
}

// checkPatched refuses a result that is another object, or has fields that only
// Flotilla or the member may set. namespace is what the manifest said before.
func checkPatched(id manifest.ID, namespace string, patched map[string]any) (manifest.Manifest, error) {
	m, errs := manifest.Identify(patched, id.Namespace, nil)
	if len(errs) > 0 {
		return m, fmt.Errorf("the patch leaves %s invalid", errs[0].Field)
	}
	if now := manifest.Text(patched, "metadata", "namespace"); now == namespace {
		m.ID.Namespace = id.Namespace
	}
	if m.ID != id {
		return m, errors.New("a patch may not change the group, kind, namespace or name of an object")
	}
	for _, reserved := range reservedFields {
		if value, _ := lookup(patched, reserved); value != nil {
			return m, fmt.Errorf("a patch may not set %s", reserved)
		}
	}
	return m, nil
}

// lookup follows a pointer through maps.
func lookup(object map[string]any, path manifest.Pointer) (value any, found bool) {
	last := len(path) - 1
	value, found = manifest.Map(object, path[:last]...)[path[last]]
	return value, found
}
