package apiserver

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAnApplyOfTooMuchContentIsRefusedBeforeDecoding(t *testing.T) {
	const frame = len(`{"a":""}`)
	for size, want := range map[int]int{validation.MaxContentBytes: http.StatusOK, validation.MaxContentBytes + 1: http.StatusUnprocessableEntity} {
		if code := admitted(t, fmt.Sprintf(`{"spec": {"resources": [{ "a": %q }]}}`, strings.Repeat(" ", size-frame))); code != want {
			t.Errorf("%d bytes: status %d", size, code)
		}
	}
}

// Decoded, each of these manifests would take hundreds of megabytes.
func TestDenseContentPastALimitIsRefusedInBoundedMemory(t *testing.T) {
	const bound = 8 * validation.MaxContentBytes
	random := rand.New(rand.NewPCG(1, 1))
	var digits []byte
	for len(digits) < 8e6 {
		digits = append(digits, byte('0'+random.IntN(10)), ',')
	}
	info, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeJSON)
	decoder := screening{codecs}.DecoderToVersion(info.Serializer, internalVersion)
	for limit, manifest := range map[string]string{
		"5000 objects": `{"kind":"List","items":[{"kind":"List","items":[` + strings.Repeat(
			"{},", 2_600_000,
		) + "{}]}]}",
		"1 MiB once compressed": `{"a":[` + string(digits) + "1]}",
	} {
		object := `{"apiVersion":"federation.flotilla.dev/v1alpha1","kind":"Bundle","spec":{"resources":[` + manifest + "]}}"
		for name, patch := range map[string]string{"apply": object, "JSON patch": `[{"op":"add","path":"/spec/resources","value":[` + manifest + "]}]"} {
			var code int
			if size := allocated(func() { code = admitted(t, patch) }); code != http.StatusUnprocessableEntity || size > bound {
				t.Errorf("%s past %s: status %d after allocating %d bytes", name, limit, code, size)
			}
		}
		var b v1alpha1.Bundle
		size := allocated(func() { must(t, runtime.DecodeInto(decoder, []byte(object), &b)) })
		if errs := validation.Screened(&b.Spec.Content); !strings.Contains(fmt.Sprint(errs), limit) || size > bound {
			t.Errorf("create past %s: got %v after allocating %d bytes", limit, errs, size)
		}
	}
}
