package chaos

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// outage is a way in which a repository fails until healed is closed.
type outage struct {
	name      string
	intercept func(healed <-chan struct{}) sources.Interceptor
}

var outages = []outage{
	{"answers 503", answer(http.StatusServiceUnavailable)},
	{"answers 404", answer(http.StatusNotFound)},
	{"refuses the password", answer(http.StatusUnauthorized)},
	{"is silent", keepSilent},
	{"trickles", trickle},
	{"trickles", trickle},
	{"hangs up halfway", halve(true)},
	{"sends half of each answer as if it were whole", halve(false)},
}

func answer(code int) func(<-chan struct{}) sources.Interceptor {
	return func(<-chan struct{}) sources.Interceptor {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) }
	}
}

func keepSilent(healed <-chan struct{}) sources.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-healed:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// trickle sends an answer a few bytes at a time, so that it is out of date when it has arrived.
func trickle(healed <-chan struct{}) sources.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		for piece := range slices.Chunk(sendHeader(w, r, next), 16) {
			if _, err := w.Write(piece); err != nil {
				return
			}
			w.(http.Flusher).Flush()
			select {
			case <-healed:
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
}

func halve(hangUp bool) func(<-chan struct{}) sources.Interceptor {
	return func(<-chan struct{}) sources.Interceptor {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			body := sendHeader(w, r, next)
			_, _ = w.Write(body[:len(body)/2]) // The answer is broken either way.
			if hangUp {
				w.(http.Flusher).Flush()
				panic(http.ErrAbortHandler)
			}
		}
	}
}

// sendHeader gets the true answer to a request, sends its header, and returns its body. It promises no length for that.
func sendHeader(w http.ResponseWriter, r *http.Request, next http.Handler) []byte {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	if r.Method != http.MethodHead {
		w.Header().Del("Content-Length")
	}
	w.WriteHeader(whole.Code)
	return whole.Body.Bytes()
}

// troubleGit has the Git server fail, and gives the hub a reason to call it.
func (r *run) troubleGit(ctx context.Context) error {
	if err := r.trouble("the Git server", r.sources.git.Intercept); err != nil {
		return err
	}
	return r.commitEdit(ctx)
}

// troubleRegistry does the same with the registry.
func (r *run) troubleRegistry(ctx context.Context) error {
	if err := r.trouble("the registry", r.sources.interceptRegistry); err != nil {
		return err
	}
	return pick(r, []step{r.publishImage, r.publishChart})(ctx)
}

func (r *run) trouble(server string, intercept func(sources.Interceptor)) error {
	if r.troubled[server] != nil {
		return errNoTarget
	}
	chosen, healed := pick(r, outages), make(chan struct{})
	r.note("%s %s", server, chosen.name)
	intercept(chosen.intercept(healed))
	r.troubled[server] = func() {
		intercept(nil)
		close(healed)
	}
	return nil
}

func (r *run) healSomeSource(ctx context.Context) error {
	if len(r.troubled) == 0 {
		return errNoTarget
	}
	r.healSource(pick(r, slices.Sorted(maps.Keys(r.troubled))))
	return r.mayRefresh(ctx, stagingApp)
}

func (r *run) healSource(server string) {
	r.note("heal %s", server)
	r.troubled[server]()
	delete(r.troubled, server)
}
