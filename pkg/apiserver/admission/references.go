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

// pins checks that whoever adds a pin may read its archive. Otherwise, knowing a digest would be enough
// to get somebody else's chart or objects.
func (g *Guard) pins(ctx context.Context, a admission.Attributes, b, old *v1alpha1.Bundle) error {
	if FromLoopback(ctx) {
		return nil
	}
	had := sets.New[string]()
	for _, blob := range artifact.PinnedBlobs(&old.Status) {
		had.Insert(blob.Digest)
	}
	check := func(path, digest string) error {
		if had.Has(digest) {
			return nil
		}
		had.Insert(digest)
		parts := v1alpha1.SchemeGroupVersion.WithResource("chartparts")
		return g.mayRead(ctx, a, path, parts, "", chart.PartName(digest, 0))
	}
	for i, pin := range b.Status.ChartPins {
		if err := check(fmt.Sprintf("status.chartPins[%d]", i), pin.Digest); err != nil {
			return err
		}
	}
	for i, pin := range b.Status.SourcePins {
		for _, built := range pin.Artifacts {
			if err := check(fmt.Sprintf("status.sourcePins[%d]", i), built.Digest); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *Guard) integration(ctx context.Context, a admission.Attributes, i, old *v1alpha1.Integration) error {
	if i.Spec.SecretRef == nil || old != nil && equality.Semantic.DeepEqual(i.Spec, old.Spec) {
		return nil
	}
	return g.mayRead(ctx, a, "spec.secretRef", secrets, g.namespace, i.Spec.SecretRef.Name)
}
