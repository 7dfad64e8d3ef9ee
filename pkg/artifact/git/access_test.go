package git

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

func TestEachKindOfCredentialSignsIn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit(sources.Files{"a": "1"})
	app, err := f.server.Forge.AppSecret()
	f.check(err)
	for _, secret := range []map[string][]byte{{"token": []byte(f.server.Password + "\n")}, app, app} {
		secret["ca.crt"] = f.server.CA
		f.access.Secret = secret
		f.fetch(nil)
	}
	if got := f.server.Forge.AppTokens(); got != 1 {
		t.Errorf("the App has asked for %d tokens", got)
	}
	for want, secret := range map[string]map[string][]byte{
		"401 Unauthorized to the credentials of Integration source": {"ca.crt": f.server.CA, "token": []byte("wrong")},
		"an Integration's secretRef gives them":                     {"ca.crt": f.server.CA},
		"a GitHub App needs the keys":                               {"githubAppID": app["githubAppID"]},
		"certificate":                                               {"token": []byte(f.server.Password)},
	} {
		f.access.Secret = secret
		_, err := f.tryFetch(nil)
		wantError(t, err, want)
	}
}

func TestPlainHTTPNeedsAnIntegrationThatAllowsIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit(sources.Files{"a": "1"})
	// The interceptor is how a test gets at the server's handler.
	handlers := make(chan http.Handler, 1)
	f.server.Intercept(func(_ http.ResponseWriter, _ *http.Request, next http.Handler) { handlers <- next })
	_, err := f.tryFetch(nil)
	wantError(t, err, "not that of a Git repository")
	plain := httptest.NewServer(<-handlers)
	defer plain.Close()

	f.access = sources.Access(t, plain.URL+"/shop/web.git", f.server.Secret())
	_, err = f.tryFetch(nil)
	wantError(t, err, "by http:// if an Integration has that URL")
	f.access.PlainHTTP = true
	f.fetch(nil)
}

func TestARedirectIsFollowedWithoutTakingTheCredentialsElsewhere(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit(sources.Files{"a": "1"})
	redirectTo := func(base string) {
		f.server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Path == "/old.git/info/refs" {
				http.Redirect(w, r, base+"/shop/web.git/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	f.access = sources.Access(t, f.server.URL+"/old.git", f.server.Secret())
	redirectTo(f.server.URL)
	f.fetch(nil)

	other := newFixture(t)
	other.commit(sources.Files{"a": "2"})
	other.server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s %s has the credentials", r.Method, r.URL)
		}
		r.SetBasicAuth(other.server.Username, other.server.Password)
		next.ServeHTTP(w, r)
	})
	redirectTo(other.server.URL)
	f.fetch(nil)

	// No Integration has this name for the other server.
	redirectTo(strings.Replace(other.server.URL, "127.0.0.1", "localhost", 1))
	_, err := f.tryFetch(nil)
	wantError(t, err, "neither public nor that of an Integration")
}

func TestAServersTroubleIsExplained(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "90")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, err := f.tryFetch(nil)
	if busy, ok := errors.AsType[*checkout.Busy](err); !ok || busy.Wait != 90*time.Second {
		t.Errorf("got %v", err)
	}

	f.server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		_, _ = w.Write(appendLines(nil, "ERR "+f.server.Password+" has expired"))
	})
	_, err = f.tryFetch(nil)
	wantError(t, err, "the server says: (hidden) has expired")

	clock := clocktesting.NewFakeClock(time.Now())
	f.options.Clock = clock
	f.server.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		w.(http.Flusher).Flush()
		clock.Step(time.Minute)
		<-r.Context().Done()
	})
	_, err = f.tryFetch(nil)
	wantError(t, err, "sends less than 32 KiB in 1m")
}

func TestSSHRefusesAServerThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit(sources.Files{"a": "1"})
	server := f.overSSH(2)
	host, key, _ := strings.Cut(string(server.KnownHosts), " ")
	otherIdentity, otherKey, err := sources.NewSSHKey()
	f.check(err)

	for knownHosts, want := range map[string]string{
		"\uFEFF# a comment\r\n\r\n" + host + " " + key:          "",
		knownhosts.HashHostname(host) + " " + key:               "",
		"example.com,[127.0.0.?]:* " + key:                      "",
		host + " " + string(ssh.MarshalAuthorizedKey(otherKey)): "does not have the key that " + host + " shows, SHA256:",
		host + " " + key + "@revoked * " + key:                  "does not have the key",
		"127.0.0.1 " + key:                                      "has no line for " + host,
		"*,!" + host + " " + key:                                "has no line for",
		"\nnot a key\n":                                         "line 2 of its key known_hosts",
		"":                                                      "SSH needs an Integration whose Secret has the keys",
	} {
		f.access.Secret["known_hosts"] = []byte(knownHosts)
		_, err := f.tryFetch(nil)
		if want != "" {
			wantError(t, err, want)
		} else if err != nil {
			t.Errorf("%q: %v", knownHosts, err)
		}
	}

	f.access = sources.Access(t, server.URL+f.repository.Dir+"/missing", server.Secret())
	_, err = f.tryFetch(nil)
	wantError(t, err, "does not appear to be a git repository")
	f.access.Secret["identity"] = otherIdentity
	_, err = f.tryFetch(nil)
	wantError(t, err, "refuses the identity of Integration source")
}
