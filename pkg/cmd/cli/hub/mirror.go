package hub

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
)

// Mirror keeps a copy of a collection.
type Mirror interface {
	// Trim drops from an object what the copy does not need, so that a list is never held whole.
	Trim(object runtime.Object)
	Replace(objects []runtime.Object)
	Change(object runtime.Object, deleted bool)
}

// Mirror lists one of Flotilla's resources in a namespace, or with "" in all, and passes on its changes until the watch ends.
// Unlike a reflector it returns each failure, so that its caller can say that the copy is out of date.
func (c *Client) Mirror(ctx context.Context, resource, namespace string, to Mirror) error {
	request := func(options metav1.ListOptions) *rest.Request {
		return c.API.RESTClient().Get().UseProtobufAsDefault().NamespaceIfScoped(namespace, namespace != "").Resource(resource).VersionedParams(&options, scheme.ParameterCodec)
	}
	var objects []runtime.Object
	var version string
	// The server bounds the bytes of a page.
	for options := (metav1.ListOptions{Limit: 500}); version == "" || options.Continue != ""; {
		page, err := request(options).Do(ctx).Get()
		if err != nil {
			return err
		}
		list, err := meta.ListAccessor(page)
		if err == nil {
			err = meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
				to.Trim(object)
				objects = append(objects, object)
				return nil
			})
		}
		if err != nil {
			return err
		}
		version, options.Continue = cmp.Or(list.GetResourceVersion(), "0"), list.GetContinue()
	}
	to.Replace(objects)
	changes, err := request(metav1.ListOptions{Watch: true, ResourceVersion: version}).Watch(ctx)
	if err != nil {
		return err
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		if event.Type == watch.Error {
			if err := apierrors.FromObject(event.Object); !apierrors.IsResourceExpired(err) {
				return err
			}
			break
		}
		to.Trim(event.Object)
		to.Change(event.Object, event.Type == watch.Deleted)
	}
	return nil
}
