package helm

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestARenderEqualsThatOfHelmTemplate(t *testing.T) {
	helm := strings.TrimSpace(string(must(exec.Command("../../../hack/tools.sh", "helm").Output())(t)))
	folder := t.TempDir()
	for _, home := range []string{"HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"} {
		t.Setenv(home, folder)
	}
	t.Setenv("KUBECONFIG", os.DevNull)
	must(exec.Command(helm, "package", "testdata/parent", "-d", folder).Output())(t)
	packed := filepath.Join(folder, "parent-1.2.3.tgz")
	archive := must(os.ReadFile(packed))(t)

	for name, c := range map[string]struct {
		values  string
		upgrade bool
		objects int
		failure string
	}{
		"defaults":   {values: "{}", objects: 5},
		"an upgrade": {values: "{}", upgrade: true, objects: 5},
		"a condition and a tag": {
			values: "{second: {enabled: true, colour: green}, tags: {extras: true}}", objects: 7,
		},
		"a global":                  {values: "{global: {region: eu}}", objects: 5},
		"a null and a large number": {values: "{labels: {tier: null, more: 'yes'}, size: 12000000}", objects: 5},
		"the chart's schema":        {values: "{size: 0}", failure: "/size"},
		"a subchart's schema":       {values: "{first: {colour: pink}}", failure: "/colour"},
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.Command(helm, "template", "shop", packed, "--namespace=prod", "--values=-",
				"--include-crds", "--skip-tests",
				"--kube-version=v1.31.2", "--api-versions=example.com/v1/Gadget")
			command.Stdin = strings.NewReader(c.values)
			if c.upgrade {
				command.Args = append(command.Args, "--is-upgrade")
			}
			printed, err := command.CombinedOutput()
			output := Render(archive, &chart.Request{
				Name: "shop", Namespace: "prod", Revision: 1, Upgrade: c.upgrade,
				Values:       must(yaml.YAMLToJSON([]byte(c.values)))(t),
				Capabilities: chart.Capabilities{KubernetesVersion: "v1.31.2", APIs: "example.com/v1/Gadget v1"},
			}, func(string) {})
			if c.failure != "" {
				ours := cmp.Or(output.Failure, &chart.Failure{})
				if !strings.Contains(string(printed), c.failure) || !strings.Contains(ours.Message, c.failure) {
					t.Fatalf("helm says %s, and the render %+v; both are to name %s", printed, ours, c.failure)
				}
				return
			}
			if err != nil || output.Failure != nil {
				t.Fatalf("helm ends with %v: %s\nand the render with %v", err, printed, output.Failure)
			}
			var want, got []string
			for text := range strings.SplitSeq("\n"+string(printed), "\n---\n") {
				want = append(want, string(must(yaml.YAMLToJSON([]byte(text)))(t)))
			}
			for _, document := range output.Documents {
				got = append(got, string(document.JSON))
			}
			diff := gocmp.Diff(slices.DeleteFunc(want, func(text string) bool { return text == "null" }), got)
			if diff != "" || len(got) != c.objects {
				t.Errorf("%d objects, want %d (-helm +ours):\n%s", len(got), c.objects, diff)
			}
		})
	}
}

func TestNumbersArePrintedAsHelmPrintsThoseOfAFileAndOfSet(t *testing.T) {
	helm := strings.TrimSpace(string(must(exec.Command("../../../hack/tools.sh", "helm").Output())(t)))
	archive := charttest.Of(`value: "{{ .Values.file }} {{ .Values.set }} {{ .Values.list }}"`)
	packed := filepath.Join(t.TempDir(), "app.tgz")
	if err := os.WriteFile(packed, archive, 0o600); err != nil {
		t.Fatal(err)
	}
	command := exec.Command(helm, "template", packed, "--values=-", "--set=set=20240115,list[0]=9007199254740993")
	command.Stdin = strings.NewReader("file: 20240115")
	command.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}
	printed := string(must(command.Output())(t))
	output := Render(archive, &chart.Request{
		Values: []byte(`{"file":20240115,"set":20240115,"list":[9007199254740993]}`), Integers: []string{"/set", "/list/0"},
	}, func(string) {})
	if got := valueOf(t, output, "all.yaml"); !strings.Contains(printed, got) {
		t.Errorf("Helm prints %s, and the render has %s", printed, got)
	}
}
