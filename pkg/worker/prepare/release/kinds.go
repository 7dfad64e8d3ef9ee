package release

import (
	"context"
	"errors"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// checkKinds holds back a chart that makes the kind of an object from a secret. The inventory in the Bundle's status
// must name every kind, and so could not hide it. A kind that the member serves is no secret.
func (r *Renderer) checkKinds(ctx context.Context, documents []chart.Document) error {
	for _, document := range documents {
		if !hasSecretKind(document) {
			continue
		}
		_, err := r.Cluster.Resolve(ctx, idOf(document, "").GroupKind(), "")
		if errors.Is(err, member.ErrNotServed) {
			return &Refusal{v1alpha1.StatePending, v1alpha1.ReasonKindNotServed,
				"the kind of one of its objects depends on something secret, and the member does not serve it"}
		}
		if err != nil {
			return errors.New("the member cannot say whether it serves a kind that depends on something secret")
		}
	}
	return nil
}

func hasSecretKind(document chart.Document) bool {
	origin := document.Origin
	if len(origin.SecretTexts) == 0 {
		return false
	}
	// An object that the render with stand-ins lacks altogether does not count. Its CRD may come with the same Bundle.
	fields := slices.Concat(origin.Confidential, origin.Withheld)
	if !slices.Contains(fields, "/apiVersion") && !slices.Contains(fields, "/kind") {
		return false
	}
	kind := idOf(document, "").GroupKind()
	isSecret := slices.Contains(origin.SecretTexts, kind.Group) || slices.Contains(origin.SecretTexts, kind.Kind)
	return isSecret && !manifest.BuiltIn(kind)
}
