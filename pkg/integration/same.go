package integration

import (
	"net/url"
	"strings"
)

// SameRepository reports whether two URLs of sources name one repository. A CI job mostly knows it by https://, while
// Bundles may read it by ssh://. This only finds Bundles, and must never decide who may use an Integration.
func SameRepository(a, b string) bool {
	first, err := ParseSource(a)
	if err != nil {
		return false
	}
	second, err := ParseSource(b)
	if err != nil {
		return false
	}
	if RepositoryName(first) != RepositoryName(second) {
		return false
	}
	if first.Scheme == second.Scheme {
		return Authority(first) == Authority(second)
	}
	return first.Scheme != SchemeOCI && second.Scheme != SchemeOCI
}

// RepositoryName is the same for all URLs of one repository, whatever their scheme, user and port.
// Like SameRepository, it must never decide who may use an Integration.
func RepositoryName(u *url.URL) string { return canonicalHost(u.Hostname()) + RepositoryPath(u) }

// RepositoryPath returns the path of a repository's URL without the endings that a forge ignores.
func RepositoryPath(u *url.URL) string {
	return strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), ".git")
}
