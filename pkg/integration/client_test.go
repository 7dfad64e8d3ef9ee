package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// None of these tests dials or resolves anything.

// recorder stands for the network, and keeps the last request.
type recorder struct{ last *http.Request }

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.last = request
	return &http.Response{Body: http.NoBody}, nil
}

// behindProxy returns a transport whose resolver knows two names, and what it sends.
func behindProxy(reach Reach, credentials Credentials) (*transport, *recorder) {
	network := &recorder{}
	known := map[string]string{"inside.example.com": "10.0.0.1", "outside.example.com": "1.2.3.4"}
	return &transport{
		reach: reach, credentials: credentials, trusted: network, named: network,
		proxy: func(*http.Request) (*url.URL, error) { return &url.URL{Host: "proxy.example"}, nil },
		lookup: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			for _, text := range []string{host, known[host]} {
				if address, err := netip.ParseAddr(text); err == nil {
					return []netip.Addr{address}, nil
				}
			}
			return nil, errors.New("no such host")
		},
	}, network
}

func send(through http.RoundTripper, address, authorization string) error {
	request := httptest.NewRequest(http.MethodGet, address, nil)
	request.Header.Set("Authorization", authorization)
	response, err := through.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestBehindAProxyARedirectIsFollowedWithNoDNSButNotInward(t *testing.T) {
	for address, want := range map[string]error{
		"https://assets.example.com/app.tgz": nil,
		"http://outside.example.com":         nil,
		"http://named":                       nil,
		"https://inside.example.com":         errNotPublic,
		"https://10.0.0.1":                   errNotPublic,
		"https://[64:ff9b::a00:1]":           errNotPublic,
		"http://assets.example.com":          errUnchecked,
		"https://intranet":                   errUnchecked,
		"https://vault.prod.svc":             errUnchecked,
		"https://wiki.example.Internal.":     errUnchecked,
		"https://0xa.1":                      errUnchecked,
	} {
		through, network := behindProxy(Reach{named: []string{"named"}}, Credentials{})
		err := send(through, address, "")
		if !errors.Is(err, want) || (network.last != nil) != (want == nil) {
			t.Errorf("%s: got %v, want %v", address, err, want)
		}
	}
}

func TestTheSecretsOfDockerHubGoToItsRegistryAndItsTokenServerOnly(t *testing.T) {
	all := []v1alpha1.Integration{repository("hub", "oci://docker.io/team", "", "login")}
	credentials, err := ParseCredentials(map[string][]byte{"token": []byte("sesame"), "header.x-key": []byte("key")},
		"docker.io")
	if err != nil {
		t.Fatal(err)
	}
	through, network := behindProxy(ReachOf(&url.URL{Host: "docker.io"}, &all[0], all), credentials)
	for _, c := range []struct{ address, authorization, want string }{
		{"https://registry-1.docker.io/v2/", "Bearer sesame", "Bearer sesame, key"},
		{"https://auth.docker.io/token", "Basic bWU6aHVudGVy", "Basic bWU6aHVudGVy, key"},
		{"https://blobs.docker.io", "Bearer sesame", ", "},
		{"https://blobs.docker.io", "Basic bWU6aHVudGVy", ", "},
		{"https://other.example.com/v2/", "Bearer anonymous", "Bearer anonymous, "},
	} {
		if err := send(through, c.address, c.authorization); err != nil {
			t.Fatal(err)
		}
		header := network.last.Header
		if got := fmt.Sprintf("%s, %s", header.Get("Authorization"), header.Get("X-Key")); got != c.want {
			t.Errorf("%s is shown %q, want %q", c.address, got, c.want)
		}
	}
}
