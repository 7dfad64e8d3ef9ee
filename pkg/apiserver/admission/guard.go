// Package admission decides who may refer to which objects of the host, who may create revisions or pass a gate,
// and whether a write fits within the storage limits.
package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/template"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Guard keeps the server's own rights in the host from being borrowed: whoever writes a reference
// to a host object, or changes or previews a Bundle that delivers one, must be allowed to read that object.
// It is no registered plugin, so no flag turns it off.
type Guard struct {
	*admission.Handler
	authorizer authorizer.UnconditionalAuthorizer
	kinds      hostKinds
	hub        federation.FederationV1alpha1Interface
	namespace  string
}

var _ admission.ValidationInterface = (*Guard)(nil)

// NewGuard returns the Guard of a server that keeps its members' kubeconfigs in the namespace.
// It reads revisions from the hub.
func NewGuard(
	authorizer authorizer.UnconditionalAuthorizer,
	host Discovery,
	hub federation.FederationV1alpha1Interface,
	namespace string,
) *Guard {
	return &Guard{
		Handler:    admission.NewHandler(admission.Create, admission.Update),
		authorizer: authorizer,
		kinds:      hostKinds{discovery: host, found: cache.NewExpiring()},
		hub:        hub,
		namespace:  namespace,
	}
}

// Validate sees each object as it is about to be stored, whatever verb or patch made it.
func (g *Guard) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	// A rollback comes here again, as a write by its caller.
	switch object := a.GetObject().(type) {
	case *v1alpha1.MemberCluster:
		if old, _ := a.GetOldObject().(*v1alpha1.MemberCluster); a.GetSubresource() == "" {
			return g.member(ctx, a, object, old)
		}
	case *v1alpha1.Integration:
		if old, _ := a.GetOldObject().(*v1alpha1.Integration); a.GetSubresource() == "" {
			return g.integration(ctx, a, object, old)
		}
	case *v1alpha1.Bundle:
		old, _ := a.GetOldObject().(*v1alpha1.Bundle)
		return g.bundle(ctx, a, object, old)
	case *v1alpha1.ClusterBundle:
		old, _ := a.GetOldObject().(*v1alpha1.ClusterBundle)
		return g.bundle(ctx, a, (*v1alpha1.Bundle)(object), (*v1alpha1.Bundle)(old))
	case *v1alpha1.BundleRevision:
		return g.revision(ctx, a, &object.Content)
	case *v1alpha1.ClusterBundleRevision:
		return g.revision(ctx, a, &object.Content)
	}
	return nil
}

func (g *Guard) member(ctx context.Context, a admission.Attributes, m, old *v1alpha1.MemberCluster) error {
	if old != nil {
		before := old.Spec
		// A member's owner decides on these without being able to read its credentials.
		before.Changes = m.Spec.Changes
		before.Maintenance = m.Spec.Maintenance
		if old.DeletionTimestamp != nil && m.Spec.DeletionPolicy == v1alpha1.DeletionOrphan {
			before.DeletionPolicy = v1alpha1.DeletionOrphan
		}
		if equality.Semantic.DeepEqual(m.Spec, before) {
			return nil
		}
	}
	if from := m.Spec.Source; from != nil {
		kind, name := source.CredentialOf(*from)
		return g.mayRead(ctx, a, "spec.source", kind.Resource.WithVersion(""), from.Namespace, name)
	} else if m.Spec.Agent != nil {
		// There is no credential to read, so the agent's account stands in for one.
		accounts := schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}
		return g.mayRead(ctx, a, "spec.agent", accounts, g.namespace, tunnel.AccountName(m.Name))
	}
	return g.mayRead(ctx, a, "spec.kubeconfigSecretRef", secrets, g.namespace, m.Spec.KubeconfigSecretRef.Name)
}

func (g *Guard) bundle(ctx context.Context, a admission.Attributes, b, old *v1alpha1.Bundle) error {
	path := field.NewPath("spec")
	switch {
	case a.GetSubresource() == "status":
		return cmp.Or(g.pins(ctx, a, b, old), g.MayRewrite(ctx, &b.Status, &old.Status))
	case a.GetSubresource() == "preview" && b.Annotations[v1alpha1.AnnotationPreviewRevision] != "":
		// It hides the host objects from whoever may not read them.
		return nil
	case a.GetSubresource() == "preview":
		// It shows host objects even if it changes nothing. Its dry run has judged what it does change.
		old = b
	case old == nil:
		return cmp.Or(g.references(ctx, a, &b.Spec.Content, nil, path), g.upstream(ctx, a, b))
	case validation.SameSpec(b.Spec, old.Spec):
		return nil
	case old.DeletionTimestamp != nil && validation.SameDelivery(b.Spec, old.Spec):
		// A deleted Bundle delivers nothing more, and whoever may edit it must be able to unblock its deletion.
		return nil
	}
	if err := g.references(ctx, a, &b.Spec.Content, old.Spec.FromHost, path); err != nil {
		return err
	}
	if !validation.SameDelivery(b.Spec, old.Spec) {
		if err := g.upstream(ctx, a, b); err != nil {
			return err
		}
	}
	policyChanged := b.Spec.DeletionPolicy != old.Spec.DeletionPolicy
	if policyChanged && b.Spec.Suspend == old.Spec.Suspend && validation.SameDelivery(b.Spec, old.Spec) {
		return nil // A change of the deletion policy alone sends no earlier revision anywhere.
	}
	return g.earlier(ctx, a, &b.Spec.Content, old)
}

// MayReadHost reports whether the caller may read all host objects that a Bundle's spec refers to.
func (g *Guard) MayReadHost(ctx context.Context, b *v1alpha1.Bundle) bool {
	caller, known := request.UserFrom(ctx)
	if !known {
		return false
	}
	a := admission.NewAttributesRecord(b, nil, schema.GroupVersionKind{}, b.Namespace, b.Name,
		schema.GroupVersionResource{}, "preview", admission.Create, nil, true, caller)
	delivered := v1alpha1.Content{FromHost: b.Spec.FromHost, DefaultNamespace: b.Spec.DefaultNamespace}
	return g.references(ctx, a, &delivered, b.Spec.FromHost, field.NewPath("spec")) == nil
}

func (g *Guard) revision(ctx context.Context, a admission.Attributes, content *v1alpha1.Content) error {
	if a.GetSubresource() == "restore" {
		// History may name a kind that the host no longer serves.
		return g.references(ctx, a, content, content.FromHost, field.NewPath("content"))
	}
	if !FromLoopback(ctx) {
		return admission.NewForbidden(a, errors.New("only Flotilla creates revisions: change the Bundle instead"))
	}
	return nil
}

// references checks every reference of the content. The kind of one that is
// among the tolerated may be gone from the host, so that the Bundle can still be edited.
func (g *Guard) references(
	ctx context.Context,
	a admission.Attributes,
	content *v1alpha1.Content,
	tolerated []v1alpha1.HostReference,
	root *field.Path,
) error {
	invalid := func(err *field.Error) error {
		return apierrors.NewInvalid(a.GetKind().GroupKind(), a.GetName(), field.ErrorList{err})
	}
	for i, ref := range content.FromHost {
		path := root.Child("fromHost").Index(i)
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
		resource, served, err := g.kinds.resource(ctx, kind)
		if err != nil {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("%s: %v", path, err))
		}
		namespace := cmp.Or(a.GetNamespace(), ref.Namespace, content.DefaultNamespace)
		switch {
		case !served && !hasReference(tolerated, ref):
			detail := "the host serves no such kind in " + ref.APIVersion
			return invalid(field.Invalid(path.Child("kind"), ref.Kind, detail))
		case !served:
			guess, _ := meta.UnsafeGuessKindToResource(kind)
			resource = metav1.APIResource{Name: guess.Resource}
		case resource.Namespaced:
		case a.GetNamespace() != "":
			return invalid(validation.ClusterScopedKind(ref.Kind, path.Child("kind")))
		case ref.Namespace != "":
			return invalid(field.Forbidden(path.Child("namespace"), ref.Kind+" is cluster-scoped"))
		default:
			namespace = ""
		}
		target := kind.GroupVersion().WithResource(resource.Name)
		if err := g.mayRead(ctx, a, path.String(), target, namespace, nameToAuthorize(ref)); err != nil {
			return err
		}
	}
	return g.valueSources(ctx, a, content, func(path *field.Path) string { return root.String() + "." + path.String() })
}

// nameToAuthorize returns the only name that a reference can stand for, or "" if it can stand for any.
func nameToAuthorize(ref v1alpha1.HostReference) string {
	if template.HasVariable(ref.Name) {
		return ""
	}
	return ref.Name
}

// mayRead asks the host whether the caller may get the named object or, without a name, list them all.
func (g *Guard) mayRead(
	ctx context.Context,
	a admission.Attributes,
	path string,
	resource schema.GroupVersionResource,
	namespace, name string,
) error {
	verb := "list"
	what := resource.GroupResource().String()
	if name != "" {
		verb = "get"
		what += fmt.Sprintf(" %q", name)
	}
	if namespace != "" {
		what += fmt.Sprintf(" in namespace %q", namespace)
	}
	decision, _, err := g.authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: a.GetUserInfo(), Verb: verb, ResourceRequest: true,
		APIGroup: resource.Group, APIVersion: resource.Version,
		Resource: resource.Resource, Namespace: namespace, Name: name,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return nil
	case err != nil:
		return apierrors.NewServiceUnavailable(fmt.Sprintf("%s: asking the host for permission: %v", path, err))
	}
	caller := a.GetUserInfo().GetName()
	reason := fmt.Errorf("%s: user %q cannot %s %s, and so may not refer to it", path, caller, verb, what)
	return admission.NewForbidden(a, reason)
}
