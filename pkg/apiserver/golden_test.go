package apiserver

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// TestStoredValuesKeepTheirMeaning compares each of these files with what it means.
func TestEveryStoredFieldIsInAKeptValue(t *testing.T) {
	for _, object := range []runtime.Object{
		&v1alpha1.MemberCluster{}, &v1alpha1.Integration{}, &v1alpha1.ChartPart{},
		&v1alpha1.Bundle{}, &v1alpha1.ClusterBundle{}, &v1alpha1.BundleRevision{}, &v1alpha1.ClusterBundleRevision{},
	} {
		keepFilled(t, object)
	}
	files, err := filepath.Glob("testdata/*.bin")
	must(t, err)
	transformer := compression.Transformer{Next: identity.NewEncryptCheckTransformer()}
	var objects []any
	for _, file := range files {
		stored, err := os.ReadFile(file)
		must(t, err)
		plain, _, err := transformer.TransformFromStorage(t.Context(), stored, nil)
		must(t, err)
		object, err := runtime.Decode(StorageCodec(), plain)
		must(t, err)
		objects = append(objects, object)
	}
	golden.ExpectEveryField(t, objects...)
}

// keepFilled sees that testdata has this release's two files for a kind.
func keepFilled(t *testing.T, object runtime.Object) {
	golden.Fill(t, object)
	name := golden.Release + "-" + strings.ToLower(reflect.TypeOf(object).Elem().Name())
	golden.Read(t, name+".bin", func() []byte {
		plain, err := runtime.Encode(StorageCodec(), object)
		must(t, err)
		stored, err := compression.Pack(plain)
		must(t, err)
		return stored
	})
	golden.Read(t, name+".yaml", func() []byte {
		yaml, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeYAML)
		meaning, err := runtime.Encode(codecs.EncoderForVersion(yaml.Serializer, v1alpha1.SchemeGroupVersion), object)
		must(t, err)
		return meaning
	})
}
