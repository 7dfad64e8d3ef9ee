package member

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// rediscoverAfter bounds how often a kind that is missing is looked for again.
const rediscoverAfter = 500 * time.Millisecond

// ErrNotServed is returned for a kind, or a version, that the cluster lacks.
var ErrNotServed = errors.New("the cluster does not serve it")

// Resource is how a cluster serves one version of a kind.
type Resource struct {
	Kind       schema.GroupKind
	Version    string
	Plural     string
	Namespaced bool
	Scalable   bool
}

// path returns the URL path of an object, or of the collection if name is empty.
func (r *Resource) path(namespace, name string) string {
	path := "/apis/" + r.Kind.Group + "/" + r.Version
	if r.Kind.Group == "" {
		path = "/api/" + r.Version
	}
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	if path += "/" + r.Plural; name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// catalog caches a cluster's discovery.
type catalog struct {
	client  *discovery.DiscoveryClient
	current atomic.Pointer[served]
	// refreshing lets one caller ask the cluster while the others wait for its answer.
	refreshing sync.Mutex
}

// served is one answer of discovery.
type served struct {
	// kinds has the versions of each kind, the preferred one first.
	kinds map[schema.GroupKind][]*Resource
	// unknown are the groups whose discovery failed. Their kinds are neither present nor absent.
	unknown map[string]bool
	err     error
	at      time.Time
}

// Resolve returns the resource of a kind, in the preferred version if version is
// empty. It returns ErrNotServed only if discovery has just said so.
func (c *Client) Resolve(ctx context.Context, kind schema.GroupKind, version string) (*Resource, error) {
	if resource := c.catalog.current.Load().find(kind, version); resource != nil {
		return resource, nil
	}
	fresh := c.catalog.refresh(ctx)
	switch resource := fresh.find(kind, version); {
	case resource != nil:
		return resource, nil
	case fresh.err != nil:
		return nil, fmt.Errorf("discovery: %w", withoutAddress(fresh.err))
	case fresh.unknown[kind.Group]:
		return nil, fmt.Errorf("the API group %s is unavailable", kind.Group)
	}
	return nil, ErrNotServed
}

// Rediscover drops what is known of the cluster's kinds, after a sign that they changed.
func (c *Client) Rediscover() { c.catalog.current.Store(nil) }

func (s *served) find(kind schema.GroupKind, version string) *Resource {
	if s == nil {
		return nil
	}
	for _, resource := range s.kinds[kind] {
		if version == "" || resource.Version == version {
			return resource
		}
	}
	return nil
}

func (c *catalog) refresh(ctx context.Context) *served {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	last := c.current.Load()
	if last != nil && time.Since(last.at) < rediscoverAfter {
		return last
	}
	groups, lists, err := c.client.ServerGroupsAndResourcesWithContext(ctx)
	fresh := &served{unknown: map[string]bool{}, at: time.Now()}
	if failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err); partial {
		for groupVersion := range failed {
			fresh.unknown[groupVersion.Group] = true
		}
	} else {
		fresh.err = err
	}
	if fresh.err == nil {
		fresh.kinds = indexKinds(groups, lists)
	} else if last != nil {
		fresh.kinds = last.kinds
	}
	c.current.Store(fresh)
	return fresh
}

// indexKinds keeps the resources that can be listed and watched: no other can be kept as declared.
func indexKinds(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) map[schema.GroupKind][]*Resource {
	preferred := map[string]string{}
	for _, group := range groups {
		preferred[group.Name] = group.PreferredVersion.Version
	}
	kinds := map[schema.GroupKind][]*Resource{}
	for _, list := range lists {
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		for _, api := range list.APIResources {
			if strings.Contains(api.Name, "/") || !slices.Contains(api.Verbs, "list") || !slices.Contains(api.Verbs, "watch") {
				continue
			}
			resource := &Resource{
				Kind:    schema.GroupKind{Group: groupVersion.Group, Kind: api.Kind},
				Version: groupVersion.Version, Plural: api.Name, Namespaced: api.Namespaced,
				Scalable: slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == api.Name+"/scale" }),
			}
			at := len(kinds[resource.Kind])
			if resource.Version == preferred[groupVersion.Group] {
				at = 0
			}
			kinds[resource.Kind] = slices.Insert(kinds[resource.Kind], at, resource)
		}
	}
	return kinds
}

// ScalePath returns where objects of the kind keep their replicas, or nil if the
// kind has no scale subresource.
func (c *Client) ScalePath(ctx context.Context, kind schema.GroupKind) (manifest.Pointer, error) {
	resource, err := c.Resolve(ctx, kind, "")
	if err != nil || !resource.Scalable {
		return nil, err
	}
	path := "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + resource.Plural + "." + kind.Group
	body, err := c.call(ctx, request{verb: "get", method: http.MethodGet, path: path})
	if apierrors.IsNotFound(err) {
		// An aggregated API does not publish the path, but follows the convention.
		return manifest.Pointer{"spec", "replicas"}, nil
	} else if err != nil {
		return nil, err
	}
	crd, err := manifest.Decode([]byte(body))
	if err != nil {
		return nil, err
	}
	for _, version := range manifest.Maps(crd, "spec", "versions") {
		if path := manifest.Text(version, "subresources", "scale", "specReplicasPath"); path != "" && version["name"] == resource.Version {
			return strings.Split(strings.TrimPrefix(path, "."), "."), nil
		}
	}
	return nil, nil
}
