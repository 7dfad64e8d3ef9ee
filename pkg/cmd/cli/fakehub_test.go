package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// fakeHub serves some Bundles of the namespace shop, which never change. It takes every write, and stores none.
type fakeHub struct {
	bundles []v1alpha1.Bundle
	members []v1alpha1.MemberCluster
	// preview answers a request for one.
	preview func(posted *v1alpha1.Bundle) v1alpha1.Preview

	mu        sync.Mutex
	refreshed []string
}

// run runs a command line against the hub, and returns all that it has printed.
func (h *fakeHub) run(t *testing.T, stdin, commandLine string) (output string, code int) {
	t.Helper()
	server := httptest.NewServer(h.routes(t))
	defer server.Close()
	out, errOut, code := offline(t, stdin, "flotilla "+commandLine+" -n shop --server "+server.URL)
	return out + errOut, code
}

func (h *fakeHub) routes(t *testing.T) http.Handler {
	const api = "/apis/" + v1alpha1.GroupName + "/v1alpha1"
	const bundles = api + "/namespaces/shop/bundles"
	routes := http.NewServeMux()
	handle := func(pattern, kind string, answer func(*http.Request) any) {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("watch") {
				<-r.Context().Done()
				return
			}
			object, err := toGeneric(answer(r))
			if err != nil {
				t.Error(err)
			}
			object["apiVersion"] = v1alpha1.SchemeGroupVersion.String()
			object["kind"] = kind
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(object) // It fails only if the command has ended.
		})
	}
	named := func(r *http.Request) any {
		i := slices.IndexFunc(h.bundles, func(b v1alpha1.Bundle) bool { return b.Name == r.PathValue("name") })
		return h.bundles[i]
	}
	handle("GET "+bundles+"/{name}", "Bundle", named)
	handle("PATCH "+bundles+"/{name}", "Bundle", named)
	handle("GET "+bundles, "BundleList", func(*http.Request) any { return v1alpha1.BundleList{Items: h.bundles} })
	handle("GET "+api+"/memberclusters", "MemberClusterList", func(*http.Request) any {
		return v1alpha1.MemberClusterList{Items: h.members}
	})
	handle("POST "+bundles+"/{name}/preview", "Preview", func(r *http.Request) any {
		posted := &v1alpha1.Bundle{}
		body, _ := io.ReadAll(r.Body) // A body that is cut short does not decode.
		if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, posted); err != nil {
			t.Error(err)
		}
		return h.preview(posted)
	})
	handle("POST "+bundles+"/{name}/refresh", "Refresh", func(r *http.Request) any {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.refreshed = append(h.refreshed, r.PathValue("name"))
		return v1alpha1.Refresh{Request: 1}
	})
	handle("POST "+bundles+"/{name}/rollback", "Rollback", func(*http.Request) any {
		return v1alpha1.Rollback{Revision: 1}
	})
	return routes
}

// storedBundle returns a Bundle that is Ready in the member eu-1, and whose first refresh is done.
func storedBundle(name string) v1alpha1.Bundle {
	b := v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: "1", Labels: map[string]string{"team": "shop"},
	}}
	b.Spec.Placement.Clusters = []string{"eu-1"}
	b.Status.Revision = 1
	b.Status.Clusters = []v1alpha1.ClusterStatus{{Name: "eu-1", Revision: 1, State: v1alpha1.StateReady}}
	b.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	b.Status.Refresh = &v1alpha1.RefreshStatus{Requested: 1, Observed: 1}
	return b
}

// bundleText returns the manifest of such a Bundle. metadata and spec are further fields.
func bundleText(name, metadata, spec string) string {
	return "---\n{apiVersion: federation.flotilla.dev/v1alpha1, kind: Bundle, metadata: {name: " + name + ", " +
		metadata + "}, spec: {placement: {clusters: [eu-1]}, " + spec + "}}\n"
}

// previewIn returns a preview in which a member keeps the Bundle, with some changes.
func previewIn(member string, changes ...v1alpha1.ObjectPreview) v1alpha1.Preview {
	cluster := v1alpha1.ClusterPreview{Name: member, Change: v1alpha1.PlacementKeep, Objects: changes}
	return v1alpha1.Preview{Clusters: []v1alpha1.ClusterPreview{cluster}}
}

func noChange(*v1alpha1.Bundle) v1alpha1.Preview { return previewIn("eu-1") }
