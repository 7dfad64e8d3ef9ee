package forge

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

func startServer(t *testing.T) *sources.Server {
	server, err := sources.StartServer(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server
}

func open(t *testing.T, kind Kind, server *sources.Server, secret map[string][]byte, apps *Apps) *Statuses {
	t.Helper()
	statuses, err := OpenStatuses(kind, sources.Access(t, server.URL+"/shop/web.git", secret), apps)
	if err != nil {
		t.Fatal(err)
	}
	return statuses
}

func TestEachForgeIsToldInItsOwnWords(t *testing.T) {
	for kind, states := range map[Kind][]string{
		GitHub: {"pending", "pending", "failure", "success"},
		GitLab: {"pending", "failed", "success"},
		Gitea:  {"pending", "pending", "failure", "success"},
	} {
		server := startServer(t)
		statuses := open(t, kind, server, server.Secret(), NewApps(clocktesting.NewFakeClock(time.Now())))
		for _, state := range []State{Pending, Pending, Failed, Succeeded} {
			description := "web\n😀" + strings.Repeat("é", 300)
			status := Status{Commit: "3f2a", Context: "flotilla/hub/shop", State: state, Description: description}
			if err := statuses.Set(t.Context(), status); err != nil {
				t.Errorf("%s, %s: %v", kind, state, err)
			}
		}
		var want []sources.CommitStatus
		for _, state := range states {
			want = append(want, sources.CommitStatus{
				Forge: string(kind), Project: "shop/web", Commit: "3f2a", Context: "flotilla/hub/shop", State: state,
				Description: "web \uFFFD" + strings.Repeat("é", 132) + "...",
			})
		}
		if diff := cmp.Diff(want, server.Forge.Statuses()); diff != "" {
			t.Error(diff)
		}
	}
}

// This test sends no request.
func TestTheAPIFollowsFromTheRepository(t *testing.T) {
	for _, c := range []struct {
		kind                    Kind
		repository, given, want string
	}{
		{GitHub, "https://github.com/shop/web.git", "", "https://api.github.com shop/web"},
		{GitHub, "ssh://git@ssh.github.com:443/shop/web", "", "https://api.github.com shop/web"},
		{GitHub, "https://github.com.example.com/shop/web", "", "https://github.com.example.com/api/v3 shop/web"},
		{GitLab, "ssh://git@example.com:2222/a/b/web.git", "", "https://example.com/api/v4 a/b/web"},
		{GitLab, "https://example.com/lab/a/web.git", "https://example.com/lab/api/v4/\n", "https://example.com/lab/api/v4 a/web"},
		{Gitea, "http://example.com:3000/shop/web.git", "", "http://example.com:3000/api/v1 shop/web"},
	} {
		a, err := openAPI(c.kind, sources.Access(t, c.repository, map[string][]byte{keyAPI: []byte(c.given)}), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := a.base.String() + " " + a.project; got != c.want {
			t.Errorf("%s: got %s, want %s", c.repository, got, c.want)
		}
	}
}

func TestALimitOnTheRateIsToldFromARefusal(t *testing.T) {
	server := startServer(t)
	clock := clocktesting.NewFakeClock(time.Unix(1_000_000, 0))
	statuses := open(t, GitHub, server, server.Secret(), NewApps(clock))
	for _, c := range []struct {
		code    int
		headers map[string]string
		want    string
	}{
		{403, map[string]string{"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1000120"}, "wait 2m0s"},
		{429, map[string]string{"RateLimit-Remaining": "0", "RateLimit-Reset": "1000030"}, "wait 30s"},
		{403, map[string]string{"Retry-After": "7"}, "wait 7s"},
		{429, map[string]string{"Retry-After": "999999"}, "wait 1h0m0s"},
		{429, nil, "wait 1m0s"},
		{403, map[string]string{"X-RateLimit-Remaining": "12", "X-RateLimit-Reset": "1000120"}, "lasts true"},
		{301, map[string]string{"Location": "/elsewhere"}, "lasts true"},
		{409, nil, "lasts false"},
		{502, nil, "lasts false"},
	} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			for name, value := range c.headers {
				w.Header().Set(name, value)
			}
			http.Error(w, r.Header.Get("Authorization"), c.code)
		})
		err := statuses.Set(t.Context(), Status{Commit: "3f2a", State: Pending})
		var got string
		if limited, ok := errors.AsType[*RateLimited](err); ok {
			got = fmt.Sprint("wait ", limited.Wait)
		}
		if refused, ok := errors.AsType[*Refused](err); ok {
			got = fmt.Sprint("lasts ", refused.Lasts())
		}
		if got != c.want || strings.Contains(fmt.Sprint(err), server.Password) {
			t.Errorf("%d with %v: got %q (%v), want %s", c.code, c.headers, got, err, c.want)
		}
	}
}

func TestAnAppsTokenIsKeptOnlyForItsKey(t *testing.T) {
	server := startServer(t)
	apps := NewApps(clocktesting.NewFakeClock(time.Now()))
	mark := func(owner *sources.Server) error {
		secret, err := owner.Forge.AppSecret()
		if err != nil {
			t.Fatal(err)
		}
		secret["ca.crt"] = server.CA
		return open(t, GitHub, server, secret, apps).Set(t.Context(), Status{Commit: "3f2a", State: Succeeded})
	}
	if err := errors.Join(mark(server), mark(server)); err != nil || server.Forge.AppTokens() != 1 {
		t.Errorf("got %d tokens, %v", server.Forge.AppTokens(), err)
	}
	// The App of another server has the same ID, and another key.
	if err := mark(startServer(t)); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with another key: %v", err)
	}
}
