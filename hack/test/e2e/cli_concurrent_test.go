package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

func TestApplyListsWhatItDropsOfAnEditThatCameInBetween(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("kept", "1"), aConfigMap("mine", "1")))

	// The CLI reaches the host through this server, which lets somebody else edit just ahead of its write.
	host, err := url.Parse(shared.Host.Config.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(host)
	proxy.Transport, err = rest.TransportFor(shared.Host.Config)
	must(t, err)
	otherEdit := sync.OnceFunc(func() {
		spec := specOf(onOne, aConfigMap("kept", "1"), aConfigMap("mine", "1"), aConfigMap("theirs", "1"))
		if err := shared.tryBundle(t.Context(), namespace, "app", spec); err != nil {
			t.Error(err)
		}
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			otherEdit()
		}
		proxy.ServeHTTP(w, r)
	}))
	defer server.Close()

	sh := newShell(t, shared.Host.Kubeconfig).with("NS", namespace)
	sh.write(t, "kept.yaml", aConfigMap("kept", "1"))
	sh.write(t, "kubeconfig", `{apiVersion: v1, kind: Config, current-context: host,
  contexts: [{name: host, context: {cluster: host}}], clusters: [{name: host, cluster: {server: "`+server.URL+`"}}]}`)
	sh.run(t, "flotilla apply app -n $NS -f kept.yaml --kubeconfig kubeconfig",
		"loses 1 of its 2 objects", "edited by somebody else", "loses 2 of its 3 objects", namespace+"/theirs", "configured")
}
