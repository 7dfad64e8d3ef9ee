package manifest_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestCountAgreesWithParseOnWhatIsTooMany(t *testing.T) {
	for raw, want := range map[string]int{
		`{"kind":"ConfigMap","items":[{},{}]}`:                               1,
		`{"kind":"List"}`:                                                    1,
		`{"kind":"List","items":{"a":1,"b":2}}`:                              1,
		`{"kind":"List","items":null}`:                                       0,
		` { "items" : [ {}, 3, [1,2] ], "kind" : "List" }`:                   3,
		`{"kind":"List","\u0069tems":[{},{}]}`:                               2,
		`{"kind":"List","items":[{},{}],"kind":"Other"}`:                     1,
		`{"kind":"List","metadata":{"name":"a"},"items":[{},{}]}`:            2,
		`{"kind":"AllowList","metadata":{"name":"a"},"items":[{},{}]}`:       1,
		`{"kind":"List","items":[{},{"kind":"PodList","items":[{},{},{}]}]}`: 4,
		`{"kind":"PodList","items":[{"items":[{},{}]}]}`:                     1,
		`{"kind":"PodListList","items":[{"items":[{},{}]}]}`:                 2,
	} {
		if got := manifest.Count([]byte(raw)); got != want {
			t.Errorf("%s: counted %d, want %d", raw, got, want)
		}
		for _, extra := range []int{0, 1} {
			filler := `{"kind":"List","items":[` + strings.Repeat("0,", manifest.MaxObjects-want+extra-1) + "0]}"
			_, errs := manifest.Parse([]runtime.RawExtension{{Raw: []byte(raw)}, {Raw: []byte(filler)}}, "shop", field.NewPath("resources"))
			if tooMany := len(errs) == 1; tooMany != (extra > 0) {
				t.Errorf("%s: with %d past the limit, Parse gave %d errors", raw, extra, len(errs))
			}
		}
	}
}
