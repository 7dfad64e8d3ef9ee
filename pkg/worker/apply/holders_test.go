package apply

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestARefusalNamesAHolderOnlyByItsWholeName(t *testing.T) {
	for text, want := range map[string]bool{
		"the host is already defined in ingress shop/web":   true,
		`the host belongs to "shop/web", so choose another`: true,
		"it is taken by shop/web.":                          true,
		"it is taken by shop/web-2":                         false,
		"it is taken by workshop/web":                       false,
	} {
		if got := mentions(text, manifest.ID{Namespace: "shop", Name: "web"}); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
