package hub

import (
	"cmp"
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// pageTimeout bounds the wait for one page of a list.
const pageTimeout = time.Minute

// Collection is one of Flotilla's resources in a namespace, or with "" in all. With a Name, it has only that object.
//
// Unlike a reflector, the functions that read one return each failure, so that a caller who keeps a copy can say
// that it is out of date.
type Collection struct {
	Resource, Namespace, Name string
}

// RightToList returns the right to list a collection.
func (of Collection) RightToList() authorizationv1.ResourceAttributes {
	return authorizationv1.ResourceAttributes{
		Verb: "list", Group: v1alpha1.GroupName, Resource: of.Resource, Namespace: of.Namespace,
	}
}

// ListCollection calls visit with each object, and returns the resource version from which to watch them.
// It holds one page at a time.
func (c *Client) ListCollection(ctx context.Context, of Collection, visit func(runtime.Object)) (string, error) {
	if of.Name != "" {
		return "", c.visitNamed(ctx, of, visit)
	}
	// A page may have this many objects, because the server also bounds its bytes.
	options := &metav1.ListOptions{Limit: 500}
	for {
		request := c.read(of.Resource, of.Namespace).VersionedParams(options, scheme.ParameterCodec)
		page, err := request.Timeout(pageTimeout).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		err = meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
			visit(object)
			return nil
		})
		if err != nil {
			return "", err
		}
		options.Continue = list.GetContinue()
		if options.Continue == "" {
			return cmp.Or(list.GetResourceVersion(), "0"), nil
		}
	}
}

func (c *Client) visitNamed(ctx context.Context, of Collection, visit func(runtime.Object)) error {
	object, err := c.read(of.Resource, of.Namespace).Name(of.Name).Timeout(pageTimeout).Do(ctx).Get()
	if IsMissing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	visit(object)
	return nil
}

// WatchCollection calls visit with each change after a resource version, until the watch ends.
func (c *Client) WatchCollection(
	ctx context.Context, of Collection, version string, visit func(object runtime.Object, deleted bool),
) error {
	options := &metav1.ListOptions{Watch: true, ResourceVersion: version}
	request := c.read(of.Resource, of.Namespace).VersionedParams(options, scheme.ParameterCodec)
	changes, err := request.MaxRetries(0).Watch(ctx)
	if err != nil {
		return err
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if event.Type != watch.Error {
			visit(event.Object, event.Type == watch.Deleted)
			continue
		}
		err := apierrors.FromObject(event.Object)
		if apierrors.IsResourceExpired(err) {
			return nil
		}
		return err
	}
	return nil
}

// Ping makes a small request that takes the same right as reading a collection, and goes the same way:
// through the host and the hub to the hub's storage.
func (c *Client) Ping(ctx context.Context, of Collection) error {
	if of.Name != "" {
		return c.visitNamed(ctx, of, func(runtime.Object) {})
	}
	if of.Resource == "bundles" {
		// The server reads a single key only if the list has both a name and a namespace.
		of.Namespace = cmp.Or(of.Namespace, metav1.NamespaceDefault)
	}
	options := &metav1.ListOptions{FieldSelector: "metadata.name=flotilla-ping"}
	request := c.read(of.Resource, of.Namespace).VersionedParams(options, scheme.ParameterCodec)
	return request.MaxRetries(0).Do(ctx).Error()
}
