package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
)

// maxAutoscalerBytes bounds the list of one namespace's autoscalers.
const maxAutoscalerBytes = 32 << 20

// AutoscalerOf returns the kind and name of an autoscaler that targets a
// workload, or "". It reads with the hub's own rights.
func (c *Client) AutoscalerOf(ctx context.Context, workload manifest.ID) (string, error) {
	for _, kind := range drift.Autoscalers() {
		resource, err := c.Resolve(ctx, schema.GroupKind(kind), "")
		if errors.Is(err, ErrNotServed) {
			continue
		} else if err != nil {
			return "", err
		}
		found := ""
		autoscalers := Collection{Resource: resource, Namespace: workload.Namespace, MaxBytes: maxAutoscalerBytes}
		err = c.Each(ctx, autoscalers, func(autoscaler *Object) {
			if targets(autoscaler, workload) {
				found = kind.Kind + " " + autoscaler.ID.Name
			}
		})
		switch {
		case found != "":
			return found, nil
		case err != nil && !apierrors.IsForbidden(err):
			return "", fmt.Errorf("looking for its autoscaler: %w", err)
		}
	}
	return "", nil
}

func targets(autoscaler *Object, workload manifest.ID) bool {
	target := gjson.Get(autoscaler.Raw, "spec.scaleTargetRef")
	// KEDA lets a target leave out its type.
	apiVersion := cmp.Or(target.Get("apiVersion").Str, "apps/v1")
	kind := schema.FromAPIVersionAndKind(apiVersion, cmp.Or(target.Get("kind").Str, "Deployment"))
	return target.Get("name").Str == workload.Name && kind.GroupKind() == workload.GroupKind()
}
