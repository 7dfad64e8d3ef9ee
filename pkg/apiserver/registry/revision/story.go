package revision

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// story is the status subresource of a revision. It has no verb but update, which admission allows only
// to the server itself. So it never serves the secrets of a revision to a user.
type story struct {
	rest.Updater
}

// Story returns the subresource through which the controller adds events to a revision.
func (s *Storage) Story() rest.Storage {
	base := registry.StatusBase{Strategy: s.store.UpdateStrategy.(strategy).Strategy}
	return story{registry.NewStatus(s.store, storyStrategy{base})}
}

// Destroy does nothing: the store belongs to the main resource.
func (story) Destroy() {}

type storyStrategy struct {
	registry.StatusBase
}

func (storyStrategy) AllowUnconditionalUpdate(context.Context) bool { return true }

// PrepareForUpdate takes nothing but events from the request, and adds them to those that the revision has.
func (storyStrategy) PrepareForUpdate(_ context.Context, object, oldObject runtime.Object) {
	r, old := Of(object), Of(oldObject)
	events := r.Status.Events
	isOfSameBundle := r.Labels[v1alpha1.LabelBundleUID] == old.Labels[v1alpha1.LabelBundleUID]
	*r = *old
	if !isOfSameBundle || len(events) == 0 {
		return
	}
	r.ObjectMeta = *old.ObjectMeta.DeepCopy()
	r.Status = history.Told(old.Status, events)
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, v1alpha1.AnnotationLastEvent, history.EventDigest(events[len(events)-1]))
}

func (storyStrategy) ValidateUpdate(context.Context, runtime.Object, runtime.Object) field.ErrorList {
	return nil
}
