package integration

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// special are the ranges that look global, and lead into a private network or to a cloud's own services.
var special = prefixes(
	"0.0.0.0/8", "100.64.0.0/10", "168.63.129.16/32", "192.0.0.0/24", "192.0.2.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"::/96", "64:ff9b::/96", "64:ff9b:1::/48", "2001::/32", "2001:db8::/32", "2002::/16", "fec0::/10",
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// Public reports whether an address is one of the internet.
func Public(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	return address.IsGlobalUnicast() && !address.IsPrivate() && !slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(address) })
}

// Reach says where a call may be led by what its server answers: a redirect, an entry of an index, or the realm of a token.
type Reach struct {
	// named are the hosts that an administrator has named. Any other must have a public address.
	named []string
	// trusted are the servers that may see the credentials, each with its scheme and port.
	trusted []string
}

// ReachOf returns the reach of a call to a URL through an Integration, which may be nil. Its credentials go
// to its own server, and to those of other Integrations that have the same Secret.
func ReachOf(start *url.URL, through *v1alpha1.Integration, all []v1alpha1.Integration) Reach {
	r := Reach{named: []string{strings.ToLower(start.Hostname())}}
	for i := range all {
		spec := &all[i].Spec
		u, err := url.Parse(spec.URL)
		if err != nil || u.Host == "" {
			continue
		}
		r.named = append(r.named, strings.ToLower(u.Hostname()))
		if through != nil && through.Spec.SecretRef != nil && spec.SecretRef != nil && *spec.SecretRef == *through.Spec.SecretRef {
			if u.Scheme == SchemeOCI {
				if u.Scheme = "https"; spec.PlainHTTP {
					u.Scheme = "http"
				}
			}
			r.trusted = append(r.trusted, origin(u))
		}
	}
	return r
}

func origin(u *url.URL) string { return u.Scheme + "://" + authority(u) }

// Named reports whether a URL may be called whatever its address.
func (r Reach) Named(u *url.URL) bool { return slices.Contains(r.named, strings.ToLower(u.Hostname())) }

// Trusts reports whether a request to a URL may carry the credentials.
func (r Reach) Trusts(u *url.URL) bool { return slices.Contains(r.trusted, origin(u)) }
