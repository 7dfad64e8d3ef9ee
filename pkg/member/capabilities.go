package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// RecordNamespace holds the records of Bundles. It is the same whatever the server's own
// namespace, so that a hub which is set up again finds them.
const RecordNamespace = "flotilla-system"

// Secrets is how every cluster serves those.
var Secrets = &Resource{Kind: manifest.Secret, Version: "v1", Plural: "secrets", Namespaced: true}

// Capabilities asks the cluster for its version and its APIs. A group that is unavailable
// for now keeps what earlier says of it, or a chart would drop that group's objects.
func (c *Client) Capabilities(ctx context.Context, earlier chart.Capabilities) (chart.Capabilities, error) {
	version, err := c.KubernetesVersion(ctx)
	if err != nil {
		return chart.Capabilities{}, fmt.Errorf("reading the member's version: %w", err)
	}
	served := c.refresh(ctx)
	if served.err != nil {
		return chart.Capabilities{}, fmt.Errorf("discovery: %w", withoutAddress(served.err))
	}
	capabilities := chart.Capabilities{KubernetesVersion: version, APIs: served.apis}
	if len(served.unavailable) > 0 {
		apis := slices.DeleteFunc(strings.Fields(earlier.APIs), func(api string) bool {
			group, _, _ := strings.Cut(api, "/")
			return !served.unavailable[group]
		})
		apis = append(apis, strings.Fields(served.apis)...)
		slices.Sort(apis)
		capabilities.APIs = strings.Join(slices.Compact(apis), " ")
	}
	return capabilities, nil
}

// Exists asks the member, with the hub's own rights, whether it has an object.
func (c *Cluster) Exists(ctx context.Context, id manifest.ID) (bool, error) {
	resource, err := c.Resolve(ctx, id.GroupKind(), "")
	if errors.Is(err, ErrNotServed) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if !resource.Namespaced {
		id.Namespace = ""
	}
	live, err := Handle{Client: c.Client, Resource: resource, ID: id}.Get(ctx)
	return live != nil, err
}
