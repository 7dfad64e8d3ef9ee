package simulated

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Requests notes what a member is sent, for a unit test, and can make it fail. It spells a
// request as a verb and the end of its path: "apply settings", "list secrets", "dryrun web".
type Requests struct {
	mu     sync.Mutex
	seen   []string
	faults map[string]http.HandlerFunc
}

// Record starts to note the member's requests. It must be called before any is sent.
func (m *Member) Record() *Requests {
	m.requests = &Requests{faults: map[string]http.HandlerFunc{}}
	return m.requests
}

// Take returns the requests since the last call that have one of the verbs, in order.
func (r *Requests) Take(verbs ...string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	hasOtherVerb := func(request string) bool { return !slices.Contains(verbs, strings.Fields(request)[0]) }
	taken := slices.DeleteFunc(r.seen, hasOtherVerb)
	r.seen = nil
	return taken
}

// Before sets a function to call ahead of each request with this spelling. A nil function removes it.
// If the function is one that Fail returned, the member does not see the request.
func (r *Requests) Before(request string, handle http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[request] = handle
}

// Fail returns a function for Before that answers with an error.
func Fail(code int, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		failure := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false)
		failure.ErrStatus.Message = message
		_, body := encodeError(failure)
		answer(w, code, body)
	}
}

// intercept notes a request, and reports whether it has been answered.
func (r *Requests) intercept(w http.ResponseWriter, request *http.Request) bool {
	verb := strings.ToLower(request.Method)
	query := request.URL.Query()
	switch {
	case query.Has("dryRun"):
		verb = "dryrun"
	case query.Has("watch"):
		verb = "watch"
	case query.Has("labelSelector"):
		verb = "list"
	case query.Has("force"):
		verb = "apply"
	}
	spelt := verb + " " + path.Base(request.URL.Path)
	r.mu.Lock()
	r.seen = append(r.seen, spelt)
	handle := r.faults[spelt]
	r.mu.Unlock()
	if handle != nil {
		handle(w, request)
	}
	return w.Header().Get("Content-Length") != ""
}
