package sampler

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	hubfake "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/fake"
	listers "github.com/flotilla-dev/flotilla/staging-apis/client/listers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// directoryWith has the Integration "metrics", whose Secret names a tenant of Mimir.
func directoryWith(t *testing.T, handler http.HandlerFunc) *call.Directory {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	metrics := &v1alpha1.Integration{ObjectMeta: metav1.ObjectMeta{Name: "metrics"}, Spec: v1alpha1.IntegrationSpec{
		Type: v1alpha1.IntegrationPrometheus, SecretRef: &v1alpha1.SecretReference{Name: "mimir"},
	}}
	objects := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	_ = objects.Add(metrics)
	_ = objects.Add(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "hub", Name: "mimir"},
		Data: map[string][]byte{
			"url": []byte(server.URL + "/sesame-path"), "token": []byte("sesame"), "header.X-Scope-OrgID": []byte("shop"),
		},
	})
	return &call.Directory{
		API:          hubfake.NewSimpleClientset(metrics).FederationV1alpha1().Integrations(),
		Integrations: listers.NewIntegrationLister(objects),
		Secrets:      corelisters.NewSecretLister(objects).Secrets("hub"),
	}
}

func answerWith(w http.ResponseWriter, fields string) {
	fmt.Fprintf(w, `{%s "status": "success", "data": {"resultType": "scalar", "result": [1, "0.5"]}}`, fields)
}

func TestAnAnswerThatMayBeIncompleteGivesNoSeries(t *testing.T) {
	for fields, want := range map[string]string{
		`"warnings": ["store eu is down"],`: `[] the answer may be incomplete: the server warns "store eu is down"`,
		`"isPartial": true,`:                "[] the answer may be incomplete: the server marks it as partial",

		`"warnings": [], "isPartial": false,`:                         "[{ 0.5}] <nil>",
		`"infos": ["PromQL info: metric might not be a counter"],`:    "[{ 0.5}] <nil>",
		`"warnings": ["PromQL info: metric might not be a counter"],`: "[{ 0.5}] <nil>",
	} {
		directory := directoryWith(t, func(w http.ResponseWriter, _ *http.Request) { answerWith(w, fields) })
		if got := strings.TrimSpace(fmt.Sprintln(ask(t.Context(), directory, "metrics", "", "up"))); got != want {
			t.Errorf("%s gives %s, want %s", fields, got, want)
		}
	}
}

func TestAQueryCarriesTheHeadersOfTheSecret(t *testing.T) {
	directory := directoryWith(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Scope-OrgID") != "shop" {
			http.Error(w, "no org id", http.StatusUnauthorized)
			return
		}
		answerWith(w, "")
	})
	if series, err := ask(t.Context(), directory, "metrics", "", "up"); err != nil || len(series) != 1 {
		t.Errorf("got %v, %v", series, err)
	}
}

func TestNoErrorQuotesTheSecretThoughTheServerDoes(t *testing.T) {
	for _, c := range []struct {
		code   int
		format string
	}{
		{http.StatusBadRequest, `{"status": "error", "errorType": "bad_data", "error": %q}`},
		{http.StatusUnprocessableEntity, `{"status": "error", "errorType": "other", "error": %q}`},
		{http.StatusOK, `{"status": "success", "data": {"resultType": "vector", "result": []}, "warnings": [%q]}`},
	} {
		directory := directoryWith(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(c.code)
			fmt.Fprintf(w, c.format, r.URL.Path+" "+r.Header.Get("Authorization")+" "+r.Header.Get("X-Scope-OrgID"))
		})
		_, err := ask(t.Context(), directory, "metrics", "", "up")
		if !strings.Contains(fmt.Sprint(err), "/(hidden)/api/v1/query Bearer (hidden) (hidden)") {
			t.Errorf("a %d gives %v", c.code, err)
		}
	}
}
