package apiserver

import (
	"bytes"
	"net/http"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOnlyBulkOutsideManifestsIsRefusedBeforeDecoding(t *testing.T) {
	dense := []byte(`{"a":"\"]}","b":[` + strings.Repeat("{},", 2*maxEntries) + "{}]}")
	member := v1alpha1.ClusterStatus{Name: "a", Reason: "r", Stage: "s", Revision: 1, Replicas: slices.Repeat([]v1alpha1.ReplicaShare{{
		ObjectReference: v1alpha1.ObjectReference{Group: "g", Namespace: "n"}, MaxReplicas: new(int32(1)),
	}}, 4)}
	largest := v1alpha1.Bundle{
		Spec: v1alpha1.BundleSpec{Content: v1alpha1.Content{
			Resources: []runtime.RawExtension{{Raw: dense}, {Raw: dense}},
			Overrides: []v1alpha1.Override{{Patch: v1alpha1.Patch{Raw: dense}}},
		}},
		Status: v1alpha1.BundleStatus{
			Clusters:  slices.Repeat([]v1alpha1.ClusterStatus{member}, validation.MaxMembers),
			Inventory: v1alpha1.Inventory{Clusters: make([]string, validation.MaxMembers)},
		},
	}
	for _, mediaType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
		for name, add := range map[string]func(*v1alpha1.BundleSpec){
			"":          func(*v1alpha1.BundleSpec) {},
			"resources": func(s *v1alpha1.BundleSpec) { s.Resources = make([]runtime.RawExtension, maxEntries) },
			"names":     func(s *v1alpha1.BundleSpec) { s.Placement.Clusters = make([]string, maxEntries) },
			"weights": func(s *v1alpha1.BundleSpec) {
				s.Replicas = slices.Repeat([]v1alpha1.ReplicaRule{
					{Weights: make([]v1alpha1.ReplicaWeight, maxEntries/100)},
				}, 100)
			},
		} {
			b := largest
			add(&b.Spec)
			body, err := runtime.Encode(codecs.EncoderForVersion(info.Serializer, v1alpha1.SchemeGroupVersion), &b)
			must(t, err)
			if err := checkBulk(body); apierrors.IsRequestEntityTooLargeError(err) != (name != "") {
				t.Errorf("%s with many %q: %v", mediaType, name, err)
			}
		}
	}
}

// allocated returns how many bytes the work allocates.
func allocated(work func()) uint64 {
	var before, after goruntime.MemStats
	goruntime.ReadMemStats(&before)
	work()
	goruntime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// admitted sends a patch, and returns the status of the answer: 200 if it would be decoded.
func admitted(t *testing.T, body string) int {
	api := newGates(quota.NewLedger(quota.Limits{}, nil)).guard(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
	)
	return send(t.Context(), api, http.MethodPatch, "shop", "", body)
}

func TestBulkInAnyEncodingIsRefusedInBoundedMemory(t *testing.T) {
	fill := func(head, item, tail string) string {
		return head + strings.Repeat(item, (maxRequestBytes-len(head)-len(tail))/len(item)) + tail
	}
	for name, body := range map[string]string{
		"JSON":       fill(`{"spec":{"overrides":[`, "{},", "{}]}}"),
		"JSON map":   `{"metadata":{"labels":{` + strings.Repeat(`"a":"",`, 2*maxEntries) + `"a":""}}}`,
		"JSON nests": fill(`{"a":[`, strings.Repeat("[", 1000)+strings.Repeat("]", 1000)+",", "0]}"),
		"JSON like manifests": `{"spec":{"replicas":[{"resources":0},{"weights":[` + strings.Repeat(
			"{},", 2*maxEntries,
		) + "{}]}]}}",
		"JSON patch": fill(`[{"op":"add","path":"/spec/overrides","value":[`, "{},", "{}]}]"),
		"JSON patch steps": "[" + strings.Repeat(
			`{"op":"copy","from":"/a/0","path":"/a/0"},`, maxOperations,
		) + "{}]",
		"block YAML":        fill("spec:\n overrides:\n", " -\n", ""),
		"YAML map":          fill("metadata:\n labels:\n", "  a:\n", ""),
		"flow YAML":         fill(`{a: '"', spec: {overrides: [`, "{},", "]}}"),
		"aliases of a text": "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]",
		"aliases of a list": "a: &a [" + strings.Repeat("{},", 5000) + "]\nb: [" + strings.Repeat("*a,", 50) + "]",
		"alias of itself":   "a: &a [*a]",
		"protobuf":          fill("k8s\x00", "\x12\x00", ""),
	} {
		var code int
		if size := allocated(func() { code = admitted(t, body) }); code != http.StatusRequestEntityTooLarge || size > 2*maxRequestBytes {
			t.Errorf("%s: status %d after allocating %d bytes", name, code, size)
		}
	}
}

func TestOrdinaryYAMLAndJSONPatchesAreDecoded(t *testing.T) {
	for _, body := range []string{
		"metadata:\n  labels: &labels {a: b}\n  annotations: *labels\n",
		"spec:\n  resources:\n" + strings.Repeat(
			"  - apiVersion: v1\n    kind: ConfigMap\n    metadata: {name: a-b}\n    data: {run: a && ls *}\n", 5000,
		),
		`[{"op":"add","path":"/spec/resources","value":[` + strings.Repeat(
			`{"kind":"Widget","spec":[`+strings.Repeat("1,", 100)+"1]},", 4999,
		) + "{}]}]",
	} {
		if code := admitted(t, body); code != http.StatusOK {
			t.Errorf("%.60q: status %d", body, code)
		}
	}
}

func TestBulkThatAPatchMadeIsNotDecoded(t *testing.T) {
	patched := []byte(`{"spec":{"overrides":[` + strings.Repeat("{},", validation.MaxContentBytes/3) + "{}]}}")
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)
	decoder := screening{codecs}.DecoderToVersion(info.Serializer, internalVersion)
	var err error
	if size := allocated(func() { err = runtime.DecodeInto(decoder, patched, &v1alpha1.Bundle{}) }); !apierrors.IsRequestEntityTooLargeError(err) || size > 1<<20 {
		t.Errorf("got %v after allocating %d bytes", err, size)
	}
}

func FuzzBulk(f *testing.F) {
	for _, seed := range []string{"a: &a [*a]", `[{"op":"add"}]`, `{"a\`, `{}},]`, `{"spec":{"resources":[{"a":[1]}]}}`, "k8s\x00\x12\x04\x0a\x00\x0a\x00", "k8s\x00\xfa\xff\xff\xff\x0f\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if err := checkBulk(body); err != nil && len(body) < maxOperations && !bytes.ContainsRune(body, '&') {
			t.Errorf("a small body was refused: %v", err)
		}
	})
}
