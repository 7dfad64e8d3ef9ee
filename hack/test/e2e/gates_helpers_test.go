package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// gateMember sets a member's spec.changes, given as YAML, until the test ends.
func (h *hub) gateMember(t *testing.T, name, changes string) {
	t.Helper()
	h.amendMember(t, name, "spec: {changes: null}", "spec: {changes: null}")
	h.amendMember(t, name, "spec: {changes: "+changes+"}", "spec: {changes: null}")
}

func freezeUntil(end time.Time) string {
	return fmt.Sprintf(`{freezes: [{from: "2020-01-01T00:00:00Z", until: %q, reason: holidays}]}`, end.UTC().Format(time.RFC3339))
}

// shellOf returns the shell of a new user who has some ClusterRoles in a namespace, and some everywhere.
func (h *hub) shellOf(t *testing.T, user, namespace string, there, everywhere []string) *shell {
	t.Helper()
	for _, role := range there {
		kubectl(t, h.Host, "create", "rolebinding", uniqueName(t), "-n", namespace, "--clusterrole", role, "--user", user)
	}
	for _, role := range everywhere {
		kubectl(t, h.Host, "create", "clusterrolebinding", uniqueName(t), "--clusterrole", role, "--user", user)
	}
	_, kubeconfig, err := h.Host.User(user)
	must(t, err)
	sh := newShell(t, kubeconfig).with("NS", namespace)
	sh.until(t, "kubectl auth can-i get bundles.federation.flotilla.dev -n $NS")
	return sh
}

// letter is one request that a receiver got.
type letter struct {
	header http.Header
	body   string
	at     time.Time
}

// receiver stands for the server of a Webhook or of Slack.
type receiver struct {
	*httptest.Server
	mu      sync.Mutex
	letters []letter
}

// newReceiver has answer deal with each request, which it is given with its number.
func newReceiver(t *testing.T, answer func(w http.ResponseWriter, r *http.Request, number int)) *receiver {
	r := &receiver{}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // One that is cut short matches nothing.
		r.mu.Lock()
		r.letters = append(r.letters, letter{request.Header, string(body), time.Now()})
		number := len(r.letters)
		if r.mu.Unlock(); answer != nil {
			answer(w, request, number)
		}
	}))
	t.Cleanup(func() {
		r.CloseClientConnections()
		r.Close()
	})
	return r
}

// with returns the letters that hold all of some texts.
func (r *receiver) with(texts ...string) []letter {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.letters), func(l letter) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(l.body, text) })
	})
}

func (r *receiver) await(t *testing.T, count int, texts ...string) (letters []letter) {
	t.Helper()
	eventually(t, func() error {
		if letters = r.with(texts...); len(letters) < count {
			return fmt.Errorf("%d letters have %q, want %d; all are %v", len(letters), texts, count, r.with())
		}
		return nil
	})
	return letters
}

// addWebhook has a URL told about the Bundles of a namespace, in letters signed with the key "key".
func (h *hub) addWebhook(t *testing.T, namespace, url string) (name string) {
	t.Helper()
	name = uniqueName(t)
	kubectlApply(t, h.Host, fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: %[1]s, namespace: flotilla-system}
stringData: {url: %[2]q, signingKey: key}
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata: {name: %[1]s}
spec:
  type: Webhook
  secretRef: {name: %[1]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[3]s}}
`, name, url, namespace))
	t.Cleanup(func() {
		mustBeDeleted(t, h.api.Integrations().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	return name
}

// startPrometheus has a real one scrape what expose writes.
func (h *hub) startPrometheus(t *testing.T, rules string, expose func(io.Writer)) *fleet.Prometheus {
	t.Helper()
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		expose(w)
	}))
	t.Cleanup(target.Close)
	prometheus, err := h.StartPrometheus(t.Context(), target.Listener.Addr().String(), rules)
	must(t, err)
	t.Cleanup(prometheus.Stop)
	return prometheus
}

// firing returns a line with the name and the summary of each alert that fires.
func firing(ctx context.Context, prometheus *fleet.Prometheus) (lines string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, prometheus.URL+"/api/v1/alerts", nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct {
		Data struct {
			Alerts []struct {
				State               string
				Labels, Annotations map[string]string
			}
		}
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	for _, alert := range answer.Data.Alerts {
		if alert.State == "firing" {
			lines += alert.Labels["alertname"] + ": " + alert.Annotations["summary"] + "\n"
		}
	}
	return lines, err
}
