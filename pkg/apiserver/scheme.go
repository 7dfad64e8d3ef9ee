package apiserver

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/flotilla-dev/flotilla/pkg/hub/compact"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	internalVersion = schema.GroupVersion{Group: v1alpha1.GroupName, Version: runtime.APIVersionInternal}

	scheme = withQueries(withUnwrapping(withInternalVersion(publicScheme())))
	codecs = serializer.NewCodecFactory(scheme)
)

// publicScheme has what clients see.
func publicScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(v1alpha1.AddToScheme(s))
	utilruntime.Must(s.SetVersionPriority(v1alpha1.SchemeGroupVersion))
	core := schema.GroupVersion{Version: "v1"}
	metav1.AddToGroupVersion(s, core)
	s.AddUnversionedTypes(
		core,
		&metav1.Status{},
		&metav1.APIVersions{},
		&metav1.APIGroupList{},
		&metav1.APIGroup{},
		&metav1.APIResourceList{},
	)
	return s
}

// withInternalVersion lets the types of the only version be the internal ones too, so nothing is converted.
func withInternalVersion(s *runtime.Scheme) *runtime.Scheme {
	s.AddKnownTypes(internalVersion,
		&v1alpha1.MemberCluster{}, &v1alpha1.MemberClusterList{},
		&v1alpha1.Bundle{}, &v1alpha1.BundleList{},
		&v1alpha1.ClusterBundle{}, &v1alpha1.ClusterBundleList{},
		&v1alpha1.BundleRevision{}, &v1alpha1.BundleRevisionList{},
		&v1alpha1.ClusterBundleRevision{}, &v1alpha1.ClusterBundleRevisionList{},
		&v1alpha1.Integration{}, &v1alpha1.IntegrationList{},
		&v1alpha1.ChartPart{}, &v1alpha1.ChartPartList{},
		&v1alpha1.Approval{}, &v1alpha1.Rollback{}, &v1alpha1.Refresh{}, &v1alpha1.Rebalance{}, &v1alpha1.Promotion{}, &v1alpha1.Preview{},
		&v1alpha1.Tree{}, &v1alpha1.TreeOptions{}, &v1alpha1.LogOptions{},
	)
	return s
}

// StorageCodec returns the codec of objects at rest: protobuf of v1alpha1.
func StorageCodec() runtime.Codec {
	s := protobuf.NewSerializer(scheme, scheme)
	decoder := compact.Serializer{Serializer: s}
	return newSharing(codecs.CodecForVersions(s, decoder, v1alpha1.SchemeGroupVersion, internalVersion))
}
