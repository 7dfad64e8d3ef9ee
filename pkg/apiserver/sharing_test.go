package apiserver

import (
	"bytes"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestStoredVersionsShareTheManifestsThatAreEqual(t *testing.T) {
	codec := StorageCodec()
	read := func(fill string) []byte {
		bundle := &v1alpha1.Bundle{}
		want := bytes.Repeat([]byte(fill), sharedFrom)
		bundle.Spec.Resources = []runtime.RawExtension{{Raw: want}}
		stored, err := runtime.Encode(codec, bundle)
		if err == nil {
			bundle = &v1alpha1.Bundle{}
			err = runtime.DecodeInto(codec, stored, bundle)
		}
		if err != nil || !bytes.Equal(bundle.Spec.Resources[0].Raw, want) {
			t.Fatalf("the manifest does not come back whole: %v", err)
		}
		return bundle.Spec.Resources[0].Raw
	}
	if first, other, again := read("a"), read("b"), read("a"); &first[0] != &again[0] || &first[0] == &other[0] {
		t.Error("equal manifests are held twice, or different ones once")
	}
}
