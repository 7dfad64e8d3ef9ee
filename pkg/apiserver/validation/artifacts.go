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
	if len(r.Artifacts) == 0 {
		return nil
	}
	path := field.NewPath("artifacts")
	references := artifact.References(&r.Content)
	if len(r.Artifacts) != len(references) {
		detail := fmt.Sprintf("must have one entry for each of the %d references in the content", len(references))
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, detail)}
	}
	for i, reference := range references {
		a := r.Artifacts[i]
		var detail string
		switch {
		case a.Kind != reference.Source.Kind || a.Name != reference.Entry:
			detail = fmt.Sprintf("must have the kind %s and the name %q", reference.Source.Kind, reference.Entry)
		case !chart.IsDigest(a.Digest):
			detail = "must have a digest, as in sha256:<hex>"
		case a.Bytes < 1 || a.Bytes > chart.MaxPacked:
			detail = fmt.Sprintf("must have from 1 to %d bytes", chart.MaxPacked)
		default:
			continue
		}
		return field.ErrorList{field.Invalid(path.Index(i), field.OmitValueType{}, detail)}
	}
	return nil
}
