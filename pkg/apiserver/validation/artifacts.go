package validation

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Artifacts checks those of a revision from a backup. It may list none, and else one for each reference of its content.
func Artifacts(r *v1alpha1.BundleRevision) field.ErrorList {
	errs := each(r.Commits, maxSources, field.NewPath("commits"), sourceCommit)
	if len(r.Artifacts) == 0 || len(errs) > 0 {
		return capped(errs)
	}
	var expected []v1alpha1.Artifact
	for _, reference := range artifact.References(&r.Content) {
		expected = append(expected, v1alpha1.Artifact{Kind: reference.Source.Kind, Name: reference.Entry})
	}
	for _, reading := range artifact.Readings(&r.Content) {
		for _, item := range reading.Items {
			expected = append(expected, v1alpha1.Artifact{Kind: item.Kind, Name: item.Name})
		}
	}
	for _, entry := range artifact.Entries(&r.Content) {
		expected = append(expected, v1alpha1.Artifact{Kind: entry.Kind, Name: entry.Name})
	}
	path := field.NewPath("artifacts")
	if len(r.Artifacts) != len(expected) {
		detail := fmt.Sprintf("must have one entry for each of the %d references in the content", len(expected))
		return field.ErrorList{field.Invalid(path, omitted, detail)}
	}
	for i, a := range r.Artifacts {
		if a.Kind != expected[i].Kind || a.Name != expected[i].Name {
			detail := fmt.Sprintf("must have the kind %s and the name %q", expected[i].Kind, expected[i].Name)
			return field.ErrorList{field.Invalid(path.Index(i), omitted, detail)}
		}
		if errs := blob(a, path.Index(i)); len(errs) > 0 {
			return errs
		}
	}
	return nil
}

// blob checks the digest and the size of an artifact.
func blob(a v1alpha1.Artifact, path *field.Path) field.ErrorList {
	switch {
	case !chart.IsDigest(a.Digest):
		return field.ErrorList{field.Invalid(path, omitted, "must have a digest, as in sha256:<hex>")}
	case a.Kind == v1alpha1.ArtifactImage && a.Bytes == 0:
		// The hub keeps no image.
	case a.Bytes < 1 || a.Bytes > chart.MaxPacked:
		detail := fmt.Sprintf("must have from 1 to %d bytes", chart.MaxPacked)
		return field.ErrorList{field.Invalid(path, omitted, detail)}
	}
	return nil
}
