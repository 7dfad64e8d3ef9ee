package e2e

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var accountsResource = corev1.SchemeGroupVersion.WithResource("serviceaccounts")

func chartFolder(t *testing.T, name string) string {
	t.Helper()
	folder, err := filepath.Abs(filepath.Join("testdata", "charts", name))
	must(t, err)
	return folder
}

// chartSpec returns the field charts, with one chart called app that is packed from a folder, and has some more fields.
func chartSpec(t *testing.T, folder, fields string) string {
	t.Helper()
	archive, err := source.Chart(folder)
	must(t, err)
	return fmt.Sprintf("charts: [{name: app, archive: %q, %s}]\n", base64.StdEncoding.EncodeToString(archive), fields)
}

func appChart(t *testing.T, values string) string {
	t.Helper()
	return chartSpec(t, chartFolder(t, "app"), "values: {"+values+"}")
}

// chartOf returns the folder of a new chart that has one template.
func chartOf(t *testing.T, template string) string {
	t.Helper()
	sh := &shell{dir: t.TempDir()}
	sh.write(t, "Chart.yaml", "{apiVersion: v2, name: mine, version: 1.0.0}")
	sh.write(t, "templates/all.yaml", template)
	return sh.dir
}

// withHelm gives a shell the real helm, and the folder of the tests' charts as $CHARTS.
func (s *shell) withHelm(t *testing.T) *shell {
	t.Helper()
	helm, err := fleet.Tool("helm", "")
	must(t, err)
	return s.with("HELM", helm).with("CHARTS", chartFolder(t, "")).with("HELM_CACHE_HOME", t.TempDir()).with("HELM_CONFIG_HOME", t.TempDir())
}

// serveCharts packs the chart app in two versions, has helm make an index of them, and serves that folder to the user "reader" with a password.
func serveCharts(t *testing.T, sh *shell, password string) *httptest.Server {
	t.Helper()
	sh.run(t, `mkdir repo; for version in 1.0.0 1.1.0+build; do "$HELM" package "$CHARTS/app" --version $version -d repo; done; "$HELM" repo index repo`)
	files := http.FileServer(http.Dir(filepath.Join(sh.dir, "repo")))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, given, _ := r.BasicAuth(); password != "" && (user != "reader" || given != password) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		files.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

// offer makes or changes an Integration for one namespace, whose Secret has some data. Both have the name of that namespace.
func (h *hub) offer(t *testing.T, namespace, url string, data map[string]string) {
	t.Helper()
	var keys []string
	for key, value := range data {
		keys = append(keys, fmt.Sprintf("%q: %q", key, value))
	}
	kubectlApply(t, h.Host, fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: %[1]s, namespace: flotilla-system}
stringData: {%[3]s}
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata: {name: %[1]s}
spec:
  type: ChartRepository
  url: %[2]s
  secretRef: {name: %[1]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
`, namespace, url, strings.Join(keys, ", ")))
	t.Cleanup(func() {
		mustBeDeleted(t, h.api.Integrations().Delete(context.Background(), namespace, metav1.DeleteOptions{}))
	})
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func passwordIn(t *testing.T, member *fleet.Cluster, namespace string) string {
	t.Helper()
	secret, err := member.Client.CoreV1().Secrets(namespace).Get(t.Context(), "app", metav1.GetOptions{})
	must(t, err)
	return string(secret.Data["password"])
}

// recordsOf returns the names of the Secrets that hold the records of a namespace's Bundles in a member.
func recordsOf(t *testing.T, member *fleet.Cluster, namespace string) (names []string) {
	t.Helper()
	list, err := member.Client.CoreV1().Secrets("flotilla-system").List(t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.LabelRecord})
	must(t, err)
	for _, secret := range list.Items {
		if strings.Contains(secret.Name, "."+namespace+".") {
			names = append(names, secret.Name)
		}
	}
	return names
}

// writesFor matches the hub's writes into a namespace, and those to the records of its Bundles.
func writesFor(namespace string) func(fleet.Request) bool {
	return func(r fleet.Request) bool { return r.IsWrite() && strings.Contains(r.Path, namespace) }
}

func (o object) expectAbsent() {
	o.t.Helper()
	if _, err := o.cluster.Dynamic.Resource(o.resource).Namespace(o.namespace).Get(o.t.Context(), o.name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		o.t.Errorf("in %s: %s %s is there, or cannot be read: %v", o.cluster.Name, o.resource.Resource, o.name, err)
	}
}

// letPodsRun gives the pods of a Job or a Deployment that wait for fleet.BadImage an image that starts.
func letPodsRun(t *testing.T, member *fleet.Cluster, namespace, selector string) {
	t.Helper()
	eventually(t, func() error {
		out, err := member.Kubectl(t.Context(), "set", "image", "pods", "-n", namespace, "-l", selector, "*=works")
		if err == nil && out == "" {
			err = fmt.Errorf("no pod has %s", selector)
		}
		return err
	})
}

// history is what has happened to some kinds of objects in one namespace of eu-1.
type history struct {
	mu    sync.Mutex
	steps []step
}

type step struct {
	version int
	text    string
}

// watchHistory notes each object that is created (+) or deleted (-), and each ConfigMap that is changed (~).
func watchHistory(t *testing.T, namespace string, resources ...schema.GroupVersionResource) *history {
	t.Helper()
	h := &history{}
	for _, resource := range resources {
		changes, err := shared.Member("eu-1").Dynamic.Resource(resource).Namespace(namespace).Watch(t.Context(), metav1.ListOptions{})
		must(t, err)
		go func() {
			for event := range changes.ResultChan() {
				o, ok := event.Object.(*unstructured.Unstructured)
				if !ok || o.GetName() == "kube-root-ca.crt" || event.Type == watch.Modified && (o.GetKind() != "ConfigMap" || o.GetDeletionTimestamp() != nil) {
					continue
				}
				version, _ := strconv.Atoi(o.GetResourceVersion())
				h.mu.Lock()
				h.steps = append(h.steps, step{version, map[watch.EventType]string{watch.Added: "+", watch.Modified: "~", watch.Deleted: "-"}[event.Type] + o.GetName()})
				h.mu.Unlock()
			}
		}()
	}
	return h
}

// inOrder gives the steps in the order in which the member stored them.
func (h *history) inOrder() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var texts []string
	for _, s := range slices.SortedFunc(slices.Values(h.steps), func(a, b step) int { return cmp.Compare(a.version, b.version) }) {
		texts = append(texts, s.text)
	}
	return strings.Join(texts, " ")
}

// String is inOrder, but that deletions which follow each other are sorted.
func (h *history) String() string {
	texts := strings.Fields(h.inOrder())
	for end := range texts {
		for i := end; i > 0 && texts[i][0] == '-' && texts[i-1][0] == '-' && texts[i] < texts[i-1]; i-- {
			texts[i], texts[i-1] = texts[i-1], texts[i]
		}
	}
	return strings.Join(texts, " ")
}

func (h *history) awaitEnd(t *testing.T, want string) {
	t.Helper()
	eventually(t, func() error {
		if got := h.inOrder(); !strings.HasSuffix(got, want) {
			return fmt.Errorf("the member saw\n%s\nwhich is to end with\n%s", got, want)
		}
		return nil
	})
}

func (h *history) await(t *testing.T, want string) {
	t.Helper()
	eventually(t, func() error {
		if got := h.String(); got != want {
			return fmt.Errorf("the member saw\n%s\nwant\n%s", got, want)
		}
		return nil
	})
}
