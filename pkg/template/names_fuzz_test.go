package template_test

import (
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/template"
)

// A watch of the host keeps only the objects whose names have the two ends, so a name without them is never found.
func FuzzANameComesOutBetweenItsEnds(f *testing.F) {
	f.Add(`db-${{ cluster.name }}-${{ cluster.labels.region }}.tls`)
	f.Add(`$${{ a }}${{ {"a": "}}"}["a"] }}`)
	f.Add(`${{ 1 + 2 }}`)
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || len(name) > 200 {
			t.Skip()
		}
		escaped := strings.ReplaceAll(name, "${{", "$${{")
		if got, err := template.NameFor(nil, escaped, eu); got != name || err != nil {
			t.Fatalf("%q comes out as %q, %v", escaped, got, err)
		}
		filled, err := template.NameFor(nil, name, eu)
		if err != nil {
			return
		}
		prefix, suffix := template.NameEnds(name)
		if !strings.HasPrefix(filled, prefix) || !strings.HasSuffix(filled, suffix) {
			t.Fatalf("%q is not between %q and %q", filled, prefix, suffix)
		}
		if !template.HasVariable(name) && filled != name {
			t.Fatalf("with no variable, it comes out as %q", filled)
		}
	})
}
