package member

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// CreateOnly is a resource version that no existing object has. An apply that
// carries it creates the object if it is absent and fails with a conflict if it
// is not, so the usual path needs no read to be sure that it takes nothing over.
const CreateOnly = "1"

// Handle sends the requests for one object.
type Handle struct {
	Client   *Client
	Resource *Resource
	ID       manifest.ID
	// User is who to impersonate. If empty, the hub acts as itself.
	User string
}

// Get reads the object. It returns nil if there is none.
func (h Handle) Get(ctx context.Context) (*Object, error) {
	object, err := h.object(ctx, request{verb: "get", method: http.MethodGet})
	if IsObjectNotFound(err) {
		return nil, nil
	}
	return object, err
}

// Apply sends a forced server-side apply.
func (h Handle) Apply(ctx context.Context, body []byte) (*Object, error) {
	return h.object(ctx, applyRequest(body))
}

// TryApply returns what Apply would make of the object, and changes nothing.
func (h Handle) TryApply(ctx context.Context, body []byte) (*Object, error) {
	return h.object(ctx, dryRun(applyRequest(body)))
}

// TryCreate checks that the body would be accepted as a new object if its name
// were free. A name is found taken only after admission and validation.
func (h Handle) TryCreate(ctx context.Context, body []byte) error {
	r := dryRun(request{
		method: http.MethodPost, path: h.Resource.path(h.ID.Namespace, ""), user: h.User,
		query:       "fieldValidation=" + metav1.FieldValidationStrict,
		contentType: runtime.ContentTypeJSON, body: body,
	})
	if _, err := h.Client.call(ctx, r); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// Merge sends a JSON merge patch.
func (h Handle) Merge(ctx context.Context, patch []byte) (*Object, error) {
	return h.object(ctx, request{
		verb: "patch", method: http.MethodPatch, query: "fieldManager=" + v1alpha1.FieldManager,
		contentType: string(types.MergePatchType), body: patch,
	})
}

// Patch sends a JSON patch.
func (h Handle) Patch(ctx context.Context, patch []byte) (*Object, error) {
	return h.object(ctx, patchRequest(patch))
}

// TryPatch returns what Patch would make of the object, and changes nothing.
func (h Handle) TryPatch(ctx context.Context, patch []byte) (*Object, error) {
	return h.object(ctx, dryRun(patchRequest(patch)))
}

func patchRequest(patch []byte) request {
	return request{
		verb:        "patch",
		method:      http.MethodPatch,
		query:       "fieldManager=" + v1alpha1.FieldManager,
		contentType: string(types.JSONPatchType),
		body:        patch,
	}
}

// Delete deletes the object if it is still exactly the one seen. It returns the
// object if finalizers keep it for now, and nil if it is gone.
func (h Handle) Delete(ctx context.Context, seen *Object) (*Object, error) {
	// Without a policy, a Job would orphan its pods.
	propagation := metav1.DeletePropagationBackground
	uid := types.UID(seen.UID)
	body, err := json.Marshal(metav1.DeleteOptions{
		PropagationPolicy: &propagation,
		Preconditions:     &metav1.Preconditions{UID: &uid, ResourceVersion: &seen.ResourceVersion},
	})
	if err != nil {
		return nil, err
	}
	object, err := h.object(ctx, request{
		verb:        "delete",
		method:      http.MethodDelete,
		contentType: runtime.ContentTypeJSON,
		body:        body,
	})
	if err == nil {
		klog.FromContext(ctx).Info("Deleted an object in a member",
			"server", h.Client.base, "object", h.ID.String(), "uid", seen.UID, "owner", seen.Owner.String())
	}
	finished := err == nil && !object.Terminating
	if finished || IsObjectNotFound(err) {
		return nil, nil
	}
	return object, err
}

// PodResource is the same in every cluster.
var PodResource = &Resource{Kind: schema.GroupKind{Kind: "Pod"}, Version: "v1", Plural: "pods", Namespaced: true}

// MaxPods is how many pods Pods returns at most.
const MaxPods = 100

// Pods returns the first pods beside the object that match a label selector.
func (h Handle) Pods(ctx context.Context, selector string) ([]*Object, error) {
	collection := Collection{
		Resource:  PodResource,
		Namespace: h.ID.Namespace,
		User:      h.User,
		Query:     url.Values{"labelSelector": {selector}, "limit": {strconv.Itoa(MaxPods)}},
	}
	objects, _, err := h.Client.page(ctx, PodResource, collection.request("list", url.Values{}))
	return objects, err
}

// Log opens the log of a pod, which lasts until ctx ends or it is closed.
func (h Handle) Log(ctx context.Context, query url.Values) (io.ReadCloser, error) {
	response, err := h.Client.open(ctx, request{
		verb:   "log",
		method: http.MethodGet,
		path:   h.Resource.path(h.ID.Namespace, h.ID.Name) + "/log",
		query:  query.Encode(),
		user:   h.User,
	})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (h Handle) object(ctx context.Context, r request) (*Object, error) {
	r.path = h.Resource.path(h.ID.Namespace, h.ID.Name)
	r.user = h.User
	body, err := h.Client.call(ctx, r)
	if apierrors.IsNotFound(err) && !IsObjectNotFound(err) {
		h.Client.Rediscover()
	}
	if err != nil {
		return nil, err
	}
	return decodeObject(h.Resource, body)
}

// IsObjectNotFound tells a missing object from a missing path, as when a version
// is no longer served or a proxy has lost its backend.
func IsObjectNotFound(err error) bool {
	details := StatusOf(err).Details
	return apierrors.IsNotFound(err) && details != nil && details.Name != ""
}

// IsNamespaceMissing reports whether a write failed for want of its namespace.
func IsNamespaceMissing(err error) bool {
	return IsObjectNotFound(err) && StatusOf(err).Details.Kind == "namespaces"
}

func applyRequest(body []byte) request {
	return request{
		verb:        "apply",
		method:      http.MethodPatch,
		contentType: string(types.ApplyYAMLPatchType),
		body:        manifest.EscapeForYAML(body),
		// An apply refuses unknown fields in any case. Validation would only parse the
		// body again, for duplicate keys that it cannot have.
		query: "fieldManager=" + v1alpha1.FieldManager + "&force=true&fieldValidation=" + metav1.FieldValidationIgnore,
	}
}

func dryRun(r request) request {
	r.verb = "dryrun"
	r.query += "&dryRun=" + metav1.DryRunAll
	return r
}
