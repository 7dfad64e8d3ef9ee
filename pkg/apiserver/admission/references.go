package admission

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var secrets = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}

// valueSources checks each Secret that the charts of some content take values from.
// place describes, for an error message, where a reference stands.
func (g *Guard) valueSources(
	ctx context.Context, a admission.Attributes, content *v1alpha1.Content, place func(*field.Path) string,
) error {
	checked := sets.New[[2]string]()
	for i := range content.Charts {
		spec := &content.Charts[i]
		namespace := template.ReleaseNamespace(manifest.Owner{Namespace: a.GetNamespace()}, content, spec)
		for n, source := range spec.ValuesFrom {
			secret := [2]string{namespace, source.Secret}
			if checked.Has(secret) {
				continue
			}
			checked.Insert(secret)
			path := place(field.NewPath("charts").Index(i).Child("valuesFrom").Index(n))
			if err := g.mayRead(ctx, a, path, secrets, namespace, source.Secret); err != nil {
				return err
			}
		}
	}
	return nil
}

// upstream checks that whoever writes a Bundle may read the one that it promotes from.
func (g *Guard) upstream(ctx context.Context, a admission.Attributes, b *v1alpha1.Bundle) error {
	from, promotes := artifact.UpstreamOf(b)
	if !promotes {
		return nil
	}
	return g.mayRead(ctx, a, "spec.promoteFrom", hub.ResourceOf(from), from.Namespace, from.Name)
}

// pins checks that whoever adds a pin may read its archive. Otherwise, knowing a digest would be enough
// to get somebody else's chart or objects. A pin also vouches, to a Bundle that promotes, that a version in a
// repository had that digest. So calling a digest by another version counts as adding a pin.
func (g *Guard) pins(ctx context.Context, a admission.Attributes, b, old *v1alpha1.Bundle) error {
	if FromLoopback(ctx) {
		return nil
	}
	had := sets.New[v1alpha1.ResolvedVersion]()
	for _, claim := range claimsOf(&old.Status) {
		had.Insert(claim.version)
	}
	parts := v1alpha1.SchemeGroupVersion.WithResource("chartparts")
	for _, claim := range claimsOf(&b.Status) {
		if had.Has(claim.version) {
			continue
		}
		had.Insert(claim.version)
		if err := g.mayRead(ctx, a, claim.path, parts, "", chart.PartName(claim.version.Digest, 0)); err != nil {
			return err
		}
	}
	return nil
}

// claim is a digest in a status, with what the status says that it is.
type claim struct {
	path    string
	version v1alpha1.ResolvedVersion
}

func claimsOf(status *v1alpha1.BundleStatus) (claims []claim) {
	for i, pin := range status.ChartPins {
		version := v1alpha1.ResolvedVersion{
			Name: pin.Chart, Repository: pin.Repository, Version: pin.Version, Digest: pin.Digest,
		}
		claims = append(claims, claim{fmt.Sprintf("status.chartPins[%d]", i), version})
	}
	for i, pin := range status.SourcePins {
		for _, built := range pin.Artifacts {
			version := v1alpha1.ResolvedVersion{Digest: built.Digest}
			claims = append(claims, claim{fmt.Sprintf("status.sourcePins[%d]", i), version})
		}
	}
	for i, pin := range status.VersionPins {
		claims = append(claims, claim{fmt.Sprintf("status.versionPins[%d]", i), pin.ResolvedVersion})
	}
	if status.Promotion != nil && status.Promotion.Requested != nil {
		for _, version := range status.Promotion.Requested.Offer.Versions {
			claims = append(claims, claim{"status.promotion.requested", version})
		}
	}
	return claims
}

func (g *Guard) integration(ctx context.Context, a admission.Attributes, i, old *v1alpha1.Integration) error {
	if i.Spec.SecretRef == nil || old != nil && equality.Semantic.DeepEqual(i.Spec, old.Spec) {
		return nil
	}
	return g.mayRead(ctx, a, "spec.secretRef", secrets, g.namespace, i.Spec.SecretRef.Name)
}
