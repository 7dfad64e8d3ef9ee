package validation

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// order checks the annotations with which manifests say when they are applied.
func order(manifests []manifest.Manifest) (errs field.ErrorList) {
	annotation := func(m manifest.Manifest, key string) *field.Path {
		return m.Path.Child("metadata", "annotations").Key(key)
	}
	objects := make([]*manifest.Object, len(manifests))
	waves := false
	for i, m := range manifests {
		wave, err := manifest.WaveOf(m.Content)
		if err != nil {
			errs = append(errs, field.Invalid(annotation(m, v1alpha1.AnnotationWave), omitted, err.Error()))
		}
		if err := manifest.CheckRun(m); err != nil {
			errs = append(errs, field.Invalid(annotation(m, v1alpha1.AnnotationRun), omitted, err.Error()))
		}
		waves = waves || wave != 0
		objects[i] = &manifest.Object{ID: m.ID, Wave: wave}
		if m.ID.GroupKind() == manifest.CRD {
			objects[i].Defines = manifest.DefinedKind(m.Content)
		}
	}
	if len(errs) > 0 || !waves {
		return errs
	}
	if i, err := manifest.CheckOrder(objects); err != nil {
		at := annotation(manifests[i], v1alpha1.AnnotationWave)
		return field.ErrorList{field.Invalid(at, omitted, objects[i].ID.String()+" "+err.Error())}
	}
	return nil
}

// foreignHook returns an annotation with which a manifest asks another tool for a place in the order, or "".
func foreignHook(m manifest.Manifest) string {
	annotations := manifest.Map(m.Content, "metadata", "annotations")
	for _, key := range []string{manifest.HelmHook, "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"} {
		if annotations[key] != nil && annotations[v1alpha1.AnnotationWave] == nil {
			return key
		}
	}
	return ""
}
