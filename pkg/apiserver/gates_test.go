package apiserver

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
)

func send(ctx context.Context, api http.Handler, method, namespace, subresource, body string) int {
	info := &request.RequestInfo{
		IsResourceRequest: true,
		Resource:          "bundles",
		Subresource:       subresource,
		Namespace:         namespace,
		Name:              "a",
	}
	answer := httptest.NewRecorder()
	api.ServeHTTP(
		answer,
		httptest.NewRequestWithContext(request.WithRequestInfo(ctx, info), method, "/", strings.NewReader(body)),
	)
	return answer.Code
}

func TestANamespaceThatHasItsShareIsToldToComeBackWhileOthersPass(t *testing.T) {
	dense := `{"spec":{"resources":[{"a":[` + strings.Repeat("{},", 20_000) + `{}]}]}}`
	for name, c := range map[string]struct {
		method, subresource, body string
		share                     int
	}{
		"previews":                       {http.MethodPost, "preview", "{}", previewShare},
		"heavy writes":                   {http.MethodPut, "", dense, 1},
		"small writes to a heavy Bundle": {http.MethodPatch, "", "{}", 1},
		"reads of a large Bundle":        {http.MethodGet, "", "", transferShare / (8 << 20)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ledger := quota.NewLedger(quota.Limits{}, nil)
				done := make(chan struct{})
				if c.body == "" || c.method == http.MethodPatch {
					ledger.Put(quota.Key{Owner: manifest.Owner{Namespace: "busy", Name: "a"}}, quota.Record{
						Size:   quota.Size{Decoded: 8 << 20},
						Weight: manifest.MaxWeight,
					})
				}
				api := newGates(ledger).guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					if info, _ := request.RequestInfoFrom(r.Context()); info.Namespace == "busy" {
						<-done
					}
				}))
				for range c.share {
					go send(t.Context(), api, c.method, "busy", c.subresource, c.body)
				}
				synctest.Wait()
				expect := func(namespace string, want int) {
					if got := send(t.Context(), api, c.method, namespace, c.subresource, c.body); got != want {
						t.Errorf("namespace %s got %d, want %d", namespace, got, want)
					}
				}
				expect("busy", http.StatusTooManyRequests)
				expect("calm", http.StatusOK)
				close(done)
				expect("busy", http.StatusOK)
			})
		})
	}
}

func TestAHeavyWriteKeepsItsPlaceAfterItsClientHasGoneButStopsComputing(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	api := newGates(quota.NewLedger(quota.Limits{}, nil)).guard(http.HandlerFunc(func(
		w http.ResponseWriter, r *http.Request,
	) {
		if hangUp(); r.Context().Err() == nil && budget.RequestOf(r.Context()).Meter("a").Charge(1) != nil {
			w.WriteHeader(http.StatusAccepted)
		}
	}))
	if got := send(ctx, api, http.MethodPut, "a", "", `{"a":"`+strings.Repeat("x", 2*heavyWeight)+`"}`); got != http.StatusAccepted {
		t.Errorf("got %d", got)
	}
}
