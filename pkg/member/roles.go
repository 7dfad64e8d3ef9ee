package member

import (
	"context"
	"net/http"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// ReadRole returns a Role or a ClusterRole as JSON. It reads with the hub's own rights.
func (c *Cluster) ReadRole(ctx context.Context, role manifest.ID) (string, error) {
	resource, err := c.Resolve(ctx, role.GroupKind(), "v1")
	if err != nil {
		return "", err
	}
	return c.call(ctx, request{verb: "get", method: http.MethodGet, path: resource.path(role.Namespace, role.Name)})
}
