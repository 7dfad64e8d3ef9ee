package template

import (
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// patching applies one override to one object. Each pass over the object is charged
// before it is made, at the size that the object has by then.
type patching struct {
	*override
	work *work
	// limit is the size that the object may grow to.
	limit int
}

// apply returns the patched object. It may change both the object and the patch, so neither can be used again.
func (p patching) apply(
	kind schema.GroupVersionKind, object map[string]any, patch any,
) (patched map[string]any, err error) {
	// The patch libraries panic on some shapes, such as a map in the place of a
	// merge key. One tenant's patch must not stop the server.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the patch does not fit the object: %v", cause)
		}
	}()
	document, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	if err := p.work.chargePass(document, p.limit, p.depth); err != nil {
		return nil, err
	}
	fields, isMerge := patch.(map[string]any)
	if isMerge && p.patchType != v1alpha1.PatchMerge {
		if manifest.Scheme().Recognizes(kind) {
			if err := p.work.charge(mergeWork(object, fields)); err != nil {
				return nil, err
			}
			return applyStrategicPatch(kind, object, fields)
		}
		if directive := findDirective(fields); directive != "" {
			return nil, fmt.Errorf("%s works only on built-in kinds; use a JSON patch", directive)
		}
	}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	if isMerge {
		document, err = jsonpatch.MergePatch(document, encoded)
	} else {
		document, err = p.applyOperations(document, encoded)
	}
	if err != nil {
		return nil, err
	}
	if err := checkSize(document, p.limit); err != nil {
		return nil, err
	}
	return manifest.Decode(document)
}

// applyOperations applies a JSON patch. Each copy can double the document, so it is measured after each.
func (p patching) applyOperations(document, encoded []byte) ([]byte, error) {
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	start := 0
	for i, operation := range patch {
		last := i == len(patch)-1
		if operation.Kind() != opCopy && !last {
			continue
		}
		document, err = patch[start : i+1].Apply(document)
		if err != nil {
			return nil, err
		}
		if !last {
			if err := p.work.chargePass(document, p.limit, p.depth); err != nil {
				return nil, err
			}
		}
		start = i + 1
	}
	return document, nil
}
