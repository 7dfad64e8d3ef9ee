// +k8s:deepcopy-gen=package
// +k8s:defaulter-gen=TypeMeta
// +k8s:protobuf-gen=package
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=dev.flotilla.federation.v1alpha1
// +groupName=federation.flotilla.dev

// Package v1alpha1 holds the types of the federation.flotilla.dev API group:
// the member clusters of a fleet and the Bundles that are delivered to them.
package v1alpha1
