package preview

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAProposalShowsWhatRendersDifferentlyAndNoLiveValue(t *testing.T) {
	id := func(name string) manifest.ID {
		kind, _, _ := strings.Cut(name, "/")
		return manifest.ID{Kind: kind, Name: name}
	}
	render := func(fields map[string]string) objectsByID {
		objects := objectsByID{}
		for name, text := range fields {
			body := fmt.Sprintf(`{"apiVersion":"v1","kind":%q,%s}`, id(name).Kind, text)
			objects[id(name)] = &manifest.Object{ID: id(name), Body: []byte(body)}
		}
		return objects
	}
	marked := func(mark string) string {
		return `"spec":{"template":{"metadata":{"annotations":{"flotilla.dev/config":"` + mark + `"}}}}`
	}
	c := comparison{
		before: render(map[string]string{
			"ConfigMap/edited": `"data":{"a":"1"}`, "Secret/drawn": `"data":{"a":"stand-in"}`, "Deployment/web": marked("one"),
		}),
		after: render(map[string]string{
			"ConfigMap/edited": `"data":{"a":"2"}`, "Secret/drawn": `"data":{"a":"stand-in"}`, "Deployment/web": marked("two"),
			"Secret/guess": `"data":{"a":"right"}`,
		}),
		configuration: map[manifest.ID][]manifest.ID{id("Deployment/web"): {id("ConfigMap/edited")}},
	}
	var tried []v1alpha1.ObjectPreview
	for name, action := range map[string]v1alpha1.PreviewAction{
		"ConfigMap/edited": v1alpha1.ActionChange, "Secret/drawn": v1alpha1.ActionChange, "Service/dropped": v1alpha1.ActionPrune,
	} {
		live := []v1alpha1.FieldChange{{Path: "/data/a", From: "live"}}
		tried = append(tried, v1alpha1.ObjectPreview{ObjectReference: id(name).Reference(), Action: action, Fields: live})
	}
	changes, unchanged, err := c.differences(nil, tried)
	if err != nil || unchanged != 1 {
		t.Fatalf("%d objects are unchanged, with %v", unchanged, err)
	}
	got := map[string]string{}
	for _, change := range changes {
		got[change.Name] = string(change.Action)
		for _, field := range change.Fields {
			got[change.Name] += " " + field.From + " to " + field.To
		}
	}
	want := map[string]string{
		"ConfigMap/edited": `Change "1" to "2"`, "Deployment/web": "Change", "Secret/guess": "Change", "Service/dropped": "Prune",
	}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}
