package member

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/rest"
)

// slowMember answers one request for each value sent to release.
type slowMember struct {
	open    atomic.Int32
	release chan struct{}
}

func (m *slowMember) RoundTrip(*http.Request) (*http.Response, error) {
	m.open.Add(1)
	defer m.open.Add(-1)
	<-m.release
	return &http.Response{
		StatusCode:    http.StatusOK,
		ContentLength: -1,
		Body:          io.NopCloser(strings.NewReader(`{"metadata":{"name":"a"}}`)),
	}, nil
}

func TestInflightCapsConcurrentRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const inflight, requests = 3, 10
		m := &slowMember{release: make(chan struct{})}
		config := &rest.Config{
			Host:          "http://127.0.0.1",
			WrapTransport: func(http.RoundTripper) http.RoundTripper { return m },
		}
		cluster, err := newCluster(t.Context(), config, Options{Inflight: inflight})
		if err != nil {
			t.Fatal(err)
		}
		var callers sync.WaitGroup
		for range requests {
			callers.Go(func() {
				if _, err := (Handle{Client: cluster.Client, Resource: PodResource}).Apply(t.Context(), nil); err != nil {
					t.Error(err)
				}
			})
		}
		for left := requests; left > 0; left-- {
			synctest.Wait()
			if got, want := int(m.open.Load()), min(left, inflight); got != want {
				t.Errorf("with %d requests to go, %d are open, want %d", left, got, want)
			}
			m.release <- struct{}{}
		}
		callers.Wait()
	})
}
