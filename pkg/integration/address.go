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
	"0.0.0.0/8", "100.64.0.0/10", "168.63.129.16/32", "192.0.0.0/24", "192.0.2.0/24", "198.18.0.0/15",
	"198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"2001::/32", "2001:db8::/32", "2002::/16", "3fff::/20",
)

var (
	// globalIPv6 has all addresses of IPv6 that are given out for the internet.
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// nat64 has the addresses under which a network with only IPv6 reaches those of IPv4, which are their last bytes.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

// privateDomains are the top-level domains that are used only inside machines, clusters and private networks.
var privateDomains = []string{"arpa", "corp", "home", "internal", "lan", "local", "localdomain", "localhost", "svc"}

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// Public reports whether an address is one of the internet.
func Public(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	if address.Is6() && !globalIPv6.Contains(address) {
		return false
	}
	isSpecial := slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(address) })
	return address.IsGlobalUnicast() && !address.IsPrivate() && !isSpecial
}

// publicName reports whether a host's name could be one of the internet.
func publicName(name string) bool {
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(name, ".")), ".")
	top := labels[len(labels)-1]
	// A name such as 127.1 or 0x7f.0x1 is an address to many resolvers.
	beginsWithLetter := top != "" && 'a' <= top[0] && top[0] <= 'z'
	return len(labels) > 1 && beginsWithLetter && !slices.Contains(privateDomains, top)
}

// Reach says where a server's answer may lead a call. An answer can do that with a redirect, an entry of an index,
// or the realm of a token.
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
		if !sharesSecret(through, spec) {
			continue
		}
		if u.Scheme == SchemeOCI {
			u.Scheme = "https"
			if spec.PlainHTTP {
				u.Scheme = "http"
			}
		}
		r.trusted = append(r.trusted, origin(u))
		if Authority(u) == dockerHub {
			r.trusted = append(r.trusted, dockerHubTokens)
		}
	}
	return r
}

// sharesSecret reports whether an Integration, which may be nil, names the same Secret as the spec of another.
func sharesSecret(i *v1alpha1.Integration, other *v1alpha1.IntegrationSpec) bool {
	if i == nil || i.Spec.SecretRef == nil || other.SecretRef == nil {
		return false
	}
	return *i.Spec.SecretRef == *other.SecretRef
}

func origin(u *url.URL) string { return u.Scheme + "://" + Authority(u) }

// Named reports whether a URL may be called whatever its address.
func (r Reach) Named(u *url.URL) bool { return slices.Contains(r.named, strings.ToLower(u.Hostname())) }

// Trusts reports whether a request to a URL may carry the credentials.
func (r Reach) Trusts(u *url.URL) bool { return slices.Contains(r.trusted, origin(u)) }
