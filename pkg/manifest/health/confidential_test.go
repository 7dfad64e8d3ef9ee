package health

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAControllersMessageLosesConfidentialValues(t *testing.T) {
	said := Verdict{State: Failed, Message: "cannot reach db://me:hunter2@db"}
	object := func(confidential string) map[string]any {
		return map[string]any{
			"metadata": map[string]any{"annotations": map[string]any{v1alpha1.AnnotationConfidential: confidential}},
			"spec":     map[string]any{"url": "db://me:hunter2@db"},
		}
	}
	for _, kind := range []schema.GroupKind{{Group: "batch", Kind: "Job"}, {Group: "example.com", Kind: "Database"}} {
		if got := discreet(said, kind, object(`["/spec/url"]`)); got.State != Failed || strings.Contains(got.Message, "hunter2") {
			t.Errorf("%s: got %+v", kind, got)
		}
		if got := discreet(said, kind, object("")); got != said {
			t.Errorf("%s with nothing confidential: got %+v", kind, got)
		}
	}
}
