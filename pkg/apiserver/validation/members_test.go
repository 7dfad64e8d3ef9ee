package validation

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestErrorsInWhatDiffersByMemberNameTheirField(t *testing.T) {
	secrets := func(fields ...string) string {
		return "fromHost: [{apiVersion: v1, kind: Secret, " + strings.Join(fields, "}, {apiVersion: v1, kind: Secret, ") + "}]"
	}
	const inEurope = "clusterSelector: {matchLabels: {region: eu}}"
	for _, c := range [][2]string{
		{secrets(`name: "db-${{ cluster.labels['a.io/b'] }}", as: db`), ""},
		{secrets(`name: "db-${{ cluster.name }}"`, `name: "tls-${{ cluster.name }}"`), ""},
		{secrets("name: eu, as: db, "+inEurope, "name: us, as: db, clusterSelector: {matchLabels: {region: us}}"), ""},
		{secrets("name: eu, as: db, "+inEurope, "name: db"), "spec.fromHost[1]"},
		{secrets("name: db", "name: eu, as: db, "+inEurope), "spec.fromHost[1]"},
		{secrets(`name: "db-${{ member }}"`), "spec.fromHost[0].name"},
		{secrets(`name: "db-${{ cluster.name"`), "spec.fromHost[0].name"},
		{secrets(`name: db, as: "${{ cluster.name }}"`), "spec.fromHost[0].as"},
		{secrets("labelSelector: {}, as: db"), "spec.fromHost[0].as"},
		{"fromHost: [{apiVersion: v1, kind: ConfigMap, name: b, as: a}]", "spec.fromHost[0]"},
		{"fromHost: [{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, name: b, as: a}]", "spec.fromHost[0]"},
		{"fromHost: [{apiVersion: example.com/v1, kind: HorizontalPodAutoscaler, name: b, as: a}]", ""},
		{"overrides: [{name: a, clusters: [a], type: Omit}]", "spec.overrides[0].target"},
		{"overrides: [{name: a, clusters: [a], type: Omit, target: {namespace: shop}}]", "spec.overrides[0].target"},
		{"overrides: [{name: a, clusters: [a], type: Omit, target: {name: a}}]", ""},
		{"overrides: [{name: a, clusters: [a], type: Omit, target: {name: a}, patch: {}}]", "spec.overrides[0].patch"},
		{"overrides: [{name: a, clusters: [a]}]", "spec.overrides[0].patch"},
	} {
		errs, _ := Bundle(nil, bundleWith(t, "shop", c[0]))
		wantPaths(t, c[0], errs, c[1])
	}
}

func TestADeleteDirectiveAtTheTopIsRefusedUnlessItWasStored(t *testing.T) {
	const override = "overrides: [{name: a, clusters: [a], patch: {$patch: delete}}]"
	b := bundleWith(t, "shop", override)
	errs := DeleteDirectives(b, nil)
	if len(errs) != 1 || !strings.Contains(errs[0].Detail, "type: Omit") {
		t.Errorf("a new Bundle gets %v", errs)
	}
	wantPaths(t, "an edit that adds it", DeleteDirectives(b, bundleWith(t, "shop", "")), "spec.overrides[0].patch")
	wantPaths(t, "another edit", DeleteDirectives(bundleWith(t, "shop", override+", restartOnChange: true"), b), "")

	b.Annotations = map[string]string{v1alpha1.AnnotationRestore: v1alpha1.RestoreIncomplete}
	wantPaths(t, "a restore", DeleteDirectives(b, nil), "")
	nested := bundleWith(t, "shop", "overrides: [{name: a, clusters: [a], patch: {data: {$patch: delete}}}]")
	wantPaths(t, "a nested one", DeleteDirectives(nested, nil), "")
}

func TestAnEmptyListOfClustersIsRefused(t *testing.T) {
	const chart = "charts: [{name: a, repository: 'https://charts.example.com', chart: a, version: 1.0.0, " +
		"%s valuesFrom: [{%s path: a, secret: a, key: a}]}]"
	old := bundleWith(t, "shop", fmt.Sprintf(chart, "", ""))
	for want, fields := range map[string]string{
		"spec.charts[0].clusters":               fmt.Sprintf(chart, "clusters: [],", ""),
		"spec.charts[0].valuesFrom[0].clusters": fmt.Sprintf(chart, "", "clusters: [],"),
	} {
		b := bundleWith(t, "shop", fields)
		errs, _ := Bundle(nil, b)
		wantPaths(t, "a create", errs, want)
		errs, _ = BundleUpdate(nil, b, old)
		wantPaths(t, "an update that changes nothing else", errs, want)
		errs, _ = BundleUpdate(nil, serverSideApplied(t, old, fields), old)
		wantPaths(t, "a server-side apply", errs, want)
	}
}

// serverSideApplied merges some fields of a spec into a Bundle, with the library that the server uses.
func serverSideApplied(t *testing.T, old *v1alpha1.Bundle, fields string) *v1alpha1.Bundle {
	t.Helper()
	scheme := runtime.NewScheme()
	kind := v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.KindBundle)
	scheme.AddKnownTypes(kind.GroupVersion(), &v1alpha1.Bundle{})
	manager, err := managedfields.NewDefaultFieldManager(
		managedfields.NewDeducedTypeConverter(), scheme, scheme, scheme, kind, kind.GroupVersion(), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	patch := &unstructured.Unstructured{}
	unmarshal(t, "{spec: {"+fields+"}}", &patch.Object)
	patch.SetGroupVersionKind(kind)
	live := old.DeepCopy()
	live.SetGroupVersionKind(kind)
	applied, err := manager.Apply(live, patch, "test", true)
	if err != nil {
		t.Fatal(err)
	}
	return applied.(*v1alpha1.Bundle)
}
