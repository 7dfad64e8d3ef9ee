package masking

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The fuzzer gives any JSON around the secrets, in which "@" stands where one goes, and the key that it lies under.
func FuzzNoSecretOutlastsMaskingWhereverItStands(f *testing.F) {
	f.Add(`{"kind":"List","items":["@",{"kind":"Bundle","spec":{"resources":["@"]}}]}`, "password")
	f.Add(`{"kind":"SecretList","items":[{"data":{"a":"@"},"type":["@"]}]}`, "flotilla.dev/a~/")
	f.Fuzz(func(t *testing.T, around, key string) {
		const password = "hunter2"
		if strings.Contains(around+key, "hunter") || strings.Contains(around, `\u`) {
			t.Skip()
		}
		quotedKey, _ := json.Marshal(key) // A string always encodes.
		with := func(inner string) []byte {
			canonical, err := manifest.Canonical([]byte(`{"a":` + strings.ReplaceAll(around, `"@"`, inner) + `}`))
			if err != nil {
				t.Skip()
			}
			return canonical
		}
		entry := `{` + string(quotedKey) + `:"` + password + `"}`
		secret := with(`{"kind":"Secret","stringData":` + entry + `}`)
		content := v1alpha1.Content{
			Resources: []runtime.RawExtension{{Raw: secret}},
			Overrides: []v1alpha1.Override{{Patch: v1alpha1.Patch{Raw: []byte(`{"data":` + string(with(entry)) + `}`)}}},
			Charts:    []v1alpha1.Chart{{Values: &v1alpha1.Values{Raw: with(entry)}}},
		}
		encode := func(content v1alpha1.Content) []byte {
			text, err := json.Marshal(content)
			if err != nil {
				t.Fatal(err)
			}
			return text
		}
		before := encode(content)
		masked, changed := Content(content)
		if after := encode(masked); bytes.Contains(after, []byte(password)) {
			t.Fatalf("a reader gets %s", after)
		}
		if !bytes.Equal(encode(content), before) || changed && !Holds(&masked) {
			t.Fatalf("the original is now %s, or the masked copy could be stored", encode(content))
		}
	})
}
