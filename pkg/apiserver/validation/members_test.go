package validation

import (
	"strings"
	"testing"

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
		{"overrides: [{name: a, clusters: [a], type: Omit}]", ""},
		{"overrides: [{name: a, clusters: [a], type: Omit, patch: {}}]", "spec.overrides[0].patch"},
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
