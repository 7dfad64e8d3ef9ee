package build

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	lfs       = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
	encrypted = "ENC[AES256_GCM,data:aGk=,iv:aGk=,tag:aGk=,type:str]"
)

func asUTF16(t *testing.T, text string) string {
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	encoded, err := encoder.String(strings.ReplaceAll(text, "\n", "\r\n"))
	check(t, err)
	return encoded
}

func TestAFolderGivesTheSameBytesHoweverItsFilesAreArranged(t *testing.T) {
	clean := buildApp(t, sources.Files{"app/all.yaml": configMap("a") + "---\n" + configMap("b") + "---\n" + configMap("c")})
	lived := buildApp(t, sources.Files{
		"app/z.YML":                 asUTF16(t, configMap("a")),
		"app/inner/b.json":          `{"metadata": {"name": "b"}, "kind": "ConfigMap", "apiVersion": "v1"}`,
		"app/inner/loop":            sources.Link(".."),
		"app/shared":                sources.Link("../common"),
		"common/c.yaml":             sources.Link("c.txt"),
		"common/c.txt":              "\uFEFF" + configMap("c"),
		"app/README.md":             "# app",
		"app/logo.png":              lfs,
		"app/film.mp4":              oversized,
		"app/values.yaml":           "replicas: 3\n",
		"app/.sops.yaml":            "{",
		"app/.github/ci.yaml":       "kind: workflow",
		"app/inner/db.example.yaml": "{",
		"app/tests/a/b.yaml":        "{",
		"app/vendor":                submodule,
	}, "*.example.yaml", "tests/**/*.yaml", "/vendor/")
	if got := namesOf(t, lived); got != "a b c" || !bytes.Equal(clean.Data, lived.Data) {
		t.Errorf("got %s, want %s", lived.Data, clean.Data)
	}
	got := fmt.Sprint(lived.Positions, lived.Warnings)
	want := "[app/z.YML:1 app/inner/b.json:1 app/shared/c.yaml:1] [left out app/values.yaml, which holds no Kubernetes objects]"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestABadFileStallsTheFolderWithItsLine(t *testing.T) {
	secret := "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n  password: " + encrypted + "\n"
	for name, c := range map[string]struct{ file, text, want string }{
		"syntax":        {"b.yaml", "a: b\nc: hunter2: d\n", "app/b.yaml:2: not valid YAML"},
		"conflict":      {"b.yaml", configMap("b") + "<<<<<<< HEAD\ndata: {}\n=======\n", "app/b.yaml:"},
		"ambiguous":     {"b.yaml", "spec:\n  replicas: 1\n", "app/b.yaml:1: apiVersion: Required"},
		"object twice":  {"b.yaml", "# copy\n" + configMap("a"), "app/b.yaml:2: ConfigMap a is also in app/a.yaml:1"},
		"SOPS":          {"b.yaml", secret, "app/b.yaml:5: is encrypted with SOPS"},
		"SOPS, UTF-16":  {"b.yaml", asUTF16(t, secret), "app/b.yaml:5: is encrypted with SOPS"},
		"LFS":           {"b.yaml", lfs, "app/b.yaml:1: is a pointer of Git LFS"},
		"submodule":     {"vendor", submodule, "app/vendor: is a submodule"},
		"too large":     {"b.yaml", oversized, "app/b.yaml: is larger than"},
		"link out":      {"b.yaml", sources.Link("../../app/a.yaml"), "app/b.yaml: leads out of the repository"},
		"absolute link": {"more", sources.Link("/app"), "app/more: leads out of the repository"},
		"dangling link": {"more", sources.Link("../renamed"), "app/more: is not in the repository; the link app/more"},
		"circle":        {"more", sources.Link("more"), "app/more: is a link that leads in circles"},
		"chart":         {"web/Chart.yaml", "name: web", "app/web/Chart.yaml: this folder is a Helm chart; name it"},
		"overlay":       {"eu/kustomization.yaml", "{}", "app/eu/kustomization.yaml: this folder is a kustomization; give it"},
		"misspelt":      {"Kustomization.yaml", "{}", "app/Kustomization.yaml: this folder is a kustomization; rename"},
	} {
		t.Run(name, func(t *testing.T) {
			wantFault(t, buildApp(t, sources.Files{"app/a.yaml": configMap("a"), "app/" + c.file: c.text}), c.want)
		})
	}
}

func TestAFolderWithNothingToDeliverIsAFault(t *testing.T) {
	hook := configMap("a") + "  annotations: {helm.sh/hook: test}\n"
	wantFault(t, buildApp(t, sources.Files{"renamed/a.yaml": configMap("a")}), "app: is not in the repository")
	wantFault(t, buildApp(t, sources.Files{"app": submodule}), "app: is a submodule")
	wantFault(t, buildApp(t, sources.Files{"app/README.md": "", "app/a.yaml": ""}), "app: holds no Kubernetes objects")
	wantFault(t, buildApp(t, sources.Files{"app/a.yaml": hook}), "app: holds no Kubernetes objects")
	wantFault(t, buildApp(t, sources.Files{"app/a.yaml": configMap("a")}, "*"), "app: holds no Kubernetes objects")
	wantFault(t, buildApp(t, sources.Files{"app/a.yaml": configMap("a")}, "[a"), "app: each pattern of exclude has")
}

func TestAFolderWithTooManyObjectsIsRefused(t *testing.T) {
	files := sources.Files{"app/z.yaml": "{ this is never read"}
	for i := range manifest.MaxObjects + 1 {
		files[fmt.Sprintf("app/%d.yaml", i)] = configMap(fmt.Sprint("c", i))
	}
	wantFault(t, buildApp(t, files), "app: has more than 5000 objects")
}

func TestOnlyAChangeToWhatWasReadNeedsABuild(t *testing.T) {
	files := sources.Files{
		"plain/a.yaml":            configMap("a"),
		"plain/b.yaml":            sources.Link("../base/b.yaml"),
		"plain/README.md":         "",
		"app/kustomization.yaml":  "resources: [../base]",
		"base/kustomization.yaml": "resources: [b.yaml]",
		"base/b.yaml":             configMap("b"),
		"broken/a.yaml":           "{",
	}
	for _, c := range []struct {
		folder, file, text string
		runs               int
	}{
		{"plain", "other/a.yaml", "a", 0},
		{"plain", "plain/README.md", "# plain", 0},
		{"plain", "plain/a.yaml", configMap("c"), 1},
		{"plain", "plain/inner/c.yaml", configMap("c"), 1},
		{"plain", "plain/b.yaml", sources.Link("a.yaml"), 1},
		{"plain", "base/b.yaml", configMap("c"), 1},
		{"app", "base/unlisted.yaml", configMap("c"), 0},
		{"app", "base/b.yaml", configMap("c"), 1},
		{"app", "base/kustomization.yml", "{}", 1},
		{"broken", "other/a.yaml", "a", 0},
		{"broken", "broken/a.yaml", configMap("a"), 1},
		{"missing", "other/a.yaml", "a", 0},
		{"missing", "missing/a.yaml", configMap("a"), 1},
	} {
		target := Target{Kind: Folder, Path: c.folder}
		earlier := new(testBuilder).build(t, treeOf(t, files), target, nil)
		changed := maps.Clone(files)
		changed[c.file] = c.text
		var b testBuilder
		later := b.build(t, treeOf(t, changed), target, earlier)
		fresh := new(testBuilder).build(t, treeOf(t, changed), target, nil)
		if b.runs != c.runs || !bytes.Equal(later.Data, fresh.Data) || later.Faults.Error() != fresh.Faults.Error() {
			t.Errorf("%s after a change to %s: %d runs give %s%v", c.folder, c.file, b.runs, later.Data, later.Faults)
		}
	}
}

func TestABuildIsSentLittleOfALargeRepository(t *testing.T) {
	files := sources.Files{
		"app/kustomization.yaml":      "resources: [../lib/base]",
		"lib/base/kustomization.yaml": "resources: [a.yaml]",
		"lib/base/a.yaml":             configMap("a"),
	}
	for i := range 5000 {
		files[fmt.Sprintf("lib/%d/notes.txt", i)] = rand.Text()
	}
	var b testBuilder
	built := b.build(t, treeOf(t, files), Target{Kind: Folder, Path: "./app/"}, nil)
	if namesOf(t, built) != "a" || b.runs != 2 || b.sent > 4000 {
		t.Errorf("%d runs were sent %d bytes", b.runs, b.sent)
	}
	// The top folder is too large to be sent with its content, so that is asked for.
	built = b.build(t, treeOf(t, files), Target{Kind: Folder, Path: "/", Exclude: []string{"kustomization.yaml"}}, nil)
	if got := namesOf(t, built); got != "a" {
		t.Errorf("the top folder gives %q", got)
	}
}

func TestAPatternWithASlashAtItsEndLeavesOutOnlyFolders(t *testing.T) {
	files := sources.Files{
		"app/test-db.yaml": configMap("db"), "app/tests/a.yaml": configMap("a"), "app/inner/b.yaml": configMap("b"),
	}
	for pattern, want := range map[string]string{"test*/": "b db", "*/": "db", "test*": "b"} {
		if got := namesOf(t, buildApp(t, files, pattern)); got != want {
			t.Errorf("without %s there are %q, want %q", pattern, got, want)
		}
	}
}

func TestAFileOfValuesGivesJSON(t *testing.T) {
	top := treeOf(t, sources.Files{
		"prod.yaml": asUTF16(t, "b: yes\na: {c: 1}\n"), "list.yaml": "\n- a", "secrets.yaml": "a: b\nc: " + encrypted,
	})
	values := func(path string) *Built { return new(testBuilder).build(t, top, Target{Kind: Values, Path: path}, nil) }
	if got := string(values("prod.yaml").Data); got != `{"a":{"c":1},"b":true}` {
		t.Errorf("got %s", got)
	}
	wantFault(t, values("list.yaml"), "list.yaml:2: values must be a map")
	wantFault(t, values("secrets.yaml"), "secrets.yaml:2: is encrypted with SOPS")
	wantFault(t, values("gone.yaml"), "gone.yaml: is not in the repository")
	wantFault(t, values("../prod.yaml"), "../prod.yaml: must be a path within the repository")
}

func BenchmarkFolder(b *testing.B) {
	for _, kind := range []string{"plain", "kustomize"} {
		for _, count := range []int{20, 200, 2000} {
			b.Run(fmt.Sprint(kind, "/", count), func(b *testing.B) {
				files := sources.Files{}
				kustomization := "namespace: shop\nresources:\n"
				for i := range count {
					files[fmt.Sprintf("app/%d.yaml", i)] = configMap(fmt.Sprint("c", i)) + "data: {a: " + rand.Text() + "x}\n"
					kustomization += fmt.Sprintf("- %d.yaml\n", i)
				}
				if kind == "kustomize" {
					files["app/kustomization.yaml"] = kustomization
				}
				top := treeOf(b, files)
				b.ReportAllocs()
				for b.Loop() {
					if built := new(testBuilder).build(b, top, Target{Kind: Folder, Path: "app"}, nil); built.Faults != nil {
						b.Fatal(built.Faults)
					}
				}
			})
		}
	}
}
