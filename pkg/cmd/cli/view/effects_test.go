package view

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestANewObjectIsShownWholeAndLast(t *testing.T) {
	const rendered = `{"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b"}, "metadata": {"name": "new",
		"labels": {"flotilla.dev/hub": "h", "app": "web"}, "annotations": {"flotilla.dev/hash": "1"}}}`
	got, err := PreviewedChanges(v1alpha1.ClusterPreview{
		Objects: []v1alpha1.ObjectPreview{
			{ObjectReference: v1alpha1.ObjectReference{Kind: "ConfigMap", Name: "new"}, Action: v1alpha1.ActionCreate},
			{ObjectReference: v1alpha1.ObjectReference{Kind: "ConfigMap", Name: "old"}, Action: v1alpha1.ActionPrune},
		},
		Rendered: []runtime.RawExtension{{Raw: []byte(rendered)}},
	})
	if err != nil {
		t.Fatal(err)
	}
	want := []Difference{
		{Name: "ConfigMap old", Change: "prune"},
		{Name: "ConfigMap new", Change: "create", Lines: []string{
			"+ apiVersion: v1", "+ data:", "+   a: b", "+ kind: ConfigMap",
			"+ metadata:", "+   labels:", "+     app: web", "+   name: new",
		}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
