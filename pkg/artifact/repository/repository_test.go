package repository

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	hostfake "k8s.io/client-go/kubernetes/fake"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	hubfake "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/fake"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAVersionIsFoundInAnyFormOfIndex(t *testing.T) {
	const helms = "apiVersion: v1\nentries:\n  app-two:\n  - {version: 1.0.0, urls: [other.tgz]}\n  app:\n  - version: 2.0.0\n    urls: [new.tgz]\n\n  - version: v1.0.0\n    urls:\n    - app.tgz\n  z: []\n"
	commented := strings.Replace(helms, "\n\n", "\n  # Earlier versions\n", 1)
	largeFromWindows := strings.ReplaceAll(helms, "\n", "\r\n") + "# " + strings.Repeat("x", maxParsedBytes)
	for index, want := range map[string]string{
		commented:                               "app.tgz",
		largeFromWindows:                        "app.tgz",
		helms:                                   "app.tgz",
		strings.ReplaceAll(helms, "\n", "\r\n"): "app.tgz",
		helms + "# " + strings.Repeat("x", maxParsedBytes):                                           "app.tgz",
		`{"entries": {"app": [{"version": "1.0.0", "urls": ["app.tgz"]}]}}`:                          "app.tgz",
		"entries:\n    \"app\":\n        - {version: 1.0.0, urls: [app.tgz]}":                        "app.tgz",
		"entries:\n  a:\n  - {urls: &shared [app.tgz]}\n  app:\n  - {version: 1.0.0, urls: *shared}": "app.tgz",
		"entries: {app: [{version: 1.0.0}, {version: 3.0.0}]}":                                       "does not have that version",
		"entries: {}":          "no chart of that name",
		"<html>Sign in</html>": "not the index",
	} {
		if entry, err := findEntry([]byte(index), "app", "1.0.0"); !strings.Contains(fmt.Sprint(entry.URLs, err), want) {
			t.Errorf("%.100q gives %v, %v; want %s", index, entry.URLs, err, want)
		}
	}
}

func TestCredentialsStayWithTheServerOfTheirIntegration(t *testing.T) {
	archive := charttest.Of("a: b")
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if header := r.Header.Get("Authorization"); header != "" {
			t.Errorf("%s came with %s", r.URL, header)
		}
		_, _ = w.Write(archive)
	}))
	defer storage.Close()
	repository := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer sesame":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/index.yaml":
			fmt.Fprintf(w, "entries: {app: [{version: 1.0.0, urls: [%s/listed]}, {version: 2.0.0, urls: [moved]}, {version: 3.0.0, urls: [loop]}]}", storage.URL)
		case r.URL.Path == "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		default:
			http.Redirect(w, r, storage.URL+"/redirected", http.StatusFound)
		}
	}))
	defer repository.Close()
	hub := hubfake.NewSimpleClientset(&v1alpha1.Integration{ObjectMeta: metav1.ObjectMeta{Name: "charts"}, Spec: v1alpha1.IntegrationSpec{
		Type: v1alpha1.IntegrationChartRepository, URL: repository.URL, SecretRef: &v1alpha1.SecretReference{Name: "token"},
	}})
	host := hostfake.NewClientset(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "hub", Name: "token"}, Data: map[string][]byte{"token": []byte("sesame\n")}})
	fetcher := NewFetcher(hub.FederationV1alpha1().Integrations(), host.CoreV1(), "hub", false)
	for version, want := range map[string]string{"1.0.0": chart.Digest(archive), "2.0.0": chart.Digest(archive), "3.0.0": "redirects more than 5 times"} {
		got, err := fetcher.Fetch(t.Context(), manifest.Owner{Name: "app"}, artifact.Source{Repository: repository.URL, Name: "app", Version: version})
		if !strings.Contains(fmt.Sprint(chart.Digest(got), err), want) {
			t.Errorf("%s: got %d bytes and %v, want %s", version, len(got), err, want)
		}
	}
}
