package integration

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// SchemeOCI is the scheme of a registry's URL.
const SchemeOCI = "oci"

const maxURLBytes = 512

const (
	// dockerHub is the registry that docker.io stands for.
	dockerHub = "registry-1.docker.io"
	// dockerHubTokens is where that registry sends clients to sign in.
	dockerHubTokens = "https://auth.docker.io"
)

var plainSegment = regexp.MustCompile(`^[A-Za-z0-9_~+@:.-]+$`)

// ParseRepository reads the URL of a chart repository. It refuses all that a server could
// read as another path, so that no URL leads out of the prefix that it seems to be under.
func ParseRepository(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	switch {
	case len(text) > maxURLBytes:
		return nil, fmt.Errorf("may have at most %d characters", maxURLBytes)
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"https", "http", SchemeOCI}, u.Scheme):
		return nil, errors.New("must be a URL that begins with https://, http:// or oci://")
	case u.User != nil:
		return nil, errors.New("may not hold credentials: put those in the Secret of an Integration")
	case strings.ContainsAny(text, "?#%"):
		return nil, errors.New("may not have a query, a fragment or an escape")
	}
	for _, segment := range strings.Split(u.Path, "/")[1:] {
		if !plainSegment.MatchString(segment) || strings.Trim(segment, ".") == "" {
			return nil, fmt.Errorf("may not have the segment %q in its path", segment)
		}
	}
	u.Host = strings.ToLower(u.Host)
	return u, nil
}

// ParseEndpoint reads the URL of any other Integration. An error does not quote it.
func ParseEndpoint(text string) (*url.URL, error) {
	const longest = 4 * maxURLBytes
	u, err := url.Parse(text)
	switch {
	case len(text) > longest:
		return nil, fmt.Errorf("may have at most %d characters", longest)
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"https", "http"}, u.Scheme):
		return nil, errors.New("must be a URL that begins with https:// or http://")
	case u.User != nil:
		return nil, errors.New("may not hold credentials: the Secret has keys for those")
	}
	return u, nil
}

// covers returns the length of the path in an Integration's URL if that URL is a prefix of the repository, or else -1.
func covers(i *v1alpha1.Integration, repository *url.URL, types []v1alpha1.IntegrationType) int {
	if !slices.Contains(types, i.Spec.Type) {
		return -1
	}
	prefix, err := ParseSource(i.Spec.URL)
	// A key may open other doors as another user, so the user of an ssh:// URL is part of the prefix.
	if err != nil || prefix.User.Username() != repository.User.Username() {
		return -1
	}
	sameServer := prefix.Scheme == repository.Scheme && Authority(prefix) == Authority(repository)
	if !sameServer || !strings.HasPrefix(repository.Path+"/", prefix.Path+"/") {
		return -1
	}
	return len(prefix.Path)
}

// Authority returns the host and port of a URL in one spelling, without the scheme's default port.
func Authority(u *url.URL) string {
	usual := ":443"
	switch u.Scheme {
	case "http":
		usual = ":80"
	case SchemeSSH:
		usual = ":22"
	}
	return canonicalHost(strings.TrimSuffix(u.Host, usual))
}

// canonicalHost returns the same name for all that a server goes by.
func canonicalHost(host string) string {
	host = strings.ToLower(host)
	if host == "docker.io" || host == "index.docker.io" {
		return dockerHub
	}
	return host
}

// User is a Bundle that wants to use an Integration.
type User struct {
	// Namespace is empty for a ClusterBundle.
	Namespace string
	Labels    map[string]string
}

// MayUse reports whether an Integration is offered to a Bundle.
func (u User) MayUse(i *v1alpha1.Integration) bool {
	if u.Namespace == "" {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(i.Spec.NamespaceSelector)
	return err == nil && selector.Matches(labels.Set(u.Labels))
}

// prefers chooses between Integrations with the same URL, each of which may be for other namespaces. It reports
// whether the Bundle should use i rather than best, which may be nil.
func (u User) prefers(i, best *v1alpha1.Integration) bool {
	if best == nil {
		return true
	}
	return u.MayUse(i) && (!u.MayUse(best) || cmp.Less(i.Name, best.Name))
}

// ForRepository returns the Integration through which a Bundle reaches a chart repository: the one with the longest
// prefix. It returns nil for a ClusterBundle's repository that none covers.
func ForRepository(all []v1alpha1.Integration, repository *url.URL, user User) (*v1alpha1.Integration, error) {
	return longestPrefix(all, repository, user, v1alpha1.IntegrationChartRepository)
}

// ForSource is ForRepository for the Git repository or the OCI artifact of a source.
func ForSource(all []v1alpha1.Integration, repository *url.URL, user User) (*v1alpha1.Integration, error) {
	if repository.Scheme == SchemeOCI {
		return longestPrefix(all, repository, user, v1alpha1.IntegrationRegistry, v1alpha1.IntegrationChartRepository)
	}
	return longestPrefix(all, repository, user, v1alpha1.IntegrationGitRepository)
}

func longestPrefix(
	all []v1alpha1.Integration, repository *url.URL, user User, types ...v1alpha1.IntegrationType,
) (*v1alpha1.Integration, error) {
	var best *v1alpha1.Integration
	longest := 0
	for n := range all {
		i := &all[n]
		length := covers(i, repository, types)
		if length > longest || (length == longest && user.prefers(i, best)) {
			best = i
			longest = length
		}
	}
	if user.Namespace != "" && (best == nil || !user.MayUse(best)) {
		return nil, fmt.Errorf("no Integration offers this repository to namespace %s; "+
			"the fleet's administrator can add one of type %s, or widen its namespaceSelector", user.Namespace, types[0])
	}
	return best, nil
}
