package template_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	web         = v1alpha1.ObjectReference{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
	widgetScale = map[schema.GroupKind]manifest.Pointer{{Group: "example.com", Kind: "Widget"}: {"spec", "size"}}
	everything  = []v1alpha1.ReplicaRule{{}}
)

func onlyWorkload(t *testing.T, template *template.Template, rules []v1alpha1.ReplicaRule, scale map[schema.GroupKind]manifest.Pointer) placement.Workload {
	t.Helper()
	workloads, err := template.Workloads(nil, rules, scale)
	if err != nil || len(workloads) != 1 {
		t.Fatalf("got %+v, %v", workloads, err)
	}
	return workloads[0]
}

func TestAShareWinsOverAnOverride(t *testing.T) {
	compiled := compile(t, patched(deployment, "Merge", `{spec: {replicas: 99}}`))
	for _, replicas := range []int32{0, 3} {
		expectField(t, mustRender(t, compiled, eu, template.Share{ObjectReference: web, Replicas: replicas})[0], "spec.replicas", fmt.Sprint(replicas))
	}
}

func TestAnAutoscalerTakesOverTheReplicas(t *testing.T) {
	compiled := compile(t, `resources: [`+deployment+`, `+autoscaler+`]`)
	if w := onlyWorkload(t, compiled, everything, nil); w.Replicas != 3 || ptr.Deref(w.MaxReplicas, 0) != 9 {
		t.Errorf("got %+v, want the autoscaler's bounds", w)
	}
	if got := fmt.Sprint(mustRender(t, compiled, eu)[0].Ignored); got != "[{/spec/replicas false false}]" {
		t.Errorf("undivided, it ignores %s", got)
	}

	objects := mustRender(t, compiled, eu, template.Share{ObjectReference: web, Replicas: 2, MaxReplicas: ptr.To[int32](6)})
	expectField(t, objects[0], "spec.replicas", "2")
	expectField(t, objects[1], "spec.minReplicas", "2")
	expectField(t, objects[1], "spec.maxReplicas", "6")
	if got := fmt.Sprint(objects[0].Ignored, objects[1].Ignored); got != "[{/spec/replicas true false}] []" {
		t.Errorf("divided, they ignore %s", got)
	}

	objects = mustRender(t, compiled, eu, template.Share{ObjectReference: web, MaxReplicas: ptr.To[int32](0)})
	if expectField(t, objects[0], "spec.replicas", "0"); len(objects) != 1 || len(objects[0].Ignored) > 0 {
		t.Errorf("with no share there are %d objects, and %v is ignored", len(objects), objects[0].Ignored)
	}
}

func TestAMemberTellsWhereACustomKindScales(t *testing.T) {
	compiled := compile(t, `resources: [`+widget+`, `+settings+`]`)
	if got := fmt.Sprint(compiled.Targets(everything), compiled.Targets(nil)); got != "[Widget.example.com] []" {
		t.Errorf("the targets are %s", got)
	}
	w := onlyWorkload(t, compiled, everything, widgetScale)
	objects, err := compiled.Render(nil, eu, []template.Share{{ObjectReference: w.ID.Reference(), Replicas: 2}}, widgetScale)
	if err != nil || w.Replicas != 6 {
		t.Fatalf("got %+v, %v", w, err)
	}
	expectField(t, objects[0], "spec.size", "2")

	if workloads, err := compiled.Workloads(nil, everything, nil); len(workloads) > 0 || err != nil {
		t.Errorf("a rule for everything should pass over what does not scale, and gives %v, %v", workloads, err)
	}
	_, err = compiled.Workloads(nil, spec(t, `replicas: [{target: {kind: Widget}}]`).Replicas, nil)
	expectError(t, err, "no scale subresource")
}

func TestACRDInTheBundleTellsWhereItsKindScales(t *testing.T) {
	template := compile(t, `resources: [`+widget+`, `+strings.NewReplacer("apps/v1", "example.com/v1", "Deployment, name: web", "Widget, name: w").Replace(autoscaler)+`,
		{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
		spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, subresources: {scale: {specReplicasPath: .spec.size}}}]}}]`)
	if w := onlyWorkload(t, template, everything, nil); w.ID.Kind != "Widget" || len(template.Targets(everything)) > 0 {
		t.Errorf("got %+v, and the targets %v", w, template.Targets(everything))
	}
	if got := fmt.Sprint(mustRender(t, template, eu)[0].Ignored); got != "[{/spec/size false false}]" {
		t.Errorf("it ignores %s", got)
	}
}

func TestPodsAreDescribedAsEachMemberGetsThem(t *testing.T) {
	compiled := compile(t, `substitute: true, resources: [{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {
		selector: {matchLabels: {app: db}}, template: {spec: {
			nodeSelector: {pool: "${{ cluster.name }}"},
			containers: [{name: a, image: redis, resources: {requests: {cpu: 100m}}}]}}}}],
		overrides: [{name: spot, clusters: [cloud], patch: {spec: {template: {spec: {tolerations: [{key: spot}]}}}}}]`)
	podsIn := compiled.PodsOf(nil, onlyWorkload(t, compiled, everything, nil).ID)
	for _, member := range []string{"own", "cloud"} {
		pods, err := podsIn(template.Member{Name: member})
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range map[string]bool{
			`"pool":"` + member: true, "app=db": true, "100m": true, "spot": member == "cloud", "redis": false,
		} {
			if strings.Contains(string(pods), text) != want {
				t.Errorf("for %s, having %s is not %t of %s", member, text, want, pods)
			}
		}
	}
}

func TestPodsThatWouldTakeLongToCountAreRefused(t *testing.T) {
	for fields, want := range map[string]string{
		`containers: [{resources: {requests: {cpu: "1e-999999999"}}}]`: "at most 40 digits",
		`nodeSelector: {a: ` + strings.Repeat("b", 16<<10) + `}`:       "more than 16 KiB",
	} {
		compiled := compile(t, `resources: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
			spec: {template: {spec: {`+fields+`}}}}]`)
		_, err := compiled.PodsOf(nil, onlyWorkload(t, compiled, everything, nil).ID)(template.Member{})
		expectError(t, err, want)
	}
}

func TestTheTotalMustBeANumber(t *testing.T) {
	for _, replicas := range []string{`"${{ 4 }}"`, "-1", "1.5", "4294967297"} {
		template := compile(t, `substitute: true, resources: [`+strings.Replace(deployment, "replicas: 4", "replicas: "+replicas, 1)+`]`)
		_, err := template.Workloads(nil, everything, nil)
		expectError(t, err, "Deployment.apps shop/web: /spec/replicas is the total to divide")
	}
}
