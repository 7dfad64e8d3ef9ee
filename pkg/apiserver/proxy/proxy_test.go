package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const kubeconfig = `{"clusters":[{"name":"m","cluster":{"server":%q,"insecure-skip-tls-verify":true}}],
"users":[{"name":"m","user":{"token":%q}}],"contexts":[{"name":"m","context":{"cluster":"m","user":"m"}}]}`

// world is a proxy between a stand-in for the host and one for the member edge.
type world struct {
	url string
	// rechecks and lifetimes are the clocks of the streams and of the connections.
	rechecks, lifetimes *clocktesting.FakeClock
	connects            atomic.Int32

	mu sync.Mutex
	facts
}

// facts are what a test can change.
type facts struct {
	// cluster is the stored member. The cache always has an open one.
	cluster                  *v1alpha1.MemberCluster
	token                    string
	hostRefuses              bool
	hasEmergencyVerb         bool
	storageIsFull            bool
	memberRefuses            bool
	reviewsFail              bool
	memberIgnoresImpersonate bool
}

func openMember() *v1alpha1.MemberCluster {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
	return &v1alpha1.MemberCluster{
		Spec:   v1alpha1.MemberClusterSpec{Proxy: &v1alpha1.Proxy{}},
		Status: v1alpha1.MemberClusterStatus{ID: "id", Conditions: []metav1.Condition{ready}},
	}
}

func newWorld(t *testing.T) *world {
	w := &world{
		rechecks: clocktesting.NewFakeClock(time.Now()), lifetimes: clocktesting.NewFakeClock(time.Now()),
		facts: facts{cluster: openMember(), token: "first"},
	}
	edge := httptest.NewUnstartedServer(http.HandlerFunc(w.serveAsMember))
	edge.EnableHTTP2 = true
	edge.StartTLS()
	t.Cleanup(edge.Close)
	connect := func(ctx context.Context, _ *v1alpha1.MemberCluster) (*member.Cluster, error) {
		w.connects.Add(1)
		route := member.Kubeconfig{Data: fmt.Appendf(nil, kubeconfig, edge.URL, w.now().token)}
		return member.Connect(ctx, route, member.Options{Inflight: 1, StreamBuffer: streamBuffer})
	}
	p := &Proxy{
		host: w, members: w, limits: newLimits(), clock: w.rechecks,
		connections: newConnections(t.Context(), connect, w.lifetimes),
	}
	dana := &user.DefaultInfo{Name: "dana", Groups: []string{"system:masters"}}
	hub := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		p.Serve(answer, r.WithContext(request.WithUser(r.Context(), dana)), "edge")
	}))
	t.Cleanup(hub.Close)
	w.url = hub.URL + v1alpha1.ProxyPath("edge")
	return w
}

func (w *world) now() facts {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.facts
}

func (w *world) change(edit func(*facts)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cluster = w.cluster.DeepCopy()
	edit(&w.facts)
}

func (w *world) cached(string) *v1alpha1.MemberCluster { return openMember() }

func (w *world) stored(context.Context, string) (*v1alpha1.MemberCluster, error) {
	return w.now().cluster, nil
}

func (w *world) storeStatus(_ context.Context, cluster *v1alpha1.MemberCluster) error {
	if w.now().storageIsFull {
		return errors.New("the storage is full")
	}
	w.change(func(f *facts) { f.cluster.Status = cluster.Status })
	return nil
}

func (w *world) Authorize(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	lacksVerb := a.GetVerb() == v1alpha1.VerbEmergency && !w.now().hasEmergencyVerb
	if lacksVerb || w.now().hostRefuses {
		return authorizer.DecisionNoOpinion, "", nil
	}
	return authorizer.DecisionAllow, "", nil
}

func (w *world) serveAsMember(answer http.ResponseWriter, r *http.Request) {
	now := w.now()
	caller := r.Header.Get("Impersonate-User")
	if now.memberIgnoresImpersonate {
		caller = "the hub"
	}
	if r.Header.Get("Authorization") != "Bearer "+now.token {
		answer.WriteHeader(http.StatusUnauthorized)
		return
	}
	switch path.Base(r.URL.Path) {
	case "kube-system":
		fmt.Fprint(answer, `{"metadata":{"uid":"id"}}`)
	case "selfsubjectreviews":
		fmt.Fprintf(answer, `{"status":{"userInfo":{"username":%q}}}`, caller)
	case "selfsubjectaccessreviews":
		if now.reviewsFail {
			answer.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprintf(answer, `{"status":{"allowed":%t}}`, !now.memberRefuses)
	case "moved":
		answer.Header().Set("Set-Cookie", "a=b")
		http.Redirect(answer, r, "/elsewhere", http.StatusFound)
	case "proxy":
		answer.(http.Flusher).Flush()
		<-r.Context().Done()
	default:
		fmt.Fprint(answer, caller, r.Header["Impersonate-Group"])
	}
}

func (w *world) open(t *testing.T, method, path string) *http.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, w.url+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func (w *world) expect(t *testing.T, method, path string, code int, text string) http.Header {
	t.Helper()
	response := w.open(t, method, path)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != code || !strings.Contains(string(body), text) {
		t.Errorf("%s %s: got %d %q, %v; want %d %q", method, path, response.StatusCode, body, err, code, text)
	}
	return response.Header
}

func TestRequestsShareAConnectionUntilItIsOldOrRefused(t *testing.T) {
	w := newWorld(t)
	const asDana = "flotilla:user:dana[flotilla:group:system:masters]"
	w.expect(t, http.MethodGet, pod, http.StatusOK, asDana)
	w.expect(t, http.MethodPut, pod, http.StatusOK, asDana)
	w.lifetimes.Step(connectionLasts)
	w.expect(t, http.MethodGet, pod, http.StatusOK, asDana)

	w.change(func(f *facts) { f.token = "rotated" })
	header := w.expect(t, http.MethodPut, pod, http.StatusBadGateway, "refuses the hub's credential")
	if header.Get("Retry-After") == "" {
		t.Error("the client is not told to try again")
	}
	w.expect(t, http.MethodPut, pod, http.StatusOK, asDana)
	if got := w.connects.Load(); got != 3 {
		t.Errorf("%d connections were made, want 3", got)
	}
}

func TestAMemberThatIgnoresImpersonationGetsNoRequest(t *testing.T) {
	w := newWorld(t)
	w.change(func(f *facts) { f.memberIgnoresImpersonate = true })
	w.expect(t, http.MethodGet, pod, http.StatusBadGateway, "ignores whom the hub impersonates")
}

func TestAMemberCannotRedirectItsCallerOrRunAPageOnTheHost(t *testing.T) {
	header := newWorld(t).expect(t, http.MethodGet, "/moved", http.StatusFound, "")
	if header.Get("Location")+header.Get("Set-Cookie") != "" || header.Get("Content-Security-Policy") != "sandbox" {
		t.Errorf("got %v", header)
	}
}

func TestAGateHoldsBeforeTheCacheKnowsOfIt(t *testing.T) {
	w := newWorld(t)
	w.change(func(f *facts) { f.cluster.Spec.Paused = true })
	w.expect(t, http.MethodPut, pod, http.StatusForbidden, "edge is paused")
	w.expect(t, http.MethodGet, pod, http.StatusOK, "dana")
}

func TestWhoeverPassesAClosedGateIsPutInTheMembersStatus(t *testing.T) {
	w := newWorld(t)
	expectEntries := func(after string, want int) {
		t.Helper()
		entries := w.now().cluster.Status.ProxyEmergencies
		if len(entries) != want || want > 0 && entries[want-1].User != "dana" {
			t.Errorf("after %s the status has %v, want %d entries", after, entries, want)
		}
	}
	write := func() { w.expect(t, http.MethodPut, pod, http.StatusOK, "dana") }
	w.change(func(f *facts) { f.hasEmergencyVerb = true })
	write()
	stream := w.open(t, http.MethodGet, pod+"/proxy")
	defer stream.Body.Close()
	awaitCheck := func() {
		for !w.rechecks.HasWaiters() {
			time.Sleep(time.Millisecond)
		}
	}
	awaitCheck()
	w.change(func(f *facts) { f.cluster.Spec.Paused = true })
	w.expect(t, http.MethodGet, pod, http.StatusOK, "dana")
	expectEntries("a write at an open gate, and a read at a closed one", 0)

	w.rechecks.Step(recheckInterval)
	awaitCheck()
	expectEntries("a session has outlasted the open gate", 1)
	write()
	expectEntries("a write a moment later", 1)
	for range 2 * validation.MaxProxyEmergencies {
		w.rechecks.Step(emergencyLasts)
		awaitCheck()
		write()
	}
	expectEntries("hours of writes", validation.MaxProxyEmergencies)

	w.change(func(f *facts) {
		f.cluster.Status.ProxyEmergencies = nil
		f.storageIsFull = true
	})
	write()
}

func TestAStreamEndsWhenItsCallerLosesTheRight(t *testing.T) {
	for name, test := range map[string]struct {
		lose   func(*facts)
		checks int
	}{
		"in the host":        {func(f *facts) { f.hostRefuses = true }, 1},
		"in the member":      {func(f *facts) { f.memberRefuses = true }, 1},
		"by a gate":          {func(f *facts) { f.cluster.Spec.Paused = true }, 1},
		"with the proxy":     {func(f *facts) { f.cluster.Spec.Proxy = nil }, 1},
		"to another cluster": {func(f *facts) { f.cluster.Status.ID = "other" }, 1},
		"or may have":        {func(f *facts) { f.reviewsFail = true }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			stream := w.open(t, http.MethodGet, pod+"/proxy").Body //nolint:bodyclose // The next line does.
			defer stream.Close()
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				_, _ = io.Copy(io.Discard, stream) // It is broken off.
			}()
			// isOpen waits until the stream either ends or waits for its next check.
			isOpen := func() bool {
				for !w.rechecks.HasWaiters() {
					select {
					case <-ended:
						return false
					case <-time.After(time.Millisecond):
					}
				}
				return true
			}

			// It outlasts its connection's time, and a check that it passes.
			w.lifetimes.Step(connectionLasts)
			for check := 0; check <= test.checks; check++ {
				if !isOpen() {
					t.Fatalf("it has ended after %d checks", check)
				}
				if check == 1 {
					w.change(test.lose)
				}
				w.rechecks.Step(recheckInterval)
			}
			if isOpen() {
				t.Error("it is still open")
			}
		})
	}
}
