package health_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var widget = schema.GroupKind{Group: "example.com", Kind: "Widget"}

func decode(t *testing.T, text string) map[string]any {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	object, err := manifest.Decode(raw)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func checkWidgets(t *testing.T, healthy, failed string) *health.Checks {
	t.Helper()
	checks, err := health.Compile(nil, []v1alpha1.HealthCheck{{Group: widget.Group, Kind: widget.Kind, Healthy: healthy, Failed: failed}})
	if err != nil {
		t.Fatal(err)
	}
	return checks
}

func expectVerdict(t *testing.T, checks *health.Checks, kind schema.GroupKind, text string, state health.State, message string) {
	t.Helper()
	object := decode(t, text)
	got := checks.Judge(nil, kind, object)
	if got.State != state || !strings.Contains(got.Message, message) || (got.Message == "") != (state == health.Ready) {
		t.Errorf("got %+v, want %v with %q", got, state, message)
	}
	if diff := cmp.Diff(decode(t, text), object); diff != "" {
		t.Errorf("Judge changed the object:\n%s", diff)
	}
}

func TestReadyMeansRunning(t *testing.T) {
	const available = `replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]`
	pastDeadline := func(applied string) string {
		return `{metadata: {managedFields: [{manager: flotilla, operation: Apply, time: "2020-01-01T` + applied + `Z"}]},
			status: {conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded, lastUpdateTime: "2020-01-01T10:00:00Z"}]}}`
	}
	for _, c := range []struct {
		name, kind, object string
		state              health.State
		message            string
	}{
		{"a ConfigMap", "ConfigMap", `{}`, health.Ready, ""},
		{"a load balancer with no address", "Service", `{spec: {type: LoadBalancer}}`, health.Ready, ""},
		{"a new Deployment", "Deployment.apps", `{metadata: {generation: 1}, status: {}}`, health.Progressing, "0/1"},
		{"an available Deployment", "Deployment.apps", `{metadata: {generation: 1}, status: {observedGeneration: 1, ` + available + `}}`, health.Ready, ""},
		{"an earlier generation", "Deployment.apps", `{metadata: {generation: 2}, status: {observedGeneration: 1, ` + available + `}}`, health.Progressing, "generation 2"},
		{"a deleted Deployment", "Deployment.apps", `{metadata: {deletionTimestamp: "2020-01-01T00:00:00Z"}, status: {` + available + `}}`, health.Progressing, "deleted"},
		{"a Deployment past its deadline", "Deployment.apps", `{status: {conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}}`, health.Failed, "deadline"},
		{"a Deployment over quota", "Deployment.apps", `{status: {conditions: [{type: ReplicaFailure, status: "True", message: exceeded quota}]}}`, health.Progressing, "exceeded quota"},
		{"an OnDelete StatefulSet with no pod", "StatefulSet.apps", `{spec: {replicas: 2, updateStrategy: {type: OnDelete}}}`, health.Progressing, "0/2"},
		{"an OnDelete StatefulSet that runs", "StatefulSet.apps", `{spec: {replicas: 2, updateStrategy: {type: OnDelete}}, status: {readyReplicas: 2}}`, health.Ready, ""},
		{"a ReplicationController with no pod", "ReplicationController", `{}`, health.Progressing, "0/1"},
		{"a running Job", "Job.batch", `{status: {startTime: "2020-01-01T00:00:00Z", active: 1}}`, health.Progressing, "not completed"},
		{"a complete Job", "Job.batch", `{status: {conditions: [{type: Complete, status: "True"}]}}`, health.Ready, ""},
		{"a failed Job", "Job.batch", `{status: {conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded}]}}`, health.Failed, "BackoffLimitExceeded"},
		{"a suspended Job", "Job.batch", `{spec: {suspend: true}}`, health.Ready, ""},
		{"a failed Pod", "Pod", `{status: {phase: Failed, reason: Evicted}}`, health.Failed, "Evicted"},
		{"a finished Pod", "Pod", `{status: {phase: Succeeded}}`, health.Ready, ""},
		{"a Pod that has long been unschedulable", "Pod", `{metadata: {creationTimestamp: "2020-01-01T00:00:00Z"}, status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}}`, health.Progressing, "Unschedulable"},
		{"a new APIService", "APIService.apiregistration.k8s.io", `{}`, health.Progressing, "not available"},
		{"an available APIService", "APIService.apiregistration.k8s.io", `{status: {conditions: [{type: Available, status: "True"}]}}`, health.Ready, ""},
		{"an unbound claim", "PersistentVolumeClaim", `{status: {phase: Pending}}`, health.Progressing, "not Bound"},
		{"a custom resource with no status", widget.String(), `{}`, health.Progressing, `{group: example.com, kind: Widget, healthy: "true"}`},
		{"one with only a default status", widget.String(), `{metadata: {managedFields: [{fieldsV1: {"f:spec": {}}}]}, status: {phase: New}}`, health.Progressing, "no controller"},
		{"one that was Ready in an earlier generation", widget.String(), `{metadata: {generation: 2}, status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}`, health.Progressing, "generation 2"},
		{"one with an old condition beside", widget.String(), `{metadata: {generation: 2}, status: {conditions: [{type: Seen, status: "True", observedGeneration: 1}, {type: Up, status: "True", observedGeneration: 2}]}}`, health.Ready, ""},
		{"a changed OnDelete DaemonSet", "DaemonSet.apps", `{spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 3, numberReady: 3}}`, health.Ready, ""},
		{"a new OnDelete DaemonSet", "DaemonSet.apps", `{spec: {updateStrategy: {type: OnDelete}}, status: {}}`, health.Progressing, "0/0"},
		{"a paused Deployment that runs", "Deployment.apps", `{spec: {paused: true}, status: {readyReplicas: 1}}`, health.Ready, ""},
		{"a Deployment that was fixed after its deadline", "Deployment.apps", pastDeadline("10:00:01"), health.Progressing, "no progress"},
		{"one whose fix is past the deadline too", "Deployment.apps", pastDeadline("09:50:00"), health.Failed, "deadline"},
		{"a custom resource that is not Ready", widget.String(), `{status: {conditions: [{type: Ready, status: "False", message: warming up}]}}`, health.Progressing, "warming up"},
		{"a stalled custom resource", widget.String(), `{status: {conditions: [{type: Stalled, status: "True", message: no licence}]}}`, health.Failed, "no licence"},
		{"a status of another form", widget.String(), `{status: {conditions: fine}}`, health.Progressing, "spec.health"},
		{"a namesake of a built-in kind", "Job.example.com", `{status: {active: 1}}`, health.Ready, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			expectVerdict(t, nil, schema.ParseGroupKind(c.kind), c.object, c.state, c.message)
		})
	}
}

func TestACheckReplacesTheBuiltInRules(t *testing.T) {
	checks := checkWidgets(t, `object.status.phase == "Up"`, `object.status.broken`)
	for _, c := range []struct {
		name, object string
		state        health.State
		message      string
	}{
		{"healthy, with no field for failure", `{status: {phase: Up, conditions: [{type: Ready, status: "False"}]}}`, health.Ready, ""},
		{"not healthy", `{status: {phase: Down}}`, health.Progressing, "is false"},
		{"failure comes first", `{status: {phase: Up, broken: true}}`, health.Failed, "failed expression"},
		{"no status yet", `{}`, health.Progressing, "no such key: status"},
		{"healthy on an earlier generation", `{metadata: {generation: 3}, status: {observedGeneration: 2, phase: Up}}`, health.Progressing, "generation 3"},
	} {
		t.Run(c.name, func(t *testing.T) { expectVerdict(t, checks, widget, c.object, c.state, c.message) })
	}
}

func TestACheckThatMisbehavesIsNeverReady(t *testing.T) {
	expectVerdict(t, checkWidgets(t, `object.phase`, ""), widget, `{phase: Up}`, health.Progressing, "not a bool")
	costly := checkWidgets(t, `object.n.all(a, object.n.all(b, object.n.all(c, c == 1)))`, "")
	expectVerdict(t, costly, widget, `{"n": [`+strings.Repeat("1,", 99)+`1]}`, health.Progressing, "cost limit")
}

func TestACheckMakesItsKindWorthDecoding(t *testing.T) {
	configMap := schema.GroupKind{Kind: "ConfigMap"}
	none, err := health.Compile(nil, nil)
	if none != nil || err != nil || !none.Static(configMap) || none.Static(widget) {
		t.Fatalf("with no checks: %v, %v", none, err)
	}
	checks, err := health.Compile(nil, []v1alpha1.HealthCheck{{Kind: "ConfigMap", Healthy: "has(object.data)"}})
	if err != nil {
		t.Fatal(err)
	}
	if checks.Static(configMap) || !checks.Static(manifest.Secret) {
		t.Error("only the kind that is checked should cease to be static")
	}
}

func TestTheKeyFollowsTheCheck(t *testing.T) {
	key := checkWidgets(t, "true", "false").Key(widget)
	if key == "" || key != checkWidgets(t, "true", "false").Key(widget) {
		t.Errorf("equal checks do not share the key %q", key)
	}
	if key == checkWidgets(t, "true", "").Key(widget) || key == checkWidgets(t, "false", "true").Key(widget) {
		t.Error("different checks have one key")
	}
	if other := checkWidgets(t, "true", "").Key(manifest.Job); other != "" {
		t.Errorf("a kind with no check has the key %q", other)
	}
}

func TestBadChecksAreRefusedByField(t *testing.T) {
	type checks = []v1alpha1.HealthCheck
	for want, bad := range map[string]checks{
		"health[0].kind: Required":     {{Healthy: "true"}},
		"health[0].kind: Invalid":      {{Kind: "a/b", Healthy: "true"}},
		"health[0].kind: Forbidden":    {{Kind: "Secret", Healthy: "true"}},
		"health[1].kind: Duplicate":    {{Kind: "Pod", Healthy: "true"}, {Kind: "Pod", Healthy: "false"}},
		"health[0].healthy: Required":  {{Kind: "Pod"}},
		"health[0].healthy: Too long":  {{Kind: "Pod", Healthy: strings.Repeat("!", 5000) + "true"}},
		"health[0].failed: Invalid":    {{Kind: "Pod", Healthy: "true", Failed: "object."}},
		"must yield a bool":            {{Kind: "Pod", Healthy: "1 + 1"}},
		"undeclared reference to 'it'": {{Kind: "Pod", Healthy: "it.ready"}},
		"health: Too many":             make(checks, 65),
	} {
		if errs := health.Validate(nil, bad, field.NewPath("health")); len(errs) != 1 || !strings.Contains(errs[0].Error(), want) {
			t.Errorf("got %v, want one error with %q", errs, want)
		}
		if _, err := health.Compile(nil, bad); err == nil {
			t.Errorf("Compile accepted what gives %q", want)
		}
	}
}
