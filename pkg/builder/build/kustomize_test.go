package build

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// overlay has a folder "app" that uses most of what kustomize can do.
var overlay = sources.Files{
	"app/kustomization.yaml": `namespace: shop
namePrefix: eu-
resources: [../current, extra.json]
components: [../components/scale]
labels: [{pairs: {region: eu}, includeSelectors: true}]
images: [{name: web, newTag: "2.0"}]
patches:
- path: patch.yaml
- target: {kind: Service}
  patch: |-
    - {op: add, path: /spec/type, value: NodePort}
patchesStrategicMerge:
- "{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {a: b}}}"
replacements: [{path: replacement.yaml}]
transformers: [annotate.yaml]
configMapGenerator:
- {name: settings, behavior: merge, files: [windows.ini, logo=logo@2x.png]}
secretGenerator:
- {name: db, envs: [.env], literals: [user=shop]}
`,
	"app/extra.json":         `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web"}}]}`,
	"app/patch.yaml":         "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {containers: [{name: web, args: [eu]}]}}}\n",
	"app/replacement.yaml":   "source: {kind: Service}\ntargets: [{select: {kind: Deployment}, fieldPaths: [spec.template.spec.containers.0.args.0]}]\n",
	"app/annotate.yaml":      "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: a}\npath: annotation.yaml\n",
	"app/annotation.yaml":    "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: web, annotations: {c: d}}\n",
	"app/windows.ini":        "a=1\r\nb=2\r\n",
	"app/logo@2x.png":        "\x89PNG\x00\xff",
	"app/.env":               "password=hunter2\n",
	"app/unlisted.yaml":      "{",
	"current":                sources.Link("bases/v1"),
	"bases/v1/Kustomization": "resources: [web.yaml]\nconfigMapGenerator: [{name: settings, literals: [a=b]}]\n",
	"bases/v1/web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: &labels {app: web}}
spec:
  template:
    metadata: {labels: *labels}
    spec:
      containers: [{name: web, image: web, envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: db}}]}]
---
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
apiVersion: example.com/v1
kind: Point
metadata: {name: p}
spec: {x: 1.0, y: 0x10, on: yes, when: 2024-01-02}
`,
	"components/scale/kustomization.yml": "kind: Component\nreplicas: [{name: web, count: 3}]\n",
}

func TestAKustomizationGivesWhatTheKustomizeProgramDoes(t *testing.T) {
	dir := t.TempDir()
	check(t, overlay.Write(dir))
	want := buildApp(t, sources.Files{"app/all.yaml": runTool(t, dir, "kustomize", "build", "app")})
	if names := namesOf(t, want); len(strings.Fields(names)) != 6 {
		t.Fatalf("kustomize gives %s", names)
	}
	fromWindows := maps.Clone(overlay)
	for _, file := range []string{"app/kustomization.yaml", "app/patch.yaml", "bases/v1/web.yaml"} {
		fromWindows[file] = asUTF16(t, overlay[file])
	}
	for _, files := range []sources.Files{overlay, fromWindows} {
		got := buildApp(t, files)
		if diff := cmp.Diff(string(want.Data), string(got.Data)); diff != "" {
			t.Errorf("%v\n%s", got.Faults, diff)
		}
	}
}

func TestAKustomizationsSchemaReachesNoOtherBuild(t *testing.T) {
	const object = "apiVersion: example.com/v1\nkind: Menu\nmetadata: {name: m}\ndishes: "
	files := sources.Files{
		"app/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.yaml}]\n",
		"app/a.yaml":             object + "[{name: first}]",
		"app/patch.yaml":         object + "[{name: second}]",
		"app/schema.json": `{"definitions": {"Menu": {"type": "object",
			"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Menu"}],
			"properties": {"dishes": {"type": "array", "items": {"type": "object"},
				"x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "name"}}}}}`,
	}
	withSchema := maps.Clone(files)
	withSchema["app/kustomization.yaml"] += "openapi: {path: schema.json}\n"
	for i, files := range []sources.Files{files, withSchema, files} {
		built := buildApp(t, files)
		if merged := strings.Contains(string(built.Data), "first"); merged != (i == 1) || built.Faults != nil {
			t.Errorf("build %d gives %s%v", i, built.Data, built.Faults)
		}
	}
}

func TestABadKustomizationStallsWithItsLine(t *testing.T) {
	const at = "app/kustomization.yaml:2: "
	secret := "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2}\n"
	plugin := "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: a}\npath: "
	for name, c := range map[string]struct{ line, b, want string }{
		// No build gets as far as a connection, and these names could not be resolved.
		"remote base":      {"components: [https://hunter2@example.invalid/a/b]", "", at + "a kustomization may name nothing remote"},
		"short remote":     {"bases: [git@example.invalid:a/b]", "", at + "a kustomization may name nothing remote"},
		"remote input":     {"configMapGenerator: [{name: c, files: [k=http://example.invalid/a]}]", "", at + "a kustomization may name nothing"},
		"remote by plugin": {"transformers: [b.yaml]", plugin + "http://example.invalid/a", "app/b.yaml:1: a kustomization may name nothing"},
		"plugin":           {"generators: [b.yaml]", "apiVersion: viaduct.ai/v1\nkind: ksops\nmetadata: {name: a}", "app/b.yaml:1: ksops is a plugin"},
		"Helm":             {"helmCharts: [{name: web}]", "", at + "kustomize may not run Helm"},
		"outside":          {"bases: [../../app]", "", at + "../../app is outside the repository"},
		"beside":           {"bases: [../other/c.yaml]", "", at + "kustomize reads no file outside the folder"},
		"missing":          {"bases: [gone.yaml]", "", at + "app/gone.yaml is not in the repository"},
		"plain folder":     {"bases: [../other]", "", at + "the folder other has no kustomization.yaml"},
		"itself":           {"bases: [.]", "", at + "the kustomization in app includes itself"},
		"misspelt":         {"patchs: []", "", at + `invalid Kustomization: json: unknown field "patchs"`},
		"key twice":        {"resources: [b.yaml]", "", at + `the key "resources" was already given`},
		"syntax":           {"bases: [b.yaml]", "a: b\nc: d: e\n", "app/b.yaml:2: not valid YAML"},
		"no object":        {"bases: [b.yaml]", "# values\nreplicas: 3\n", "app/b.yaml:2: expected a Kubernetes object"},
		"number":           {"bases: [b.yaml]", configMap("b") + "data: {a: 1}\n", "app/b.yaml:1: ConfigMap b, as kustomize builds it: data[a] must be text"},
		"submodule":        {"bases: [b.yaml/base]", submodule, "app/b.yaml: is a submodule"},
		"SOPS":             {"secretGenerator: [{name: s, envs: [b.yaml]}]", "a=b\nc=" + encrypted, "app/b.yaml:2: is encrypted with SOPS"},
		"LFS":              {"configMapGenerator: [{name: c, files: [b.yaml]}]", lfs, "app/b.yaml:1: is a pointer of Git LFS"},
		"no target":        {"patches: [{path: b.yaml}]", secret, "app/kustomization.yaml:1: kustomize: no resource matches"},
		"bad patch":        {"patches: [{patch: 'password: hunter2'}]", "", "app/kustomization.yaml:1: kustomize: "},
		"bad literal":      {"secretGenerator: [{name: s, literals: [hunter2]}]", "", at + "a literal must have the form"},
		"in a base":        {"bases: [../twice]", "", "twice/kustomization.yaml:1: kustomize: merging resources from 'b.yaml'"},
	} {
		t.Run(name, func(t *testing.T) {
			built := buildApp(t, sources.Files{
				"app/kustomization.yaml":   "resources: [a.yaml]\n" + c.line + "\n",
				"app/a.yaml":               configMap("a"),
				"app/b.yaml":               c.b,
				"other/c.yaml":             configMap("c"),
				"twice/kustomization.yaml": "resources: [a.yaml, b.yaml]",
				"twice/a.yaml":             configMap("c"),
				"twice/b.yaml":             configMap("c"),
			})
			wantFault(t, built, c.want)
		})
	}
	files := sources.Files{"app/kustomization.yaml": "resources: [a.yaml]", "app/a.yaml": configMap("a")}
	wantFault(t, buildApp(t, files, "a.*"), "app/a.yaml: is excluded, but the kustomization names it")
	files["app/a.yaml"] = "# nothing\n"
	wantFault(t, buildApp(t, files), "app: holds no Kubernetes objects")
}
