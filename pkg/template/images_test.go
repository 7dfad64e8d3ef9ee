package template

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestAnImageIsSetWhereverAPodOrAPathNamesItsRepository(t *testing.T) {
	all := images{{repository: "docker.io/library/web", pin: ":1@d", paths: []manifest.Pointer{{"spec", "all", "*"}}}}
	// A dollar sign stands where the tag and digest belong.
	for given, want := range map[string]string{
		`containers: [{image: "web:0"}, {image: web-proxy}, {image: r.example/web}]`: `containers: [{image: "web$"}, {image: web-proxy}, {image: r.example/web}]`,
		`jobTemplate: {spec: {initContainers: [{image: "docker.io/web@old"}]}}`:      `jobTemplate: {spec: {initContainers: [{image: "docker.io/web$"}]}}`,
		`volumes: [{image: {reference: web}}, {name: other}]`:                        `volumes: [{image: {reference: "web$"}}, {name: other}]`,
		`all: [web, other, 1], image: web`:                                           `all: ["web$", other, 1], image: web`,
	} {
		parse := func(spec string) (object map[string]any) {
			if err := yaml.Unmarshal([]byte("spec: {"+spec+"}"), &object); err != nil {
				t.Fatal(err)
			}
			return object
		}
		got := parse(given)
		if err := all.set(nil, manifest.Manifest{Content: got}); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(parse(strings.ReplaceAll(want, "$", ":1@d")), got); diff != "" {
			t.Errorf("%s: %s", given, diff)
		}
	}
}
