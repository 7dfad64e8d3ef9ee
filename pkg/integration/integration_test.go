package integration

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// None of these tests dials anything.

func repository(name, address, team, secret string) v1alpha1.Integration {
	i := v1alpha1.Integration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationChartRepository, URL: address},
	}
	if team != "" {
		i.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}}
	}
	if secret != "" {
		i.Spec.SecretRef = &v1alpha1.SecretReference{Name: secret}
	}
	return i
}

func TestTheLongestPrefixOfWholeSegmentsWins(t *testing.T) {
	all := []v1alpha1.Integration{
		repository("host", "oci://r.example", "shop", ""), repository("private", "oci://r.example/private", "", ""),
		repository("short", "oci://docker.io/short", "shop", ""),
		repository("long", "oci://registry-1.docker.io/long", "shop", ""),
		repository("for-bank", "https://c.example/team/", "bank", ""),
		repository("for-shop", "https://c.example/team", "shop", ""),
	}
	admin := User{}
	shop := User{Namespace: "shop", Labels: map[string]string{"team": "shop"}}
	for _, c := range []struct {
		user          User
		address, want string
	}{
		{shop, "oci://r.example/private-not", "host"},
		{shop, "oci://R.example:443/a/b", "host"},
		{shop, "oci://r.example/private/a", "no Integration offers"},
		{admin, "oci://r.example/private/a", "private"},
		{shop, "oci://registry-1.docker.io/short", "short"},
		{shop, "oci://docker.io/long", "long"},
		{shop, "oci://index.docker.io/long", "long"},
		{shop, "oci://other.docker.io/long", "no Integration offers"},
		{shop, "oci://r.example.org", "no Integration offers"},
		{shop, "oci://r.example:5000", "no Integration offers"},
		{shop, "https://c.example/team", "for-shop"},
		{admin, "https://c.example/team", "for-bank"},
		{shop, "http://c.example/team", "no Integration offers"},
		{admin, "https://c.example", "none"},
		{shop, "https://c.example/team/../other", "may not have the segment"},
		{shop, "https://c.example/team//other", "may not have the segment"},
		{shop, "https://c.example/team/%2e%2e/other", "may not have a query"},
		{shop, "https://me:secret@c.example/team", "may not hold credentials"},
		{shop, "file:///charts", "must be a URL"},
	} {
		var through *v1alpha1.Integration
		u, err := ParseRepository(c.address)
		if err == nil {
			through, err = ForRepository(all, u, c.user)
		}
		got := "none"
		if err != nil {
			got = err.Error()
		} else if through != nil {
			got = through.Name
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s for %q: got %s, want %s", c.address, c.user.Namespace, got, c.want)
		}
	}
}

func TestOnlyAddressesOfTheInternetArePublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.2.3.4 172.32.0.1 2600::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4",
		false: `0.0.0.0 10.0.0.1 100.100.100.200 127.0.0.1 168.63.129.16 169.254.169.254 172.16.0.1 192.168.0.1 224.0.0.1 255.255.255.255
			:: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fd00:ec2::254 fe80::1%eth0
			64:ff9b::127.0.0.1 64:ff9b::169.254.169.254 64:ff9b::100.64.0.1 64:ff9b:1::1.2.3.4 ::ffff:0:10.0.0.1 fec0::1`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			parsed := netip.MustParseAddr(address)
			if Public(parsed) != want ||
				(onlyPublic("tcp", netip.AddrPortFrom(parsed, 443).String(), nil) == nil) != want {
				t.Errorf("%s: want public to be %t", address, want)
			}
		}
	}
}

func TestACallIsLedOnlyToNamedHostsAndShowsCredentialsToFewer(t *testing.T) {
	all := []v1alpha1.Integration{
		repository("registry", "oci://r.example/team", "", "one"),
		repository("tokens", "https://auth.example", "", "one"),
		repository("other", "https://other.example", "", "two"),
	}
	reach := ReachOf(&url.URL{Host: "r.example"}, &all[0], all)
	for address, want := range map[string]string{
		"https://r.example:443/v2": "true true", "https://auth.example/token": "true true",
		"http://r.example": "true false", "https://r.example:8443": "true false", "https://other.example": "true false",
		"https://blobs.r.example": "false false",
	} {
		u, _ := url.Parse(address)
		if got := fmt.Sprint(reach.Named(u), reach.Trusts(u)); got != want {
			t.Errorf("%s: named and trusted are %s, want %s", address, got, want)
		}
	}
}

func TestCredentialsAreReadAsToolsWriteThem(t *testing.T) {
	const config = ".dockerconfigjson"
	for _, c := range []struct{ key, value, host, want string }{
		{config, `{"auths": {"r.example": {"username": "me", "password": "hunter"}}}`, "r.example", "me hunter <nil>"},
		{
			config, `{"auths": {"https://index.docker.io/v1/": {"auth": "bWU6aHVudGVy"}}}`, "registry-1.docker.io",
			"me hunter <nil>",
		},
		{
			config, `{"auths": {"r.example": {"auth": "bWU6aHVudGVy"}}}`, "r.example:5000",
			"has no entry for r.example:5000",
		},
		{config, "hunter", "r.example", "is not a Docker configuration"},
		{"password", "hunter", "r.example", "no username"},
		{"header.X-Key", "hunter\r\nX-Other: 1", "r.example", "header.X-Key must hold one line"},
		{"header.host", "hunter", "r.example", "header.host names no header that can be set"},
		{"ca.crt", "hunter", "r.example", "no certificate"},
		{"tls.key", "hunter", "r.example", "tls.crt and tls.key"},
	} {
		got, err := ParseCredentials(map[string][]byte{c.key: []byte(c.value)}, c.host)
		text := fmt.Sprintln(got.Username, got.Password, err)
		if !strings.Contains(text, c.want) || strings.Contains(fmt.Sprint(err), "hunter") {
			t.Errorf("%s=%s gives %s", c.key, c.value, text)
		}
	}
}
