package template_test

import (
	"errors"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestPatches(t *testing.T) {
	const (
		containers = "spec.template.spec.containers"
		newImage   = `{spec: {template: {spec: {containers: [{name: log, image: new}]}}}}`
		udp, tcp   = `{name: udp, port: 53, protocol: UDP`, `{name: tcp, port: 53`
		dns        = `{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {clusterIP: 10.0.0.10, ports: [` + udp + `}, ` + tcp + `}]}}`
		resolver   = `{apiVersion: v1, kind: Pod, metadata: {name: dns}, spec: {containers: [{name: dns, ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}]}]}}`
	)
	for _, c := range []struct{ name, resource, patchType, patch, path, want string }{
		{"strategic merges by key", deployment, "Strategic", newImage, containers, `[{name: app, image: app}, {name: log, image: new}]`},
		{"strategic deletes by key", deployment, "Strategic", `{spec: {template: {spec: {containers: [{name: log, $patch: delete}]}}}}`, containers, `[{name: app, image: app}]`},
		{"merge replaces lists", deployment, "Merge", newImage, containers, `[{name: log, image: new}]`},
		{"null removes", settings, "Merge", `{data: {a: null}}`, "data", `{b: "2"}`},
		{"JSON operations run in order", settings, "JSON", `[{op: test, path: /data/a, value: "1"}, {op: copy, from: /data/a, path: /data/c}, {op: remove, path: /data/a}]`, "data", `{b: "2", c: "1"}`},
		{"strategic is merge for a custom kind", widget, "Strategic", `{spec: {list: [{name: c}]}}`, "spec", `{size: 6, big: 9007199254740993, list: [{name: c}]}`},
		{"JSON keeps numbers", widget, "JSON", `[{op: replace, path: /spec/list, value: [9223372036854775807, 0.1]}]`, "spec", `{size: 6, big: 9007199254740993, list: [9223372036854775807, 0.1]}`},
		{"strategic keeps numbers", deployment, "Strategic", `{spec: {replicas: 9007199254740993}}`, "spec.replicas", `9007199254740993`},
		{"the version may change", widget, "Merge", `{apiVersion: example.com/v2}`, "apiVersion", `example.com/v2`},
		{"the identity may be repeated", settings, "Strategic", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {a: x}}`, "data.a", `x`},
		{"a Secret's value is replaced", secret, "JSON", `[{op: test, path: /metadata/name, value: login}, {op: replace, path: /stringData/password, value: x}]`, "data", `{password: eA==}`},
		{"a port by protocol", dns, "Strategic", `{spec: {ports: [{port: 53, protocol: TCP, targetPort: 1}]}}`, "spec", `{clusterIP: 10.0.0.10, ports: [` + udp + `}, ` + tcp + `, protocol: TCP, targetPort: 1}]}`},
		{"a port by name", dns, "Strategic", `{spec: {ports: [{port: 53, name: udp, targetPort: 1}]}}`, "spec.ports", `[` + udp + `, targetPort: 1}, ` + tcp + `}]`},
		{"one of two ports is deleted", dns, "Strategic", `{spec: {ports: [{port: 53, protocol: UDP, $patch: delete}]}}`, "spec.ports", `[` + tcp + `}]`},
		{"a container's port", resolver, "Strategic", `{spec: {containers: [{name: dns, ports: [{containerPort: 53, hostPort: 1}]}]}}`, "spec.containers", `[{name: dns, ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, hostPort: 1}]}]`},
	} {
		t.Run(c.name, func(t *testing.T) {
			fields := patched(c.resource, c.patchType, c.patch)
			if errs := validate(t, fields); len(errs) > 0 {
				t.Fatal(errs)
			}
			object := mustRender(t, compile(t, fields), eu)[0]
			expectField(t, object, c.path, c.want)
			if got := object.ID.GroupKind().WithVersion(object.Version).GroupVersion().String(); got != object.Content()["apiVersion"] {
				t.Errorf("the object would be sent to %s", got)
			}
		})
	}
}

func TestOverridesApplyInOrderByMemberAndTarget(t *testing.T) {
	template := compile(t, `resources: [`+settings+`, `+widget+`], overrides: [
		{name: all, clusterSelector: {}, target: {group: ""}, patch: {data: {a: all, b: all}}},
		{name: eu, clusterSelector: {matchLabels: {region: eu}}, target: {name: settings}, patch: {data: {a: eu}}},
		{name: us, clusters: [us-1], target: {namespace: shop, kind: ConfigMap}, patch: {data: {b: us}}}]`)
	expectField(t, mustRender(t, template, eu)[0], "data", `{a: eu, b: all}`)
	expectField(t, mustRender(t, template, us)[0], "data", `{a: all, b: us}`)
	expectField(t, mustRender(t, template, us)[1], "data", `null`)
}

func TestMalformedPatchesAreRefusedByField(t *testing.T) {
	for _, c := range []struct{ patchType, patch, want string }{
		{"Merge", `null`, "patch: Required"},
		{"Strategic", `[]`, "needs type JSON"},
		{"JSON", `{}`, "must be a list"},
		{"JSON", `[1]`, "patch[0]: Invalid"},
		{"JSON", `[{op: put, path: /a}]`, "patch[0].op: Unsupported"},
		{"JSON", `[{op: add, path: /a}]`, "patch[0].value: Required"},
		{"JSON", `[{op: add, path: "", value: {}}]`, "patch[0].path: Invalid"},
		{"JSON", `[{op: copy, from: "", path: /a}]`, "patch[0].from: Invalid"},
		{"JSON", `[{op: copy, from: x/stringData, path: /a}]`, "patch[0].from: Invalid"},
		{"JSON", `[{op: replace, path: /metadata/name, value: b}]`, "identity"},
		{"JSON", `[{op: move, from: /kind, path: /a}]`, "identity"},
		{"JSON", `[{op: remove, path: /metadata/labels/flotilla.dev~1hub}]`, "for Flotilla or the member"},
		{"JSON", `[{op: test, path: /stringData/password, value: ` + password + `}]`, "values of a Secret"},
		{"JSON", `[{op: copy, from: /data, path: /metadata/annotations}]`, "values of a Secret"},
		{"JSON", `[{op: move, from: /stringData/password, path: /type}]`, "values of a Secret"},
		{"Merge", `{metadata: null}`, "patch.metadata: Invalid"},
		{"Merge", `{metadata: {name: other}}`, "patch.metadata.name: Forbidden"},
		{"Merge", `{metadata: {namespace: kube-system}}`, "patch.metadata.namespace: Forbidden"},
		{"Merge", `{kind: null}`, "patch.kind: Forbidden"},
		{"Merge", `{apiVersion: example.com/v1}`, "patch.apiVersion: Forbidden"},
		{"Strategic", `{metadata: {annotations: {flotilla.dev/owner: ClusterBundle/x}}}`, "for Flotilla or the member"},
		{"Strategic", `{metadata: {resourceVersion: "1"}}`, "for Flotilla or the member"},
	} {
		expectError(t, validate(t, patched(secret, c.patchType, c.patch)).ToAggregate(), c.want)
	}
}

func TestAHostSecretCannotBeReadByAPatch(t *testing.T) {
	fields := `fromHost: [{apiVersion: v1, kind: Secret, labelSelector: {}}], ` + patched("", "JSON", `[{op: copy, from: /stringData, path: /metadata/labels}]`)
	expectError(t, validate(t, fields).ToAggregate(), "spec.overrides[0].patch[0]: Forbidden")
	_, err := compile(t, fields, secret).Render(nil, eu, nil, nil)
	expectError(t, err, "values of a Secret")
}

func TestAPatchThatFailsNamesTheObjectAndTheOverride(t *testing.T) {
	for _, c := range []struct{ resource, patchType, patch, want string }{
		{settings, "JSON", `[{op: remove, path: /data/c}]`, "ConfigMap shop/settings: override fit: "},
		{settings, "JSON", `[{op: replace, path: /apiVersion, value: example.com/v1}]`, "may not change the group"},
		{settings, "JSON", `[{op: add, path: /metadata/labels, value: {flotilla.dev/hub: other}}]`, "may not set /metadata/labels/flotilla.dev~1hub"},
		{settings, "Merge", `{metadata: {namespace: other}}`, "may not change the group"},
		{settings, "Merge", `{metadata: {labels: 1}}`, "leaves metadata.labels invalid"},
		{settings, "Strategic", `{$patch: delete}`, "leaves apiVersion invalid"},
		{widget, "Strategic", `{spec: {list: [{name: a, $patch: delete}]}}`, "only on built-in kinds"},
		{deployment, "Strategic", `{spec: {template: {spec: {containers: [{image: x}]}}}}`, "merge key"},
		{deployment, "Strategic", `{spec: {template: {spec: {containers: [{name: {}}, {name: {}}]}}}}`, "does not fit"},
		{secret, "Strategic", `{stringData: {$patch: nonsense, password: ` + password + `}}`, "withheld"},
	} {
		objects, err := compile(t, patched(c.resource, c.patchType, c.patch)).Render(nil, eu, nil, nil)
		if expectError(t, err, c.want); objects != nil || !errors.As(err, new(*template.Error)) {
			t.Errorf("%s: got %d objects and a %T", c.patch, len(objects), err)
		}
	}
}

func FuzzNoPatchChangesAnIdentityOrAMark(f *testing.F) {
	f.Add(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"${{ cluster.name }}"}]}}}}`, uint8(0))
	f.Add(`{"metadata":{"labels":null}}`, uint8(1))
	f.Add(`[{"op":"move","from":"/spec/selector/matchLabels","path":"/metadata/labels"},{"op":"test","path":"/a","value":null}]`, uint8(2))
	f.Fuzz(func(t *testing.T, patch string, n uint8) {
		in := input(t, `substitute: true, `+patched(deployment, "Merge", "{}"))
		in.Content.Overrides[0].Patch.Raw = []byte(patch)
		in.Content.Overrides[0].Type = []v1alpha1.PatchType{v1alpha1.PatchStrategic, v1alpha1.PatchMerge, v1alpha1.PatchJSON}[n%3]
		template, err := template.Compile(in)
		if err != nil {
			return
		}
		objects, err := template.Render(nil, eu, nil, nil)
		if err != nil {
			return
		}
		content := objects[0].Content()
		if m, errs := manifest.Identify(content, "shop", nil); len(errs) > 0 || m.ID.String() != "Deployment.apps shop/web" ||
			manifest.Text(content, "metadata", "labels", v1alpha1.LabelHub) != marks.Hub {
			t.Errorf("got %s", objects[0].Body)
		}
	})
}
