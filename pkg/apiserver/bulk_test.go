package apiserver

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOnlyBulkOutsideManifestsIsRefusedBeforeDecoding(t *testing.T) {
	dense := []byte(`{"a":"\"]}","b":[` + strings.Repeat("{},", 2*maxEntries) + "{}]}")
	member := v1alpha1.ClusterStatus{Name: "a", Reason: "r", Stage: "s", Revision: 1, Replicas: slices.Repeat([]v1alpha1.ReplicaShare{{
		ObjectReference: v1alpha1.ObjectReference{Group: "g", Namespace: "n"}, MaxReplicas: new(int32(1)),
	}}, 4)}
	largest := v1alpha1.Bundle{
		Spec: v1alpha1.BundleSpec{Content: v1alpha1.Content{
			Resources: []runtime.RawExtension{{Raw: dense}, {Raw: dense}}, Overrides: []v1alpha1.Override{{Patch: v1alpha1.Patch{Raw: dense}}},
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
				s.Replicas = slices.Repeat([]v1alpha1.ReplicaRule{{Weights: make([]v1alpha1.ReplicaWeight, maxEntries/100)}}, 100)
			},
		} {
			b := largest
			add(&b.Spec)
			body, err := runtime.Encode(codecs.EncoderForVersion(info.Serializer, v1alpha1.SchemeGroupVersion), &b)
			must(t, err)
			if err := checkBulk(body, true); apierrors.IsRequestEntityTooLargeError(err) != (name != "") {
				t.Errorf("%s with many %q: %v", mediaType, name, err)
			}
		}
	}
}

func TestAnApplyOfTooMuchContentIsRefusedBeforeDecoding(t *testing.T) {
	const frame = len(`{"a":""}`)
	for size, refused := range map[int]bool{validation.MaxContentBytes: false, validation.MaxContentBytes + 2: true} {
		body := fmt.Appendf(nil, `{"spec": {"resources": [{ "a": %q }]}}`, strings.Repeat(" ", size-frame))
		if err := checkBulk(body, true); (err != nil) != refused {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func FuzzBulk(f *testing.F) {
	for _, seed := range []string{`{"a\`, `{}},]`, `{"spec":{"resources":[{"a":[1]}]}}`, "k8s\x00\x12\x04\x0a\x00\x0a\x00", "k8s\x00\xfa\xff\xff\xff\x0f\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if err := checkBulk(body, true); err != nil && len(body) < maxEntries {
			t.Errorf("a small body was refused: %v", err)
		}
	})
}
