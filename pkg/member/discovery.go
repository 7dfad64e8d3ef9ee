package member

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/lru"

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
	// Scalable and HasStatus tell of its subresources.
	Scalable, HasStatus bool
}

func (r *Resource) definitionPath() string {
	return "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + r.Plural + "." + r.Kind.Group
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
	path += "/" + r.Plural
	if name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// served is one answer of discovery.
type served struct {
	*kinds
	// err is set if discovery failed. The kinds are then those of the last answer.
	err error
	at  time.Time
}

// kinds is what a cluster serves. It is immutable, so clusters that serve the same share one.
type kinds struct {
	// versions has the versions of each kind, the preferred one first.
	versions map[schema.GroupKind][]*Resource
	// unavailable are the groups whose discovery failed. Their kinds are neither present nor absent.
	unavailable map[string]bool
	// apis is as in chart.Capabilities.
	apis string
}

// recentKinds holds a *kinds for the digest of each discovery document that was last read.
var recentKinds = lru.New(64)

// Resolve returns the resource of a kind, in the preferred version if version is
// empty. It returns ErrNotServed only if discovery has just said so.
func (c *Client) Resolve(ctx context.Context, kind schema.GroupKind, version string) (*Resource, error) {
	if resource := c.served.Load().find(kind, version); resource != nil {
		return resource, nil
	}
	fresh := c.refresh(ctx)
	resource := fresh.find(kind, version)
	switch {
	case resource != nil:
		return resource, nil
	case fresh.err != nil:
		return nil, fmt.Errorf("discovery: %w", withoutAddress(fresh.err))
	case fresh.unavailable[kind.Group]:
		return nil, fmt.Errorf("the API group %s is unavailable", kind.Group)
	}
	return nil, ErrNotServed
}

// Rediscover drops what is known of the cluster's kinds, after a sign that they changed.
func (c *Client) Rediscover() { c.served.Store(nil) }

func (s *served) find(kind schema.GroupKind, version string) *Resource {
	if s == nil {
		return nil
	}
	for _, resource := range s.versions[kind] {
		if version == "" || resource.Version == version {
			return resource
		}
	}
	return nil
}

// refresh asks the cluster what it serves, unless it has only just said so.
func (c *Client) refresh(ctx context.Context) *served {
	c.discovering.Lock()
	defer c.discovering.Unlock()
	last := c.served.Load()
	if last != nil && time.Since(last.at) < rediscoverAfter {
		return last
	}
	fresh := &served{}
	fresh.kinds, fresh.err = c.discover(ctx)
	if fresh.err != nil {
		fresh.kinds = &kinds{}
		if last != nil {
			fresh.kinds = last.kinds
		}
	}
	fresh.at = time.Now()
	c.served.Store(fresh)
	return fresh
}

// discover decodes the cluster's discovery only if no other cluster has given the same.
// Most members of a fleet do, and decoding costs more than the rest of connecting.
func (c *Client) discover(ctx context.Context) (*kinds, error) {
	var documents [2]string
	for i, root := range []string{"/api", "/apis"} {
		var err error
		r := request{method: http.MethodGet, path: root, accept: discovery.AcceptV2 + "," + discovery.AcceptV1}
		documents[i], err = c.callNow(ctx, r, requestTimeout)
		if err != nil {
			return nil, err
		}
		if gjson.Get(documents[i], "kind").Str != "APIGroupDiscoveryList" {
			return c.discoverEachGroup(ctx)
		}
	}
	digest := sha256.Sum256([]byte(documents[0] + documents[1]))
	if known, ok := recentKinds.Get(digest); ok {
		return known.(*kinds), nil
	}
	var all apidiscoveryv2.APIGroupDiscoveryList
	for _, document := range documents {
		var list apidiscoveryv2.APIGroupDiscoveryList
		if err := json.Unmarshal([]byte(document), &list); err != nil {
			return nil, err
		}
		all.Items = append(all.Items, list.Items...)
	}
	groups, lists, failed := discovery.SplitGroupsAndResources(all)
	found := newKinds(groups.Groups, slices.SortedFunc(maps.Values(lists), func(a, b *metav1.APIResourceList) int {
		return version.CompareKubeAwareVersionStrings(path.Base(b.GroupVersion), path.Base(a.GroupVersion))
	}), failed)
	recentKinds.Add(digest, found)
	return found, nil
}

// discoverEachGroup is for a cluster, or a proxy in front of one, that has no aggregated discovery.
func (c *Client) discoverEachGroup(ctx context.Context) (*kinds, error) {
	found, lists, err := c.legacyDiscovery.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, err
	}
	var groups []metav1.APIGroup
	for _, group := range found {
		groups = append(groups, *group)
	}
	return newKinds(groups, lists, failed), nil
}

// newKinds keeps the resources that can be listed and watched: no other can be kept as declared.
func newKinds(groups []metav1.APIGroup, lists []*metav1.APIResourceList, failed map[schema.GroupVersion]error) *kinds {
	preferred := map[string]string{}
	for _, group := range groups {
		preferred[group.Name] = group.PreferredVersion.Version
	}
	k := &kinds{versions: map[schema.GroupKind][]*Resource{}, unavailable: map[string]bool{}}
	for groupVersion := range failed {
		k.unavailable[groupVersion.Group] = true
	}
	apis := sets.New[string]()
	for _, list := range lists {
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		apis.Insert(list.GroupVersion)
		for _, api := range list.APIResources {
			apis.Insert(list.GroupVersion + "/" + api.Kind)
			watchable := slices.Contains(api.Verbs, "list") && slices.Contains(api.Verbs, "watch")
			if strings.Contains(api.Name, "/") || !watchable {
				continue
			}
			has := func(subresource string) bool {
				return slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool {
					return sub.Name == api.Name+"/"+subresource
				})
			}
			resource := &Resource{
				Kind:    schema.GroupKind{Group: groupVersion.Group, Kind: api.Kind},
				Version: groupVersion.Version, Plural: api.Name, Namespaced: api.Namespaced,
				Scalable: has("scale"), HasStatus: has("status"),
			}
			at := len(k.versions[resource.Kind])
			if resource.Version == preferred[groupVersion.Group] {
				at = 0
			}
			k.versions[resource.Kind] = slices.Insert(k.versions[resource.Kind], at, resource)
		}
	}
	k.apis = strings.Join(sets.List(apis), " ")
	return k
}

// scalePath returns where objects of the kind keep their replicas, or nil if the
// kind has no scale subresource.
func (c *Client) scalePath(ctx context.Context, kind schema.GroupKind) (manifest.Pointer, error) {
	resource, err := c.Resolve(ctx, kind, "")
	if err != nil || !resource.Scalable {
		return nil, err
	}
	body, err := c.call(ctx, request{verb: "get", method: http.MethodGet, path: resource.definitionPath()})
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
		path := manifest.Text(version, "subresources", "scale", "specReplicasPath")
		if path != "" && version["name"] == resource.Version {
			return strings.Split(strings.TrimPrefix(path, "."), "."), nil
		}
	}
	return nil, nil
}
