package e2e

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestBadInputGetsA422WithItsPathAndIsNotStored(t *testing.T) {
	t.Parallel()
	namespace, good := shared.namespace(t), apiConfigMap("a", "b")
	with := func(edit func(*v1alpha1.BundleSpec)) v1alpha1.BundleSpec {
		spec := apiSpec(good)
		edit(&spec)
		return spec
	}
	withPatch := func(raw string) v1alpha1.BundleSpec {
		return with(func(s *v1alpha1.BundleSpec) {
			s.Overrides = []v1alpha1.Override{{Name: "o", MemberSelector: s.Placement.MemberSelector, Patch: v1alpha1.Patch{Raw: []byte(raw)}}}
		})
	}
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	for name, c := range map[string]struct {
		spec v1alpha1.BundleSpec
		want string
	}{
		"no kind":           {apiSpec(`{"apiVersion":"v1","metadata":{"name":"a"}}`), "spec.resources[0].kind: Required"},
		"no name":           {apiSpec(good, `{"apiVersion":"v1","kind":"Secret"}`), "spec.resources[1].metadata.name: Required"},
		"not JSON":          {apiSpec(good, "password: hunter2"), "spec.resources[1]: Invalid value: not valid JSON"},
		"no bytes":          {apiSpec(good, ""), "spec.resources[1]: Invalid value"},
		"not an object":     {apiSpec(`["hunter2"]`), "spec.resources[0]: Invalid value: not a JSON object"},
		"out of range":      {apiSpec(`{"hunter2":1e999}`), "spec.resources[0]: Invalid value"},
		"too deep":          {apiSpec(nested(101)), "more than 100 levels"},
		"too deep to parse": {apiSpec(nested(20000)), "more than 100 levels"},
		"patch not JSON":    {withPatch("{hunter2"), "spec.overrides[0].patch: Invalid value: not valid JSON"},
		"patch of a name":   {withPatch(`{"metadata":{"name":"hunter2"}}`), "spec.overrides[0].patch"},
		"nothing":           {apiSpec(), "spec.resources: Required"},
		"cluster-scoped":    {apiSpec(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"a"}}`), "spec.resources[0].kind"},
		"foreign namespace": {apiSpec(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a","namespace":"b"}}`), "spec.resources[0].metadata.namespace"},
		"two versions": {
			apiSpec(`{"apiVersion":"x.io/v1","kind":"K","metadata":{"name":"a"}}`, `{"apiVersion":"x.io/v2","kind":"K","metadata":{"name":"a"}}`),
			"spec.resources[1]: Duplicate",
		},
		"no placement": {with(func(s *v1alpha1.BundleSpec) { s.Placement = v1alpha1.Placement{} }), "spec.placement: Required"},
		"bad selector": {with(func(s *v1alpha1.BundleSpec) {
			s.Placement.MemberSelector = v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"a b": "c"}}}
		}), "spec.placement.clusterSelector.matchLabels"},
		"unknown host kind": {with(func(s *v1alpha1.BundleSpec) {
			s.FromHost = []v1alpha1.HostReference{{APIVersion: "x.io/v1", Kind: "K", Name: "a"}}
		}), "spec.fromHost[0].kind"},
		"cluster-scoped host kind": {with(func(s *v1alpha1.BundleSpec) {
			s.FromHost = []v1alpha1.HostReference{{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "MemberCluster", Name: "a"}}
		}), "is cluster-scoped"},
	} {
		t.Run(name, func(t *testing.T) {
			bundles := shared.api.Bundles(namespace)
			_, created := bundles.Create(t.Context(), apiBundle("bad", c.spec), metav1.CreateOptions{})
			_, previewed := bundles.Preview(t.Context(), "bad", apiBundle("bad", c.spec), metav1.CreateOptions{})
			for _, err := range []error{created, previewed} {
				apiRefused(t, err, http.StatusUnprocessableEntity, c.want)
				if strings.Contains(fmt.Sprint(err), "hunter2") {
					t.Errorf("the error quotes the content: %v", err)
				}
			}
		})
	}
	err := shared.api.RESTClient().Post().Namespace(namespace).Resource("bundles").SetHeader("Content-Type", runtime.ContentTypeJSON).
		Body([]byte(`{"metadata":{"name":"bad"},"spec":{"placement":{"clusters":["a"]},"resources":[{"a":1e999}]}}`)).Do(t.Context()).Error()
	apiRefused(t, err, http.StatusUnprocessableEntity, "spec.resources[0]", "out of range")

	list, err := shared.api.Bundles(namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	if len(list.Items) > 0 {
		t.Errorf("%d Bundles were stored", len(list.Items))
	}
	if lines := slices.Concat(shared.logLines(t, "observed a panic"), shared.logLines(t, "should not happen")); len(lines) > 0 {
		t.Errorf("the server logged %.2000q", lines)
	}
}

func TestARefusedPatchDoesNotQuoteTheBundle(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	apiCreate(t, namespace, "b", apiSpec(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"stringData":{"k":"hunter2"}}`))
	for patch, want := range map[string]string{`{"spec":{"suspend":"yes"}}`: "suspend", `{"spec":{"suspnd":true}}`: "suspnd"} {
		for _, subresources := range [][]string{nil, {"status"}} {
			_, err := shared.api.Bundles(namespace).Patch(t.Context(), "b", types.MergePatchType, []byte(patch),
				metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}, subresources...)
			apiRefused(t, err, http.StatusUnprocessableEntity, want)
			if strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Errorf("the error quotes the Secret: %v", err)
			}
		}
	}
}

func TestInputPastALimitIsRefusedWithTheLimit(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	noise := make([]byte, 3200<<10)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	must(t, err)
	many := make([]string, 5001)
	for i := range many {
		many[i] = apiConfigMap(fmt.Sprint("c", i), "")
	}
	const invalid = http.StatusUnprocessableEntity
	for name, c := range map[string]struct {
		spec v1alpha1.BundleSpec
		code int32
		want string
	}{
		"objects":           {apiSpec(many...), invalid, "at most 5000 objects"},
		"objects in a list": {apiSpec(`{"apiVersion":"v1","kind":"List","items":[` + strings.Join(many, ",") + "]}"), invalid, "at most 5000 objects"},
		"JSON":              {apiSpec(apiConfigMap("a", strings.Repeat("a", 8<<20))), invalid, "at most 8 MiB"},
		"compressed":        {apiSpec(apiConfigMap("a", base64.StdEncoding.EncodeToString(noise))), invalid, "at most 1 MiB once compressed"},
		"request":           {apiSpec(apiConfigMap("a", strings.Repeat("a", 12<<20))), http.StatusRequestEntityTooLarge, "limit is 12582912"},
		"entries":           {apiSpec(make([]string, 200_000)...), http.StatusRequestEntityTooLarge, "at most 150000 entries"},
		"errors":            {apiSpec(slices.Repeat([]string{"{}"}, 5000)...), invalid, "only the first 50 errors"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := shared.api.Bundles(namespace).Create(t.Context(), apiBundle("large", c.spec), metav1.CreateOptions{})
			apiRefused(t, err, c.code, c.want)
			if size := len(fmt.Sprint(err)); size > 16<<10 {
				t.Errorf("the error has %d bytes", size)
			}
		})
	}

	apiCreate(t, namespace, "b", apiSpec(many[0]))
	copies := func(count int) string {
		return `[{"op":"add","path":"/spec/replicas","value":[{"weights":[` + strings.Repeat("{},", 100_000) + "{}]}]}" +
			strings.Repeat(`,{"op":"copy","from":"/spec/replicas/0","path":"/spec/replicas/-"}`, count) + "]"
	}
	for _, c := range []struct {
		kind types.PatchType
		body string
		code int32
		want string
	}{
		{types.JSONPatchType, `[{"op":"add","path":"/spec/overrides","value":[` + strings.Repeat("{},", 3<<20) + "{}]}]", http.StatusRequestEntityTooLarge, "150000 entries"},
		{types.ApplyPatchType, `{"spec":{"resources":[{"kind":"List","items":[` + strings.Repeat("{},", 2<<20) + "{}]}]}}", invalid, "at most 96 MiB"},
		{types.ApplyPatchType, `{"spec":{"resources":[{"kind":"List","items":[` + strings.Repeat("{},", 100_000) + "{}]}]}}", invalid, "at most 5000 objects"},
		{types.JSONPatchType, copies(3), invalid, "150000 entries"},
		// The generic server does not say which limit that is.
		{types.JSONPatchType, copies(20), invalid, ""},
		{types.ApplyPatchType, "spec:\n overrides:\n" + strings.Repeat(" -\n", 3<<20), http.StatusRequestEntityTooLarge, "150000 entries"},
	} {
		_, err = shared.api.Bundles(namespace).Patch(t.Context(), "b", c.kind, []byte(c.body), metav1.PatchOptions{FieldManager: "e2e"})
		apiRefused(t, err, c.code, c.want)
	}
	for _, size := range []int{len(noise) / 2, len(noise)} {
		patch := fmt.Appendf(nil, `{"status":{"inventory":{"clusters":[%q]}}}`, base64.StdEncoding.EncodeToString(noise[:size]))
		_, err = shared.api.Bundles(namespace).Patch(t.Context(), "b", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		apiRefused(t, err, http.StatusRequestEntityTooLarge, "1.5 MiB")
	}
}

func TestTheLargestBundleIsStoredAndWatched(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	watcher, err := shared.api.Bundles(namespace).Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	defer watcher.Stop()
	manifest := apiConfigMap("a", strings.Repeat("a", 8<<20-len(apiConfigMap("a", ""))))
	spec := apiSpec(manifest)
	spec.Suspend = true
	apiCreate(t, namespace, "large", spec)
	event := <-watcher.ResultChan()
	if b, ok := event.Object.(*v1alpha1.Bundle); !ok || string(b.Spec.Resources[0].Raw) != manifest {
		t.Errorf("the watch gave %s %T, not the Bundle", event.Type, event.Object)
	}
}

func TestLikelyMistakesGetAWarning(t *testing.T) {
	t.Parallel()
	spec := apiSpec(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"stringData":{"k":"v"}}`)
	spec.Overrides = []v1alpha1.Override{{
		Name: "o", MemberSelector: spec.Placement.MemberSelector, Target: v1alpha1.Target{Name: "typo"}, Patch: v1alpha1.Patch{Raw: []byte(`{"a":1}`)},
	}}
	var warnings apiWarnings
	_, err := warnings.client().Bundles(shared.namespace(t)).Create(t.Context(), apiBundle("b", spec), metav1.CreateOptions{})
	must(t, err)
	for _, want := range []string{"spec.fromHost", "spec.overrides[0].target: matches no listed object"} {
		if !warnings.has(want) {
			t.Errorf("no warning says %q: %q", want, warnings.texts)
		}
	}
}
