package bundle

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/admission"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxNamedMembers bounds the members that the answer to a dry run tells of.
const maxNamedMembers = 5

// Create also renders the charts if it is a dry run.
func (r *resource) Create(
	ctx context.Context, object runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	created, err := r.Store.Create(ctx, object, admit, options)
	if err == nil && len(options.DryRun) > 0 {
		err = r.checkCharts(ctx, of(created))
	}
	if err != nil {
		return nil, err
	}
	return created, nil
}

// checkCharts fails a dry run whose charts cannot be rendered, or whose sources cannot be built.
// A real write does not wait for members or repositories, and so tells of that only in its status.
// The Bundle must have passed admission, which checks what it refers to.
func (r *resource) checkCharts(ctx context.Context, b *v1alpha1.Bundle) error {
	// A preview makes a dry run of its own, and then says more.
	hasInputs := len(b.Spec.Charts)+len(b.Spec.Sources)+len(b.Spec.Images) > 0
	if !hasInputs || b.DeletionTimestamp != nil || admission.Relayed(ctx) {
		return nil
	}
	checked := "charts"
	if len(b.Spec.Sources) > 0 {
		checked = "sources"
	} else if len(b.Spec.Charts) == 0 {
		checked = "images"
	}
	unchecked := "the " + checked + " were not checked: "
	// A render reads in members, past their gates, as a preview does.
	if !r.mayCreate(ctx, b, "preview") {
		warning.AddWarning(ctx, "", unchecked+"that takes the right to create "+r.DefaultQualifiedResource.Resource+"/preview")
		return nil
	}
	failures, warnings, err := r.previewer.CheckCharts(ctx, b)
	if err != nil {
		return err
	}
	for _, text := range warnings[:min(len(warnings), maxNamedMembers)] {
		warning.AddWarning(ctx, "", unchecked+text)
	}
	var errs field.ErrorList
	for _, text := range failures[:min(len(failures), maxNamedMembers)] {
		errs = append(errs, field.Invalid(field.NewPath("spec", checked), field.OmitValueType{}, text))
	}
	return invalid(r.kind, b.Name, errs)
}

// mayCreate reports whether the caller may post to a subresource of a Bundle.
func (r *resource) mayCreate(ctx context.Context, b *v1alpha1.Bundle, subresource string) bool {
	caller, known := request.UserFrom(ctx)
	if !known {
		return false
	}
	decision, _, _ := r.authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: caller, Verb: "create", ResourceRequest: true, APIGroup: v1alpha1.GroupName,
		Resource: r.DefaultQualifiedResource.Resource, Subresource: subresource, Namespace: b.Namespace, Name: b.Name,
	})
	return decision == authorizer.DecisionAllow
}
