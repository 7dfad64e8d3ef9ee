package template_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

func TestAPlainTemplateRendersWithoutAllocating(t *testing.T) {
	template := compile(t, `resources: [`+deployment+`, `+autoscaler+`, `+settings+`]`)
	if n := testing.AllocsPerRun(10, func() { mustRender(t, template, eu) }); n > 0 {
		t.Errorf("Render allocates %v times", n)
	}
	if got := fmt.Sprint(template.Kinds()); got != "[ConfigMap Deployment.apps HorizontalPodAutoscaler.autoscaling]" {
		t.Errorf("the kinds are %s", got)
	}
}

func TestMembersWithEqualInputsShareTheirObjects(t *testing.T) {
	compiled := compile(t, `substitute: true, resources: [`+deployment+`, `+settings+`], overrides: [
		{name: region, clusterSelector: {}, target: {kind: ConfigMap}, patch: {data: {a: "${{ cluster.labels.region }}"}}}]`)
	results := make([][]*manifest.Object, 8)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() {
			var err error
			if results[i], err = compiled.Render(nil, template.Member{Name: fmt.Sprint("eu-", i), Labels: eu.Labels}, nil, nil); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	for _, objects := range results {
		if !slices.Equal(objects, results[0]) {
			t.Fatal("two members of one region have objects of their own")
		}
	}
	other := mustRender(t, compiled, us)
	if other[0] != results[0][0] || other[1].Hash == results[0][1].Hash {
		t.Error("another region should share the Deployment and differ in the ConfigMap")
	}
}

func TestTheHashDependsOnTheResultAndNotOnTheWayThere(t *testing.T) {
	plain := mustRender(t, compile(t, `resources: [`+deployment+`]`), eu)[0]
	for name, got := range map[string]*manifest.Object{
		"an override": mustRender(t, compile(t, patched(deployment, "Merge", `{spec: {replicas: 4}}`)), eu)[0],
		"a share":     mustRender(t, compile(t, `resources: [`+deployment+`]`), eu, template.Share{ObjectReference: plain.ID.Reference(), Replicas: 4})[0],
	} {
		if string(got.Body) != string(plain.Body) {
			t.Errorf("%s that changes nothing gives %s, not %s", name, got.Body, plain.Body)
		}
	}
}

func TestHostObjectsAreCleanedAndPatchedButNeverSubstituted(t *testing.T) {
	const live = `{apiVersion: v1, kind: ConfigMap, metadata: {name: live, uid: u, resourceVersion: "7"}, data: {script: "${{ cluster.name }} $${{ ${{"}}`
	objects := mustRender(t, compile(t, `substitute: true, `+patched("", "Merge", `{data: {where: "${{ cluster.name }}"}}`), live, live), eu)
	if len(objects) != 1 {
		t.Fatalf("got %d objects", len(objects))
	}
	expectField(t, objects[0], "data", `{script: "${{ cluster.name }} $${{ ${{", where: eu-1}`)
	expectField(t, objects[0], "metadata.uid", "null")
}

func TestAnObjectCannotBeBothListedAndFromTheHost(t *testing.T) {
	_, err := template.Compile(input(t, `resources: [`+secret+`]`, secret))
	expectError(t, err, "Secret shop/login: it is both listed")
}

func TestAClusterBundleUsesItsDefaultNamespace(t *testing.T) {
	in := input(t, `defaultNamespace: tools, resources: [`+settings+`]`)
	in.Marks.Owner.Namespace = ""
	template, err := template.Compile(in)
	if err != nil {
		t.Fatal(err)
	}
	if id := mustRender(t, template, eu)[0].ID; id.Namespace != "tools" {
		t.Errorf("got %s", id)
	}
}

func TestIgnoreRulesReachTheirTargetsOnly(t *testing.T) {
	objects := mustRender(t, compile(t, patched(deployment+", "+settings, "Merge", `{metadata: {labels: {a: b}}}`)+
		`, drift: {ignore: [{target: {kind: ConfigMap}, paths: [/data/a]}]}`), eu)
	if got := fmt.Sprint(objects[0].Ignored, objects[1].Ignored); got != "[] [{/data/a false false}]" {
		t.Errorf("got %s", got)
	}
}

func TestJobsThatRemoveThemselvesAreCounted(t *testing.T) {
	job := func(name, spec string) string {
		return `{apiVersion: batch/v1, kind: Job, metadata: {name: ` + name + `}, spec: {` + spec + `}},`
	}
	template := compile(t, `resources: [`+job("a", "")+job("b", "ttlSecondsAfterFinished: 0")+job("c", "")+`],
		overrides: [{name: ttl, clusters: [eu-1], target: {name: c}, patch: {spec: {ttlSecondsAfterFinished: 5}}}]`)
	if got := template.Expiring(); got != 2 {
		t.Errorf("got %d, want 2", got)
	}
}

func TestASmallSpecCannotRenderToAHugeOne(t *testing.T) {
	var many, doublings strings.Builder
	for i := range 100 {
		fmt.Fprintf(&many, `{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}},`, i)
		fmt.Fprintf(&doublings, `{op: copy, from: /data, path: /data/c%d},`, i)
	}
	long := strings.Repeat("x", 200_000)
	for name, fields := range map[string]string{
		"one patch on many objects": patched(many.String(), "Merge", `{data: {a: `+long+`}}`),
		"copies":                    patched(settings, "JSON", `[{op: add, path: /data/a, value: `+long+`}, `+doublings.String()+`]`),
		"variables":                 `substitute: true, ` + patched(settings, "Merge", `{data: {a: "`+strings.Repeat("${{ cluster.annotations.long }}", 100)+`"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := compile(t, fields).Render(nil, template.Member{Annotations: map[string]string{"long": long}}, nil, nil)
			expectError(t, err, "more than 8 MiB")
		})
	}
}

func TestOverridesThatAddNothingCannotTakeForEver(t *testing.T) {
	large := `{apiVersion: v1, kind: ConfigMap, metadata: {name: large}, data: {a: ` + strings.Repeat("x", 300_000) + `}}`
	copies := strings.Repeat(`{op: copy, from: /kind, path: /data/b},`, 256)
	_, err := compile(t, patched(large, "JSON", "["+copies+"]")).Render(nil, eu, nil, nil)
	expectError(t, err, "more than 64 MiB")
}

func BenchmarkRenderWithAnOverrideForEachRegion(b *testing.B) {
	template := compile(b, `substitute: true, `+patched(deployment, "Strategic",
		`{spec: {template: {spec: {containers: [{name: app, image: "${{ cluster.labels.region }}.example.com/app"}]}}}}`))
	held := mustRender(b, template, eu)
	b.ReportAllocs()
	for b.Loop() {
		if objects, err := template.Render(nil, eu, nil, nil); err != nil || objects[0] != held[0] {
			b.Fatal("the object was rendered again: ", err)
		}
	}
}
