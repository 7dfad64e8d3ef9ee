package apiserver

import (
	"bytes"
	"fmt"
	"math/rand"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/equality"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"sigs.k8s.io/randfill"

	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryKindSurvivesEveryCodec(t *testing.T) {
	raw := func(c randfill.Continue) []byte { return fmt.Appendf(nil, `{"a":[%d,null]}`, c.Int63()) }
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), codecs).NilChance(0.2).NumElements(0, 2).Funcs(
		func(r *runtime.RawExtension, c randfill.Continue) { r.Raw = raw(c) },
		func(p *v1alpha1.Patch, c randfill.Continue) { p.Raw = raw(c) },
		func(v *v1alpha1.Values, c randfill.Continue) { v.Raw = raw(c) },
	)
	ours := reflect.TypeFor[v1alpha1.Bundle]().PkgPath()
	for kind, goType := range scheme.KnownTypes(v1alpha1.SchemeGroupVersion) {
		if goType.PkgPath() != ours {
			continue
		}
		if !scheme.Recognizes(internalVersion.WithKind(kind)) {
			t.Errorf("%s has no internal version", kind)
		}
		for _, info := range codecs.SupportedMediaTypes() {
			codec := codecs.CodecForVersions(
				info.Serializer, info.Serializer, v1alpha1.SchemeGroupVersion, internalVersion,
			)
			for range 20 {
				object := reflect.New(goType).Interface().(runtime.Object)
				filler.Fill(object)
				scheme.Default(object)
				data, err := runtime.Encode(codec, object.DeepCopyObject())
				must(t, err)
				decoded, err := runtime.Decode(codec, data)
				must(t, err)
				if !equality.Semantic.DeepEqual(object, decoded) {
					t.Fatalf("%s as %s (-before +after):\n%s", kind, info.MediaType, cmp.Diff(object, decoded))
				}
			}
		}
	}
}

// Each .bin file in testdata is a value as a release wrote it to etcd, and the .yaml file
// beside it is what it means. Add files; never change a .bin file.
func TestStoredValuesKeepTheirMeaning(t *testing.T) {
	files, err := filepath.Glob("testdata/*.bin")
	must(t, err)
	yaml, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeYAML)
	transformer := compression.Transformer{Next: identity.NewEncryptCheckTransformer()}
	kinds := map[schema.GroupVersionKind]bool{}
	packed := 0
	for _, file := range files {
		stored, err := os.ReadFile(file)
		must(t, err)
		meaning, err := os.ReadFile(strings.TrimSuffix(file, ".bin") + ".yaml")
		must(t, err)
		want, kind, err := codecs.DecoderToVersion(yaml.StrictSerializer, internalVersion).Decode(meaning, nil, nil)
		must(t, err)
		kinds[*kind] = true

		plain, _, err := transformer.TransformFromStorage(t.Context(), stored, nil)
		must(t, err)
		got, err := runtime.Decode(StorageCodec(), plain)
		must(t, err)
		if !equality.Semantic.DeepEqual(want, got) {
			t.Errorf("%s (-want +got):\n%s", file, cmp.Diff(want, got))
		}
		if !bytes.Equal(plain, stored) {
			packed++
		}
		written, err := runtime.Encode(StorageCodec(), want)
		must(t, err)
		if !bytes.HasPrefix(written, []byte("k8s\x00")) || !bytes.Contains(written, []byte(v1alpha1.SchemeGroupVersion.String())) {
			t.Errorf("%s would not be written as protobuf of v1alpha1", file)
		}
	}
	if len(kinds) != 7 || packed == 0 {
		t.Errorf("the files cover %d of the 7 stored kinds, and %d are compressed", len(kinds), packed)
	}
}
