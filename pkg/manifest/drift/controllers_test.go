package drift

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// writtenBy returns a live object of which a manager owns some fields, in the form of fieldsV1.
func writtenBy(t *testing.T, manager, content, fields string) map[string]any {
	t.Helper()
	live := liveOf(t, content, `"f:kind": {}`, fields)
	manifest.Maps(live, "metadata", "managedFields")[1]["manager"] = manager
	return live
}

func TestEveryFieldOfAKnownControllerIsAPath(t *testing.T) {
	for _, c := range known().Controllers {
		for kind, paths := range c.Fields {
			for _, path := range paths {
				if _, err := manifest.ParsePointer(path); err != nil || !IsController(schema.ParseGroupKind(kind), c.Managers[0]) {
					t.Errorf("%s, %s, %s: %v", c.Name, kind, path, err)
				}
			}
		}
	}
}

func TestWhatAKnownControllerWroteIsNoDriftAndOutlastsAnApply(t *testing.T) {
	routes := func(stable, canary string) string {
		return `{name: main, route: [{destination: {host: stable}, weight: ` + stable + `}, {destination: {host: canary}, weight: ` + canary + `}]}`
	}
	for _, c := range []struct {
		kind, manager, fields string
		wanted, live          string
		// edited is a later manifest, and applied what is sent for it.
		edited, applied string
		remember        []string
	}{
		{
			kind: "VirtualService.networking.istio.io", manager: "rollouts-controller", fields: `"f:spec": {"f:http": {}}`,
			wanted: `spec: {http: [` + routes("100", "0") + `]}`, live: `spec: {http: [` + routes("90", "10") + `]}`,
			edited:   `spec: {http: [{name: new, route: [{destination: {host: admin}}]}, ` + routes("100", "0") + `]}`,
			applied:  `spec: {http: [{name: new, route: [{destination: {host: admin}}]}, ` + routes("90", "10") + `]}`,
			remember: []string{"argo-rollouts"},
		},
		{
			kind: "Deployment.apps", manager: "flagger", fields: `"f:spec": {"f:replicas": {}}`,
			wanted: `spec: {replicas: 3}`, live: `spec: {replicas: 0}`, edited: `spec: {replicas: 4, paused: true}`, applied: `spec: {paused: true}`,
		},
		{
			kind: "ValidatingWebhookConfiguration.admissionregistration.k8s.io", manager: "pilot-discovery",
			fields: `"f:webhooks": {'k:{"name":"a"}': {"f:failurePolicy": {}}}`,
			wanted: `webhooks: [{name: a, failurePolicy: Ignore}]`, live: `webhooks: [{name: a, failurePolicy: Fail}]`,
			edited: `webhooks: [{name: a, failurePolicy: Ignore}]`, applied: `webhooks: [{name: a}]`,
		},
	} {
		kind, live := schema.ParseGroupKind(c.kind), writtenBy(t, c.manager, c.live, c.fields)
		kept := KeptByControllers(kind, live)
		if differences := Compare(decode(t, c.wanted), live, kept.Fields); len(differences) > 0 || !slices.Equal(kept.Remember, c.remember) {
			t.Errorf("%s: the drift is %+v, and %v are remembered", c.kind, differences, kept.Remember)
		}
		edited := decode(t, c.edited)
		Yield(edited, live, kept.Fields)
		if diff := cmp.Diff(decode(t, c.applied), edited); diff != "" {
			t.Errorf("%s: the apply differs:\n%s", c.kind, diff)
		}
		if kept := KeptByControllers(kind, writtenBy(t, "kubectl-edit", c.live, c.fields)); len(kept.Fields) > 0 {
			t.Errorf("%s: a person keeps %+v", c.kind, kept.Fields)
		}
	}
}
