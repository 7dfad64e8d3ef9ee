package apiserver

import (
	"net/http"
	"strings"

	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Proxy passes the request of a user on to a member.
type Proxy interface {
	Serve(w http.ResponseWriter, r *http.Request, member string)
}

// withProxy takes the requests for memberclusters/proxy once they have been authorized. They go past the gates of the
// API, because the server neither holds nor decodes their bodies.
func withProxy(api http.Handler, proxy Proxy) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		// The whole path counts. With a namespace in it, a right in that namespace would have been enough.
		if info == nil || info.Name == "" || !strings.HasPrefix(r.URL.Path+"/", v1alpha1.ProxyPath(info.Name)+"/") {
			api.ServeHTTP(w, r)
			return
		}
		proxy.Serve(w, r, info.Name)
	})
}
