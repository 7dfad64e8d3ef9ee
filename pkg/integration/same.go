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
	if first.Scheme == second.Scheme {
		return serverOf(first) == serverOf(second) && repositoryPath(first) == repositoryPath(second)
	}
	bothGit := first.Scheme != SchemeOCI && second.Scheme != SchemeOCI
	return bothGit && first.Hostname() == second.Hostname() && repositoryPath(first) == repositoryPath(second)
}

func serverOf(u *url.URL) string {
	if u.Scheme == SchemeSSH {
		return strings.TrimSuffix(u.Host, ":22")
	}
	return Authority(u)
}

func repositoryPath(u *url.URL) string { return strings.TrimSuffix(u.Path, ".git") }
