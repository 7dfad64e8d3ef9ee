package template

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// CheckSources holds what was built from a revision's sources to the rules for listed objects, which the API applies
// when a spec is written. An error begins with the file and line, if the artifacts have them. It needs no host object.
func CheckSources(in Input) error {
	if err := checkFolders(in); err != nil {
		return err
	}
	if len(in.Content.Images) > 0 && !Generates(in.Content) {
		manifests, err := parse(in)
		if err == nil {
			err = checkImagesUsed(in, manifests)
		}
		if err != nil {
			return err
		}
	}
	// Each folder that chooses its members is tried by itself, because it may have its own version of an object.
	var forSome []string
	for _, folder := range foldersOf(in.Content) {
		if folder.isForSome() {
			forSome = append(forSome, folder.name)
		}
	}
	for i := 0; len(forSome) > 1 && i < len(forSome); i++ {
		alone := in
		alone.without = slices.Delete(slices.Clone(forSome), i, i+1)
		if err := checkFolders(alone); err != nil {
			return err
		}
	}
	return checkValuesFiles(in)
}

func checkFolders(in Input) error {
	manifests, err := parse(in)
	if err != nil {
		return err
	}
	places := make(map[manifest.ID]*field.Path, len(manifests))
	for _, m := range manifests {
		places[m.ID] = m.Path
		if err := checkObject(&in, m); err != nil {
			return fmt.Errorf("%s: %s %w", m.Path, m.ID, err)
		}
	}
	if errs := ValidateOverrides(in.Meter, in.Content, manifests, field.NewPath("spec")); len(errs) > 0 {
		return errs[0]
	}
	compiled, err := compile(in, manifests, nil)
	if err == nil {
		err = compiled.Try(in.Meter, in.Content.Overrides)
	}
	if failure, ofObject := errors.AsType[*Error](err); ofObject {
		return fmt.Errorf("%s: %w", places[failure.ID], err)
	}
	if err != nil {
		return err
	}
	if i, err := manifest.CheckOrder(compiled.objects); err != nil {
		id := compiled.objects[i].ID
		return fmt.Errorf("%s: %s %w", places[id], id, err)
	}
	return nil
}

// checkObject returns an error that follows the name of the object.
func checkObject(in *Input, m manifest.Manifest) error {
	own := in.Marks.Owner.Namespace
	switch {
	case own != "" && m.ID.Namespace == "":
		return errors.New("is cluster-scoped, and a Bundle delivers only namespaced objects: use a ClusterBundle")
	case own != "" && m.ID.Namespace != own:
		return fmt.Errorf("is not in the Bundle's own namespace, %s: use a ClusterBundle for others", own)
	case in.Content.Substitute && strings.Contains(m.ID.Name, opening):
		return errors.New("has an expression in its name, which the identity of an object may not")
	}
	if _, err := manifest.WaveOf(m.Content); err != nil {
		return fmt.Errorf("has the annotation %s, which %w", v1alpha1.AnnotationWave, err)
	}
	if err := manifest.CheckRun(m); err != nil {
		return fmt.Errorf("has the annotation %s, which %w", v1alpha1.AnnotationRun, err)
	}
	for _, reference := range in.Content.FromHost {
		if reference.ClusterSelector != nil || reference.Kind != m.ID.Kind {
			continue
		}
		id := manifest.ID{
			Group: groupOf(reference.APIVersion), Kind: reference.Kind, Name: DeliveredName(reference),
			Namespace: cmp.Or(reference.Namespace, own, in.Content.DefaultNamespace),
		}
		if id.Becomes(m.ID) {
			return errors.New("is in spec.fromHost too")
		}
	}
	return nil
}

// checkValuesFiles finds the faults of the expressions in files of values.
func checkValuesFiles(in Input) error {
	expressions := expressionSet{meter: in.Meter}
	for _, a := range in.Artifacts {
		if a.Kind != v1alpha1.ArtifactValues {
			continue
		}
		values, err := manifest.Decode(a.Data)
		if err == nil && in.Content.Substitute {
			_, _, err = expressions.scan(values, false)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", a.Name, err)
		}
	}
	return nil
}
