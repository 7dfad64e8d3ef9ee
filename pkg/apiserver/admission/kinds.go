package admission

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
)

// kindLifetime is short, because a CRD can come back with another scope or resource name.
const kindLifetime = 10 * time.Second

// Discovery tells which resources the host serves.
type Discovery interface {
	ServerResourcesForGroupVersionWithContext(ctx context.Context, groupVersion string) (*metav1.APIResourceList, error)
}

// hostKinds finds the host's resource for a kind. It remembers only what it found,
// so a kind can be used as soon as the host serves it.
type hostKinds struct {
	discovery Discovery
	found     *cache.Expiring
}

func (h hostKinds) resource(
	ctx context.Context, kind schema.GroupVersionKind,
) (resource metav1.APIResource, served bool, err error) {
	if found, ok := h.found.Get(kind); ok {
		return found.(metav1.APIResource), true, nil
	}
	list, err := h.discovery.ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return resource, false, nil
	}
	if err != nil {
		return resource, false, fmt.Errorf("asking the host about %s: %w", kind.GroupVersion(), err)
	}
	for _, r := range list.APIResources {
		if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
			h.found.Set(kind, r, kindLifetime)
			return r, true, nil
		}
	}
	return resource, false, nil
}
