package manifest

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ContentOf returns the content of a Bundle or a revision of either scope, and nil for any other object.
func ContentOf(object runtime.Object) *v1alpha1.Content {
	switch o := object.(type) {
	case *v1alpha1.Bundle:
		return &o.Spec.Content
	case *v1alpha1.ClusterBundle:
		return &o.Spec.Content
	case *v1alpha1.BundleRevision:
		return &o.Content
	case *v1alpha1.ClusterBundleRevision:
		return &o.Content
	}
	return nil
}
