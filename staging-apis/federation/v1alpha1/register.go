package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the name of the API group.
const GroupName = "federation.flotilla.dev"

// The kinds that a Dependency or an owner annotation can name.
const (
	KindBundle        = "Bundle"
	KindClusterBundle = "ClusterBundle"
)

var (
	// SchemeGroupVersion is the group and version of the types in this package.
	SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}
	// SchemeBuilder collects the functions that register types and defaults.
	SchemeBuilder = runtime.NewSchemeBuilder(addKnownTypes, RegisterDefaults)
	// AddToScheme registers the types and their defaults with a scheme.
	AddToScheme = SchemeBuilder.AddToScheme
)

// Resource qualifies a resource name with the group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

func addKnownTypes(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&MemberCluster{}, &MemberClusterList{},
		&Bundle{}, &BundleList{},
		&ClusterBundle{}, &ClusterBundleList{},
		&BundleRevision{}, &BundleRevisionList{},
		&ClusterBundleRevision{}, &ClusterBundleRevisionList{},
		&Integration{}, &IntegrationList{},
		&ChartPart{}, &ChartPartList{},
		&Approval{}, &Rollback{}, &Refresh{}, &Rebalance{}, &Promotion{}, &Preview{},
		&Tree{}, &TreeOptions{}, &LogOptions{},
	)
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
