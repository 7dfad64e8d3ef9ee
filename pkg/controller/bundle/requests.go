package bundle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metadatascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// typed returns a Bundle as the kind that it is.
func typed(bundle *v1alpha1.Bundle) runtime.Object {
	if bundle.Namespace == "" {
		return (*v1alpha1.ClusterBundle)(bundle)
	}
	return bundle
}

// putStatus stores a status on exactly the state of the Bundle that it was
// made for, and returns the new state. The spec travels in neither direction.
// It first takes out of that status the events that their revisions have.
func (c *Controller) putStatus(
	ctx context.Context, e *entry, bundle *v1alpha1.Bundle, status *v1alpha1.BundleStatus,
) (*v1alpha1.Bundle, error) {
	owner, began := plan.OwnerOf(bundle), time.Now()
	status.Events = c.revisions.Untold(&e.unstored, owner, status.Events)
	result := c.Hub.FederationV1alpha1().RESTClient().Put().UseProtobufAsDefault().
		NamespaceIfScoped(owner.Namespace, owner.Namespaced()).
		Resource(hub.ResourceOf(owner).Resource).Name(owner.Name).SubResource("status").
		SetHeader("Accept", hub.OnlyMetadata).
		Body(typed(&v1alpha1.Bundle{ObjectMeta: bundle.ObjectMeta, Status: *status})).
		Do(ctx)
	// Only Error gives the server's own message.
	raw, _ := result.Raw()
	err := result.Error()
	var stored metav1.PartialObjectMetadata
	if err == nil {
		_, _, err = metadatascheme.Codecs.UniversalDeserializer().Decode(raw, nil, &stored)
	}
	if err != nil {
		return nil, fmt.Errorf("writing status: %w", err)
	}
	e.writes.wrote(time.Since(began))

	next := *bundle
	next.ResourceVersion = stored.ResourceVersion
	next.Status = *status
	c.cache.wrote(e, &next)
	c.announce(bundle, &next)
	return &next, nil
}

func (c *Controller) removeFinalizer(ctx context.Context, bundle *v1alpha1.Bundle) error {
	if !slices.Contains(bundle.Finalizers, v1alpha1.Finalizer) {
		return nil
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = bundle.ResourceVersion
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(bundle.Finalizers), func(f string) bool {
		return f == v1alpha1.Finalizer
	})
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.HubMetadata.Resource(hub.ResourceOf(plan.OwnerOf(bundle))).Namespace(bundle.Namespace).
		Patch(ctx, bundle.Name, types.MergePatchType, body, metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("removing the finalizer: %w", err)
	}
	return nil
}
