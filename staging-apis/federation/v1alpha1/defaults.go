package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Defaults that do not depend on the kind are +default markers on the fields.

// SetDefaults_Bundle applies the defaults that only a Bundle has.
func SetDefaults_Bundle(b *Bundle) {
	defaultDependencies(b.Spec.DependsOn, KindBundle)
	defaultPromoteFrom(b.Spec.PromoteFrom, KindBundle)
}

// SetDefaults_ClusterBundle applies the defaults that only a ClusterBundle has.
func SetDefaults_ClusterBundle(b *ClusterBundle) {
	if b.Spec.DefaultNamespace == "" {
		b.Spec.DefaultNamespace = metav1.NamespaceDefault
	}
	defaultDependencies(b.Spec.DependsOn, KindClusterBundle)
	defaultPromoteFrom(b.Spec.PromoteFrom, KindClusterBundle)
}

func defaultPromoteFrom(from *PromoteFrom, kind string) {
	if from != nil && from.Kind == "" {
		from.Kind = kind
	}
}

func defaultDependencies(dependencies []Dependency, kind string) {
	for i := range dependencies {
		if dependencies[i].Kind == "" {
			dependencies[i].Kind = kind
		}
	}
}

// DefaultUndeclaredManagers returns the default of drift.undeclared.managers.
func DefaultUndeclaredManagers() []string { return []string{"kubectl*", "helm"} }

// SetDefaults_UndeclaredPolicy fills in the managers.
func SetDefaults_UndeclaredPolicy(policy *UndeclaredPolicy) {
	if len(policy.Managers) == 0 {
		policy.Managers = DefaultUndeclaredManagers()
	}
}

// SetDefaults_SecretKeyReference fills in the key, unless the reference is unset.
func SetDefaults_SecretKeyReference(reference *SecretKeyReference) {
	if reference.Name != "" && reference.Key == "" {
		reference.Key = "kubeconfig"
	}
}

// DefaultMaxPrunes returns the default of maxPrunes for a Bundle with sources.
func DefaultMaxPrunes() *intstr.IntOrString {
	half := intstr.FromString("50%")
	return &half
}

// SetDefaults_BundleSpec limits what one commit can delete.
func SetDefaults_BundleSpec(spec *BundleSpec) {
	if len(spec.Sources) > 0 && spec.MaxPrunes == nil {
		spec.MaxPrunes = DefaultMaxPrunes()
	}
}

// SetDefaults_BundleSource fills in the interval.
func SetDefaults_BundleSource(source *BundleSource) {
	if source.Interval == nil {
		source.Interval = &metav1.Duration{Duration: time.Minute}
	}
}

// SetDefaults_FollowPolicy fills in the interval.
func SetDefaults_FollowPolicy(policy *FollowPolicy) {
	if policy.Interval == nil {
		policy.Interval = &metav1.Duration{Duration: 5 * time.Minute}
	}
}
