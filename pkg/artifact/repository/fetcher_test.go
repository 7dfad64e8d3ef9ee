package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	hostfake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	hubfake "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/fake"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var testArchive = charttest.Of("a: b")

// testHub is a fetcher whose clock stands still. Every server that it calls is one of the test's, on loopback.
type testHub struct {
	*Fetcher
	t    *testing.T
	time *clocktesting.FakeClock
}

func newTestHub(t *testing.T) testHub {
	host := hostfake.NewClientset()
	for _, name := range strings.Fields("a b c d shop") {
		_ = host.Tracker().Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	fetcher := NewFetcher(hubfake.NewSimpleClientset().FederationV1alpha1().Integrations(), host.CoreV1(), "hub", true)
	h := testHub{fetcher, t, clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	fetcher.clock = h.time
	return h
}

func (h testHub) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	h.t.Cleanup(server.Close)
	return server.URL
}

// offer adds an Integration for all namespaces, with a Secret of the same name that has some keys and values.
func (h testHub) offer(name, address string, data ...string) {
	h.setSecret(name, "1", data...)
	_, err := h.integrations.Create(h.t.Context(), &v1alpha1.Integration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.IntegrationSpec{
			Type: v1alpha1.IntegrationChartRepository, URL: address, PlainHTTP: true,
			SecretRef: &v1alpha1.SecretReference{Name: name}, NamespaceSelector: &metav1.LabelSelector{},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h testHub) setSecret(name, version string, data ...string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}, Data: map[string][]byte{}}
	for i := 0; i < len(data); i += 2 {
		secret.Data[data[i]] = []byte(data[i+1])
	}
	_ = h.host.Secrets("hub").Delete(h.t.Context(), name, metav1.DeleteOptions{})
	if _, err := h.host.Secrets("hub").Create(h.t.Context(), secret, metav1.CreateOptions{}); err != nil {
		h.t.Fatal(err)
	}
}

func (h testHub) get(namespace, repository, version string) error {
	source := artifact.Source{Repository: repository, Name: "app", Version: version}
	_, err := h.Fetch(h.t.Context(), manifest.Owner{Namespace: namespace, Name: "app"}, source)
	return err
}

func serveIndex(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/index.yaml") {
		fmt.Fprint(w, "entries: {app: [{version: 1.0.0, urls: [app.tgz]}]}")
	} else {
		_, _ = w.Write(testArchive)
	}
}

func TestARepositoryThatTricklesDelaysNoOtherAndIsEnded(t *testing.T) {
	h := newTestHub(t)
	const slowFetches = 8
	begun, ended := make(chan struct{}, slowFetches), make(chan error, slowFetches)
	server := h.serve(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/slow") {
			serveIndex(w, r)
			return
		}
		fmt.Fprint(w, "#")
		_ = http.NewResponseController(w).Flush()
		begun <- struct{}{}
		<-r.Context().Done()
	})
	other := h.serve(serveIndex)
	h.offer("server", server)
	h.offer("other", other)
	for _, namespace := range strings.Fields("a a b b c c d d") {
		go func() { ended <- h.get(namespace, server+"/slow", "1.0.0") }()
		<-begun
	}
	// Another tenant gets a chart even from the same server, and one of these from another server.
	err := errors.Join(h.get("shop", other, "1.0.0"), h.get("shop", server+"/fast", "1.0.0"), h.get("a", other, "1.0.0"))
	if err != nil || len(ended) > 0 {
		t.Fatalf("got %v, after %d slow fetches had ended", err, len(ended))
	}
	for len(ended) < slowFetches {
		h.time.Step(trickleTime)
		time.Sleep(time.Millisecond)
	}
	for range slowFetches {
		if err := <-ended; !errors.Is(err, errTrickles) {
			t.Errorf("a slow fetch ended with %v", err)
		}
	}
}

func TestOneServerGetsOnlySomeOfTheTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newTurns()
		for want, enter := range map[int32]func(context.Context, place) (func(), error){
			fetchesOfServer: all.enterServer, largeOfServer: all.enterLarge,
		} {
			var entered atomic.Int32
			for i := range 100 {
				go func() {
					if _, err := enter(t.Context(), place{share: fmt.Sprint(i), server: "slow"}); err == nil {
						entered.Add(1)
					}
				}()
			}
			synctest.Wait()
			if _, err := enter(t.Context(), place{share: "shop", server: "fast"}); err != nil || entered.Load() != want {
				t.Errorf("%d fetches have a turn, want %d; another server's gets %v", entered.Load(), want, err)
			}
		}
	})
}

func TestLargeIndexesAreParsedOneAtATimeAndDelayNoSmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newTurns()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, first := all.enterParsing(ctx, place{share: "a"}, maxIndexBytes)
		_, small := all.enterParsing(ctx, place{share: "b"}, largeBytes)
		_, second := all.enterParsing(ctx, place{share: "c"}, maxIndexBytes)
		if first != nil || small != nil || !errors.Is(second, context.DeadlineExceeded) {
			t.Errorf("got %v, %v and %v", first, small, second)
		}
	})
}

// steadyServer answers with some bytes each second, for a hundred seconds.
type steadyServer int

func (s steadyServer) RoundTrip(r *http.Request) (*http.Response, error) {
	reader, writer := io.Pipe()
	context.AfterFunc(r.Context(), func() { writer.CloseWithError(r.Context().Err()) })
	go func() {
		defer writer.Close()
		for range 100 {
			if _, err := writer.Write(make([]byte, s)); err != nil {
				return
			}
			time.Sleep(time.Second)
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: reader}, nil
}

func TestOnlyAnAnswerThatTricklesIsEndedAndOnlyALargeOneWaits(t *testing.T) {
	for perSecond, want := range map[steadyServer]string{
		1:        "0 waits, " + errTrickles.Error(),
		3 << 10:  "0 waits, " + errTrickles.Error(),
		4 << 10:  "0 waits, <nil>",
		64 << 10: "1 waits, <nil>",
	} {
		synctest.Test(t, func(t *testing.T) {
			waits := 0
			f := &flow{next: perSecond, clock: clock.RealClock{}, enterLarge: func(context.Context) (func(), error) {
				waits++
				time.Sleep(3 * trickleTime)
				return func() {}, nil
			}}
			response, err := f.RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
			if err != nil {
				t.Fatal(err)
			}
			_, err = io.Copy(io.Discard, response.Body)
			response.Body.Close()
			if got := fmt.Sprintf("%d waits, %v", waits, err); got != want {
				t.Errorf("at %d bytes a second: got %s, want %s", perSecond, got, want)
			}
			time.Sleep(time.Second) // The server's goroutine has to end within the test.
		})
	}
}

func TestAFetchThatFailsIsRepeatedEverMoreRarely(t *testing.T) {
	h := newTestHub(t)
	var requests atomic.Int32
	server := h.serve(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		serveIndex(w, r)
	})
	h.offer("charts", server)
	for range 120 {
		if err := h.get("shop", server, "2.0.0"); !strings.Contains(fmt.Sprint(err), "does not have that version") {
			t.Fatalf("got %v", err)
		}
		h.time.Step(30 * time.Second)
	}
	// That is at 0, 0.5, 1, 2, 4, 8, 16, 26, 36, 46 and 56 minutes.
	if got := requests.Swap(0); got != 11 {
		t.Errorf("in an hour the index was fetched %d times", got)
	}
	h.setSecret("charts", "2")
	if _ = h.get("shop", server, "2.0.0"); requests.Load() != 1 {
		t.Error("a new Secret is not tried at once")
	}
	if err := h.get("shop", server, "1.0.0"); err != nil {
		t.Errorf("another version gives %v", err)
	}
}

func TestARepositoryIsLeftAloneForAsLongAsItAsks(t *testing.T) {
	for _, scheme := range []string{"http:", "oci:"} {
		for asked, want := range map[string]time.Duration{
			"120": 2 * time.Minute, "Tue, 01 Jan 2030 00:20:00 GMT": 20 * time.Minute, "9999999": time.Hour,
		} {
			h := newTestHub(t)
			var requests atomic.Int32
			server := scheme + strings.TrimPrefix(h.serve(func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.Header().Set("Retry-After", asked)
				w.WriteHeader(http.StatusTooManyRequests)
			}), "http:")
			h.offer("charts", server)
			_ = h.get("shop", server, "1.0.0")
			h.time.Step(want - time.Second)
			err := h.get("a", server, "2.0.0")
			if requests.Load() != 1 || !strings.Contains(fmt.Sprint(err), "asks to be left alone until 2030-01-01T") {
				t.Errorf("%s %s: %d requests, and %v", scheme, asked, requests.Load(), err)
			}
			h.time.Step(time.Second)
			if _ = h.get("a", server, "2.0.0"); requests.Load() != 2 {
				t.Errorf("%s %s: it is not asked again after %s", scheme, asked, want)
			}
		}
	}
}

func TestAnErrorNamesTheHostThatARedirectLedToAndNotItsURL(t *testing.T) {
	h := newTestHub(t)
	storage := h.serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	server := h.serve(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, storage+"/?signature=sesame", http.StatusFound)
	})
	h.offer("charts", server)
	got := fmt.Sprint(h.get("shop", server, "1.0.0"))
	if !strings.HasPrefix(got, "the server leads to "+strings.TrimPrefix(storage, "http://")) || strings.Contains(got, "sesame") {
		t.Errorf("got %s", got)
	}
}

// serveRegistry starts a registry that wants a bearer token from a realm, or else from its own path /token.
func (h testHub) serveRegistry(realm string, tokens http.HandlerFunc) string {
	return strings.Replace(h.serve(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			tokens(w, r)
		case r.Header.Get("Authorization") != "Bearer pull":
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token"`, cmp.Or(realm, "http://"+r.Host)))
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/manifests/"):
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			fmt.Fprintf(w, `{"layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`,
				chartLayers[0], chart.Digest(testArchive), len(testArchive))
		default:
			_, _ = w.Write(testArchive)
		}
	}), "http:", "oci:", 1)
}

func TestAnIndexWithAPasswordMayListAChartInAPublicRegistry(t *testing.T) {
	h := newTestHub(t)
	registry := h.serveRegistry("", func(w http.ResponseWriter, r *http.Request) {
		if shown := r.Header.Get("Authorization") + r.Header.Get("X-Key"); shown != "" {
			t.Errorf("the registry is shown %s", shown)
		}
		fmt.Fprint(w, `{"token": "pull"}`)
	})
	index := h.serve(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "sesame" && r.Header.Get("X-Key") == "key" {
			fmt.Fprintf(w, "entries: {app: [{version: 1.0.0, urls: [%q]}]}", registry+"/app")
		}
	})
	h.offer("charts", index, "username", "me", "password", "sesame", "header.X-Key", "key\n")
	if err := h.get("shop", index, "1.0.0"); err != nil {
		t.Error(err)
	}
}

func TestAnIdentityTokenSignsInButOnlyAtATrustedServer(t *testing.T) {
	h := newTestHub(t)
	stranger := h.serve(func(http.ResponseWriter, *http.Request) { t.Error("a stranger is asked for a token") })
	for realm, want := range map[string]string{"": "<nil>", stranger: "only if an Integration for that host names the same Secret"} {
		registry := h.serveRegistry(realm, func(w http.ResponseWriter, r *http.Request) {
			if r.PostFormValue("refresh_token") == "sesame" {
				fmt.Fprint(w, `{"access_token": "pull"}`)
			}
		})
		host := strings.TrimPrefix(registry, "oci://")
		h.offer(host, registry, ".dockerconfigjson", fmt.Sprintf(`{"auths": {%q: {"identitytoken": "sesame"}}}`, host))
		if got := fmt.Sprint(h.get("shop", registry, "1.0.0")); !strings.Contains(got, want) {
			t.Errorf("with the realm %q: got %s, want %s", realm, got, want)
		}
	}
}
