package hub

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// OnlyMetadata asks for an answer without the spec, which can be megabytes.
const OnlyMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// ResourceOf returns the resource of a Bundle or a ClusterBundle.
func ResourceOf(owner manifest.Owner) schema.GroupVersionResource {
	if owner.Namespaced() {
		return v1alpha1.SchemeGroupVersion.WithResource("bundles")
	}
	return v1alpha1.SchemeGroupVersion.WithResource("clusterbundles")
}
