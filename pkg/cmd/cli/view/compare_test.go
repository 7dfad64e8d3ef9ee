package view

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestComparingRevisionsShowsNoSecret(t *testing.T) {
	content := func(value string, secrets ...string) (c v1alpha1.Content) {
		c.Resources = []runtime.RawExtension{{Raw: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"mode":%q}}`, value)}}
		for _, name := range secrets {
			c.Resources = append(c.Resources, runtime.RawExtension{Raw: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Secret","metadata":{"name":%q},"stringData":{"key":"hush-%s"}}`, name, value)})
		}
		c.Charts, c.Substitute = []v1alpha1.Chart{{Name: "c", Archive: []byte(value)}}, value == "fast"
		c.Overrides = []v1alpha1.Override{{Name: "eu", Patch: v1alpha1.Patch{Raw: fmt.Appendf(nil, `[{"op":"add","path":"/stringData/key","value":"hush-%s"}]`, value)}}}
		return c
	}
	got := fmt.Sprint(Compare(content("slow", "kept", "old"), content("fast", "kept", "new")))
	for _, want := range []string{"mode: slow", "mode: fast", "Secret kept changed", "Secret new added", "Secret old dropped", "+ archive: sha256:", "+ substitute: true", "patch: sha256:"} {
		if !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s lacks %q, or shows a Secret", got, want)
		}
	}
}

func TestALogLineCannotDriveATerminal(t *testing.T) {
	if got, want := LogLine("\x1b[31mred\x1b[0m\t\x1b]0;title\a\rover\xff"), `red    \u001b]0;title\u0007\u000dover`+"\uFFFD"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
