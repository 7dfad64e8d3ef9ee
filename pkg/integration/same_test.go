package integration

import "testing"

func TestARepositoryIsKnownUnderEachOfItsAddresses(t *testing.T) {
	const repository = "https://git.example.com/shop/web.git"
	for other, want := range map[string]bool{
		"https://Git.Example.com:443/shop/web/":       true,
		"ssh://git@git.example.com:2222/shop/web.git": true,
		"https://git.example.com:8443/shop/web.git":   false,
		"https://git.example.com/shop/web2.git":       false,
		"https://git.example.com/shop":                false,
		"oci://git.example.com/shop/web":              false,
		"":                                            false,
	} {
		if got := SameRepository(repository, other); got != want {
			t.Errorf("%q: got %t", other, got)
		}
	}
}
