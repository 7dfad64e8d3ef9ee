package integration

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
)

func TestASourcesURLHoldsNothingButAnAddress(t *testing.T) {
	for text, want := range map[string]string{
		"ssh://git@Example.com:2222/shop/web.git/": "ssh://git@example.com:2222/shop/web.git",
		"ssh://example.com/~me/web":                "ssh://example.com/~me/web",
		"oci://example.com/shop/web":               "oci://example.com/shop/web",
		"git@example.com:shop/web.git":             "must be written as a URL: ssh://git@example.com/shop/web.git",
		"ssh://git:hunter2@example.com/web":        "may not hold credentials",
		"https://git@example.com/web":              "may not hold credentials",
		"ssh://example.com/a/../web":               "may not have the segment",
		"ssh://example.com/it's":                   "may not have the segment",
		"file:///web":                              "must be a URL that begins with",
	} {
		u, err := ParseSource(text)
		got := fmt.Sprint(err)
		if err == nil {
			got = u.String()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestOnlyANamedHostIsDialledAtAPrivateAddress(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	address := listener.Addr().String()
	if _, err := (Reach{}).Dial(t.Context(), address); !errors.Is(err, errNotPublic) {
		t.Errorf("with no name: %v", err)
	}
	connection, err := ReachOf(&url.URL{Host: address}, nil, nil).Dial(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	connection.Close()
}
