package admission

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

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
// to get somebody else's chart.
func (g *Guard) pins(ctx context.Context, a admission.Attributes, b, old *v1alpha1.Bundle) error {
	if FromLoopback(ctx) {
		return nil
	}
	for i, pin := range b.Status.ChartPins {
		sameDigest := func(was v1alpha1.ChartPin) bool { return was.Digest == pin.Digest }
		if slices.ContainsFunc(old.Status.ChartPins, sameDigest) {
			continue
		}
		path := fmt.Sprintf("status.chartPins[%d]", i)
		parts := v1alpha1.SchemeGroupVersion.WithResource("chartparts")
		if err := g.mayRead(ctx, a, path, parts, "", chart.PartName(pin.Digest, 0)); err != nil {
			return err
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
