package repository

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

// listFrom lists the chart web in a registry that a handler plays.
func listFrom(t *testing.T, handler http.HandlerFunc) ([]string, error) {
	server := httptest.NewTLSServer(handler)
	defer server.Close()
	secret := map[string][]byte{
		"ca.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
	}
	access := sources.Access(t, "oci://"+server.Listener.Addr().String()+"/shop", secret)
	return listRegistry(t.Context(), access, checkout.DefaultOptions(), "web")
}

// servePage answers with one tag, and links to the next page unless this is the last.
func servePage(w http.ResponseWriter, r *http.Request, last int) {
	page, _ := strconv.Atoi(r.URL.Query().Get("page")) // The first has no number.
	if page != last {
		w.Header().Set("Link", fmt.Sprintf(`<%s?page=%d>; rel="next"`, r.URL.Path, page+1))
	}
	fmt.Fprintf(w, `{"tags": ["1.%d.0_a"]}`, page)
}

func TestVersionsAreListedInPagesWithATokenThatExpires(t *testing.T) {
	token := 0
	versions, err := listFrom(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"token": "%d"}`, token)
		case r.Header.Get("Authorization") != fmt.Sprint("Bearer ", token):
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			token++
			servePage(w, r, 2)
		}
	})
	if want := []string{"1.0.0+a", "1.1.0+a", "1.2.0+a"}; err != nil || !slices.Equal(versions, want) {
		t.Errorf("got %q, %v", versions, err)
	}
}

func TestAListingWithNoEndIsAFault(t *testing.T) {
	_, err := listFrom(t, func(w http.ResponseWriter, r *http.Request) { servePage(w, r, -1) })
	wantFault(t, err, "more than")
}

func TestAListingSaysHowLongARegistryAsksToWait(t *testing.T) {
	_, err := listFrom(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	if busy, isBusy := errors.AsType[*checkout.Busy](err); !isBusy || busy.Wait != 2*time.Minute {
		t.Errorf("got %v", err)
	}
}
