package admission

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// earlier checks the references of the stored spec, of the last good revision and of the revisions that members run.
// An edit can send any of them to a new member, because that runs the last good revision while it waits for its stage.
func (g *Guard) earlier(
	ctx context.Context, a admission.Attributes, checked *v1alpha1.Content, old *v1alpha1.Bundle,
) error {
	if err := g.dropped(ctx, a, checked, &old.Spec.Content, old.Status.Revision); err != nil {
		return err
	}
	inUse := sets.New(old.Status.LastGoodRevision)
	for i := range old.Status.Clusters {
		inUse.Insert(old.Status.Clusters[i].Revision)
	}
	for _, number := range sets.List(inUse.Delete(0, old.Status.Revision)) {
		r, err := history.Get(ctx, g.hub, old, number)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("reading revision %d: %v", number, err))
		}
		if err := g.dropped(ctx, a, checked, &r.Content, number); err != nil {
			return err
		}
	}
	return nil
}

// dropped checks the references that a revision has and the checked content has not.
// It finds none of them invalid, because a reference that has gone bad must stay removable.
func (g *Guard) dropped(
	ctx context.Context, a admission.Attributes, checked, content *v1alpha1.Content, number int64,
) error {
	place := func(path *field.Path) string {
		return fmt.Sprintf("%s of revision %d, which members may still get", path, number)
	}
	for i, ref := range content.FromHost {
		if content.DefaultNamespace == checked.DefaultNamespace && hasReference(checked.FromHost, ref) {
			continue
		}
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
		namespace := cmp.Or(a.GetNamespace(), ref.Namespace, content.DefaultNamespace)
		resource, served, err := g.kinds.resource(ctx, kind)
		switch {
		case err != nil:
			// The kind may be back, so the right is still needed.
			guess, _ := meta.UnsafeGuessKindToResource(kind)
			resource.Name = guess.Resource
		case !served, !resource.Namespaced && a.GetNamespace() != "":
			continue // It delivers nothing.
		case !resource.Namespaced:
			namespace = ""
		}
		path := place(field.NewPath("fromHost").Index(i))
		target := kind.GroupVersion().WithResource(resource.Name)
		if err := g.mayRead(ctx, a, path, target, namespace, nameToAuthorize(ref)); err != nil {
			return err
		}
	}
	return g.valueSources(ctx, a, content, place)
}

func hasReference(references []v1alpha1.HostReference, wanted v1alpha1.HostReference) bool {
	return slices.ContainsFunc(references, func(ref v1alpha1.HostReference) bool {
		return equality.Semantic.DeepEqual(ref, wanted)
	})
}
