package template

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	errReadsSecret = errors.New("a JSON patch may not copy, move or test the values of a Secret")
	errSecretPatch = errors.New("the patch does not apply; the cause is withheld because it could show secret values")
)

type override struct {
	name      string
	members   placement.Selector
	target    v1alpha1.Target
	patchType v1alpha1.PatchType
	patch     []byte
	// selectorWork is the work of matching the selector against one member.
	selectorWork int
	// depth is how many levels of an object the patch reaches down.
	depth int
	// readsData is true if the patch would read the values of a Secret, were it applied to one.
	readsData   bool
	setsTTL     bool
	setsRun     bool
	substitute  bool
	expressions []string
}

func compileOverrides(content *v1alpha1.Content, expressions *expressionSet) ([]override, error) {
	var overrides []override
	for i, spec := range content.Overrides {
		if spec.Type == v1alpha1.PatchOmit {
			continue
		}
		patch, errs := parsePatch(spec, content.Substitute, field.NewPath("spec", "overrides").Index(i).Child("patch"))
		if len(errs) > 0 {
			return nil, errs.ToAggregate()
		}
		o := override{
			name:         spec.Name,
			target:       spec.Target,
			patchType:    spec.Type,
			patch:        bytes.Clone(spec.Patch.Raw),
			readsData:    firstDataRead(patch) >= 0,
			selectorWork: placement.SelectorWork(spec.MemberSelector, 1),
			depth:        depthOf(patch),
			setsTTL:      bytes.Contains(spec.Patch.Raw, []byte("ttlSecondsAfterFinished")),
			// This looks for the annotation's value, because a JSON pointer spells its name in another way.
			setsRun: bytes.Contains(spec.Patch.Raw, []byte(v1alpha1.RunOnce)),
		}
		var err error
		o.members, err = placement.NewSelector(spec.MemberSelector)
		if err == nil && content.Substitute {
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

// apply patches one object, and may change m.Content in doing so. limit is the size that the object may grow to.
func (o *override) apply(m manifest.Manifest, v *variables, limit int) (manifest.Manifest, error) {
	secret := m.ID.GroupKind() == manifest.Secret
	if secret && o.readsData {
		return m, errReadsSecret
	}
	if err := v.work.chargePass(o.patch, math.MaxInt, o.depth); err != nil {
		return m, err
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
	patched, err := patching{o, v.work, limit}.apply(m.ID.GroupKind().WithVersion(m.Version), m.Content, patch)
	if err != nil {
		confidential := secret || (m.Origin != nil && len(m.Origin.Confidential) > 0)
		if confidential && !budget.IsLimit(err) {
			return m, errSecretPatch
		}
		return m, err
	}
	origin := m.Origin
	m, err = checkPatched(m.ID, namespace, patched)
	m.Origin = origin
	return m, err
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
