package hub

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
)

// Mirror keeps a copy of a collection.
type Mirror interface {
	// Trim drops from an object what the copy does not need, so that a list is never held whole.
	Trim(object runtime.Object)
	Replace(objects []runtime.Object)
	Change(object runtime.Object, deleted bool)
}

// Mirror lists one of Flotilla's resources in a namespace, or with "" in all, and passes on its changes until the
// watch ends. Unlike a reflector it returns each failure, so that its caller can say that the copy is out of date.
func (c *Client) Mirror(ctx context.Context, resource, namespace string, to Mirror) error {
	objects, version, err := c.listTrimmed(ctx, resource, namespace, to)
	if err != nil {
		return err
	}
	to.Replace(objects)
	options := &metav1.ListOptions{Watch: true, ResourceVersion: version}
	changes, err := c.read(resource, namespace).VersionedParams(options, scheme.ParameterCodec).Watch(ctx)
	if err != nil {
		return err
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if event.Type == watch.Error {
			err := apierrors.FromObject(event.Object)
			if apierrors.IsResourceExpired(err) {
				return nil
			}
			return err
		}
		to.Trim(event.Object)
		to.Change(event.Object, event.Type == watch.Deleted)
	}
	return nil
}

// listTrimmed returns all objects as the mirror trims them, and the resource version from which to watch them.
func (c *Client) listTrimmed(
	ctx context.Context, resource, namespace string, mirror Mirror,
) (objects []runtime.Object, version string, _ error) {
	// A page may have this many objects, because the server also bounds its bytes.
	options := &metav1.ListOptions{Limit: 500}
	for {
		page, err := c.read(resource, namespace).VersionedParams(options, scheme.ParameterCodec).Do(ctx).Get()
		if err != nil {
			return nil, "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return nil, "", err
		}
		err = meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
			mirror.Trim(object)
			objects = append(objects, object)
			return nil
		})
		if err != nil {
			return nil, "", err
		}
		options.Continue = list.GetContinue()
		if options.Continue == "" {
			return objects, cmp.Or(list.GetResourceVersion(), "0"), nil
		}
	}
}
