package template_test

import (
	"fmt"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func omitting(kind string) string {
	return `overrides: [{name: less, clusters: [eu-1], type: Omit, target: {kind: ` + kind + `}}]`
}

func kindsOf(objects []*manifest.Object) string {
	var kinds []string
	for _, object := range objects {
		kinds = append(kinds, object.ID.Kind)
	}
	return fmt.Sprint(kinds)
}

func TestAnOmittedWorkloadTakesItsAutoscalerAlong(t *testing.T) {
	compiled := compile(t, `resources: [`+settings+`, `+deployment+`, `+autoscaler+`], `+omitting("Deployment"))
	if got := kindsOf(mustRender(t, compiled, eu)); got != "[ConfigMap]" {
		t.Errorf("eu-1 gets %s", got)
	}
	if got := kindsOf(mustRender(t, compiled, us)); got != "[ConfigMap Deployment HorizontalPodAutoscaler]" {
		t.Errorf("us-1 gets %s", got)
	}
}

func TestAWorkloadWhoseAutoscalerIsOmittedKeepsItsReplicas(t *testing.T) {
	compiled := compile(t, `resources: [`+deployment+`, `+autoscaler+`], `+omitting("HorizontalPodAutoscaler"))
	without, with := mustRender(t, compiled, eu), mustRender(t, compiled, us)
	if len(without) != 1 || len(without[0].Ignored) != 0 || len(with[0].Ignored) != 1 {
		t.Errorf("eu-1 ignores %v of %s, and us-1 %v", without[0].Ignored, kindsOf(without), with[0].Ignored)
	}
}

func TestWhatAChartRendersIsOmittedToo(t *testing.T) {
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}}`
	hook := manifest.Origin{Chart: "app", Hook: &manifest.Hook{Events: []string{"pre-install"}}}
	outputs := []template.Output{{Namespace: "shop", Documents: []chart.Document{
		{Source: "a.yaml", JSON: toJSON(t, settings), Origin: manifest.Origin{Chart: "app"}},
		{Source: "b.yaml", JSON: toJSON(t, job), Origin: hook},
	}}}
	for kind, want := range map[string]string{"Job": "[ConfigMap]", "ConfigMap": "[Job]"} {
		bound, err := compile(t, `charts: [{name: app, archive: YQ==}], `+omitting(kind)).With(nil, outputs)
		if err != nil {
			t.Fatal(err)
		}
		if got := kindsOf(mustRender(t, bound, eu)); got != want {
			t.Errorf("without its %s, eu-1 gets %s", kind, got)
		}
	}
}

func TestChartsMayBringTheSameDefinition(t *testing.T) {
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}}`
	from := func(name string, shared bool) chart.Document {
		return chart.Document{Source: name, JSON: toJSON(t, crd), Origin: manifest.Origin{Chart: name, Shared: shared}}
	}
	for want, documents := range map[string][]chart.Document{
		"a": {from("a", true), from("b", true)},
		"b": {from("a", true), from("b", false)},
	} {
		bound, err := compile(t, `charts: [{name: a, archive: YQ==}]`).With(nil, []template.Output{{Documents: documents}})
		if err != nil {
			t.Fatal(err)
		}
		if objects := mustRender(t, bound, eu); len(objects) != 1 || objects[0].Origin.Chart != want {
			t.Errorf("the member gets %s, want only that of %s", kindsOf(objects), want)
		}
	}
}

func TestAChartGoesOnlyToItsMembers(t *testing.T) {
	compiled := compile(t, `charts: [{name: app, archive: YQ==, clusterSelector: {matchLabels: {region: eu}}}]`)
	if chartInput(t, compiled, eu) == nil || chartInput(t, compiled, us) != nil {
		t.Error("eu-1 is to get the chart, and us-1 is not")
	}
}

func TestAMemberThatKeepsItsVersionKeepsItsInput(t *testing.T) {
	withVersions := func(fields string, versions map[string]string) *template.Template {
		in := input(t, `charts: [{name: app, `+fields+`}]`)
		for name, version := range versions {
			artifact := v1alpha1.Artifact{Kind: v1alpha1.ArtifactChart, Name: name, Digest: chart.Digest([]byte(version))}
			in.Artifacts = append(in.Artifacts, template.Artifact{Artifact: artifact})
		}
		compiled, err := template.Compile(in)
		if err != nil {
			t.Fatal(err)
		}
		return compiled
	}
	before := withVersions("version: 1.0.0", map[string]string{"app": "1"})
	after := withVersions("version: 2.0.0, memberValues: [{name: old, clusters: [eu-1], version: 1.0.0}]",
		map[string]string{"app": "2", "app/old": "1"})
	kept, upgraded := chartInput(t, after, eu), chartInput(t, after, us)
	if kept.Digest() != chartInput(t, before, eu).Digest() || upgraded.Archive.Digest != chart.Digest([]byte("2")) {
		t.Errorf("eu-1 gets %s, and us-1 %s", kept.Archive.Digest, upgraded.Archive.Digest)
	}
	if kept.Declared == upgraded.Declared {
		t.Error("a member that comes to the other version by a label would run no hook")
	}
}

func TestOnlyAnOmissionThatCanMatchMakesAReferenceVary(t *testing.T) {
	login := v1alpha1.HostReference{APIVersion: "v1", Kind: "Secret", Namespace: "shop", Name: "web"}
	for i, c := range []struct {
		reference v1alpha1.HostReference
		target    v1alpha1.Target
		want      bool
	}{
		{login, v1alpha1.Target{Name: "web"}, true},
		{login, v1alpha1.Target{Name: "web", Group: new("apps")}, false},
		{login, v1alpha1.Target{Name: "web", Namespace: "other"}, false},
		{v1alpha1.HostReference{APIVersion: "autoscaling/v2", Kind: "HorizontalPodAutoscaler"}, v1alpha1.Target{Name: "web"}, false},
		{v1alpha1.HostReference{APIVersion: "apps/v1", Kind: "Deployment"}, v1alpha1.Target{Name: "web"}, false},
	} {
		omissions, err := template.CompileOmissions([]v1alpha1.Override{{Type: v1alpha1.PatchOmit, Target: c.target}})
		if err != nil || template.ReferenceVaries(c.reference, omissions) != c.want {
			t.Errorf("case %d: want %t, with the error %v", i, c.want, err)
		}
	}
}

func TestAMembersOwnWorkloadDoesNotFightAnAutoscaler(t *testing.T) {
	compiled := compile(t, `resources: [`+autoscaler+`]`)
	content, err := manifest.Decode(toJSON(t, deployment))
	if err != nil {
		t.Fatal(err)
	}
	namespace := mustRender(t, compiled, eu)[0].ID.Namespace
	id := manifest.ID{Group: "apps", Kind: "Deployment", Namespace: namespace, Name: "web"}
	object, err := compiled.CompileHostObject(nil, manifest.Manifest{ID: id, Version: "v1", Content: content})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := compiled.For(nil, &template.Own{Objects: []*template.HostObject{object}}); err == nil {
		t.Error("the workload is delivered with no tie to its autoscaler")
	}
}

func TestChartsForDifferentMembersMayRenderOneWorkload(t *testing.T) {
	var outputs []template.Output
	for _, name := range []string{"a", "b"} {
		document := chart.Document{Source: name, JSON: toJSON(t, deployment), Origin: manifest.Origin{Chart: name}}
		outputs = append(outputs, template.Output{Namespace: "shop", Documents: []chart.Document{document}})
	}
	compiled := compile(t, `charts: [{name: a, archive: YQ==, clusters: [eu-1]}, {name: b, archive: YQ==, clusters: [us-1]}]`)
	if err := compiled.SetGeneric(nil, outputs); err != nil {
		t.Fatal(err)
	}
	for _, absent := range [][]string{{"a"}, {"b"}, {"a", "b"}} {
		leftOut, err := compiled.LeftOut(nil, template.Selection{Charts: absent})
		if err != nil || len(leftOut) != len(absent)-1 {
			t.Errorf("a member without %v goes without %v: %v", absent, leftOut, err)
		}
	}
	if _, err := compiled.With(nil, outputs); err == nil {
		t.Error("one member may have the workload from both charts")
	}
}
