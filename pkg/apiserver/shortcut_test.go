package apiserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
)

var errNetwork = errors.New("the request went to the network")

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) { return nil, errNetwork }

// sendShort sends a request through a shortcut to a handler, and returns the answer's code and body.
func sendShort(ctx context.Context, method, as string, handler http.HandlerFunc) (int, string, error) {
	r, err := http.NewRequestWithContext(ctx, method, "https://127.0.0.1/bundles", strings.NewReader("sent"))
	if err != nil {
		return 0, "", err
	}
	r.Header.Set(authenticationv1.ImpersonateUserHeader, as)
	response, err := shortcut{network: noNetwork{}, handler: handler}.RoundTrip(r)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

func TestOnlyTheServersOwnWritesTakeTheShortcut(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		if caller, known := request.UserFrom(r.Context()); known {
			t.Errorf("the handler sees %s, whom the client was serving", caller.GetName())
		}
		w.WriteHeader(http.StatusConflict)
		_, _ = io.Copy(w, r.Body)
	}
	ctx := request.WithUser(t.Context(), &user.DefaultInfo{Name: "alice"})
	code, body, err := sendShort(ctx, http.MethodPut, "", echo)
	if code != http.StatusConflict || body != "sent" || err != nil {
		t.Errorf("a write got %d, %q and %v", code, body, err)
	}
	if _, _, err := sendShort(ctx, http.MethodGet, "", echo); !errors.Is(err, errNetwork) {
		t.Errorf("a read got %v", err)
	}
	if _, _, err := sendShort(ctx, http.MethodPut, "alice", echo); !errors.Is(err, errNetwork) {
		t.Errorf("a relayed write got %v", err)
	}
}

func TestAWriteByTheShortcutEndsWithItsContextOrAPanic(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, _, err := sendShort(ctx, http.MethodPut, "", func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled write got %v", err)
	}
	_, _, err = sendShort(t.Context(), http.MethodPut, "", func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	})
	if err == nil {
		t.Error("a write that was broken off succeeded")
	}
}
