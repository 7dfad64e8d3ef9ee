package template

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// CheckMatches returns an error if overrides or ignore rules apply to too many objects. path is that of the spec.
func CheckMatches(
	manifests []manifest.Manifest, overrides []v1alpha1.Override, rules []v1alpha1.IgnoreRule, path *field.Path,
) *field.Error {
	tooMany := func(at *field.Path, format string, arguments ...any) *field.Error {
		return field.Invalid(at, field.OmitValueType{}, fmt.Sprintf(format, arguments...)+"; narrow the targets")
	}
	var patches, paths int
	for _, m := range manifests {
		for i := range overrides {
			if m.ID.Matches(overrides[i].Target) {
				patches++
			}
		}
		before := paths
		for i := range rules {
			if m.ID.Matches(rules[i].Target) {
				paths += len(rules[i].Paths)
			}
		}
		switch {
		case paths-before > maxIgnored:
			return tooMany(path.Child("drift", "ignore"),
				"at most %d paths may apply to one object, and %d apply to %s", maxIgnored, paths-before, m.ID)
		case paths > maxMatches:
			return tooMany(path.Child("drift", "ignore"),
				"paths times the objects that they apply to may come to at most %d", maxMatches)
		case patches > maxMatches:
			return tooMany(path.Child("overrides"),
				"overrides times the objects that they apply to may come to at most %d", maxMatches)
		}
	}
	return nil
}

// compileIgnores returns the ignored paths of each object that has any, by its index.
func compileIgnores(rules []v1alpha1.IgnoreRule, manifests []manifest.Manifest) (map[int][]manifest.Ignored, error) {
	var ignores map[int][]manifest.Ignored
	for i, rule := range rules {
		var paths []manifest.Ignored
		for n, m := range manifests {
			if !m.ID.Matches(rule.Target) {
				continue
			}
			// The paths are parsed at the first match, so a rule that applies to nothing costs nothing.
			for j := len(paths); j < len(rule.Paths); j++ {
				path, err := manifest.ParsePointer(rule.Paths[j])
				if err != nil {
					return nil, fmt.Errorf("spec.drift.ignore[%d].paths[%d]: %w", i, j, err)
				}
				paths = append(paths, manifest.Ignored{Path: path})
			}
			if ignores == nil {
				ignores = map[int][]manifest.Ignored{}
			}
			ignores[n] = append(ignores[n], paths...)
		}
	}
	return ignores, nil
}

// setOnce returns the fields that an object's chart leaves to the member. origin may be nil.
func setOnce(origin *manifest.Origin) []manifest.Ignored {
	if origin == nil {
		return nil
	}
	var ignored []manifest.Ignored
	for _, text := range origin.SetOnce {
		// The pointer to a whole object does not parse, and such an object is enforced like any other.
		path, err := manifest.ParsePointer(text)
		if err == nil && len(ignored) < maxIgnored {
			ignored = append(ignored, manifest.Ignored{Path: path})
		}
	}
	return ignored
}

// ignored returns the fields of an object that are left to the member.
func (t *Template) ignored(i int, origin *manifest.Origin, s scaling) []manifest.Ignored {
	ignored := append(slices.Clip(t.ignores[i]), setOnce(origin)...)
	if s.autoscaled {
		ignored = append(ignored, manifest.Ignored{Path: s.path, UnlessZero: s.share != nil})
	}
	return ignored
}

// WithIgnore returns objects that the template has rendered as they would be with other rules of drift.ignore.
func (t *Template) WithIgnore(
	meter *budget.Meter, objects []*manifest.Object, rules []v1alpha1.IgnoreRule,
) ([]*manifest.Object, error) {
	if err := meter.Charge(matchWork * len(objects) * (len(rules) + len(t.ignoreRules))); err != nil {
		return nil, err
	}
	manifests := make([]manifest.Manifest, len(objects))
	for i, object := range objects {
		manifests[i].ID = object.ID
	}
	if err := CheckMatches(manifests, nil, rules, field.NewPath("spec")); err != nil {
		return nil, err
	}
	wanted, err := compileIgnores(rules, manifests)
	if err != nil {
		return nil, err
	}
	compiled, err := compileIgnores(t.ignoreRules, manifests)
	if err != nil {
		return nil, err
	}
	objects = slices.Clone(objects)
	for i, object := range objects {
		if len(wanted[i])+len(compiled[i]) == 0 {
			continue
		}
		// The paths of the rules come first. The others follow from the manifest, and stay.
		changed := *object
		changed.Ignored = slices.Concat(wanted[i], object.Ignored[len(compiled[i]):])
		objects[i] = &changed
	}
	return objects, nil
}
