package apiserver

import (
	"net/http"

	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Entrance serves the request of a member's agent. If it returns an error, it has written nothing.
type Entrance interface {
	Open(w http.ResponseWriter, r *http.Request, member string) error
}

// withTunnels passes on the requests for tunnels once they have been authorized. A
// tunnel is no object, so it is neither stored nor in discovery.
func withTunnels(api http.Handler, entrance Entrance) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		if info == nil || info.Resource != tunnel.Resource || r.URL.Path != tunnel.Path(info.Name) {
			api.ServeHTTP(w, r)
			return
		}
		if err := entrance.Open(w, r, info.Name); err != nil {
			responsewriters.ErrorNegotiated(err, codecs, v1alpha1.SchemeGroupVersion, w, r)
		}
	})
}
