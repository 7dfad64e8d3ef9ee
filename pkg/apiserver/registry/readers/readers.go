// Package readers masks Bundles and revisions for callers who may not see their secrets.
package readers

import (
	"context"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/admission"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// parallelItems is for how many items of a list the host is asked at once.
const parallelItems = 8

// Mask decides who sees the secrets of Bundles, or of ClusterBundles, and of their revisions.
type Mask struct {
	// Authorizer must remember its decisions for a while, because it is asked again for each object.
	Authorizer authorizer.UnconditionalAuthorizer
	// Resource is bundles or clusterbundles.
	Resource string
}

// Answer returns an object or a list as the caller of a request may see it. It changes no stored object.
func (m Mask) Answer(ctx context.Context, answer runtime.Object) runtime.Object {
	if answer == nil || admission.FromLoopback(ctx) || m.seesAllIn(ctx, request.NamespaceValue(ctx)) {
		return answer
	}
	items, err := meta.ExtractList(answer)
	if err != nil {
		// It is no list.
		return m.object(ctx, answer)
	}
	var group errgroup.Group
	group.SetLimit(parallelItems)
	for i := range items {
		group.Go(func() error {
			items[i] = m.object(ctx, items[i])
			return nil
		})
	}
	_ = group.Wait()                // Masking cannot fail.
	_ = meta.SetList(answer, items) // The items have the type that they had.
	return answer
}

// SeesSecretsOf reports whether the caller of a request gets a Bundle with no mask, whatever it holds.
func (m Mask) SeesSecretsOf(ctx context.Context, namespace, name string) bool {
	return admission.FromLoopback(ctx) || m.seesAllIn(ctx, namespace) || m.mayChange(ctx, namespace, name)
}

// Watch masks the events of a watch. It asks for each, so a change of the caller's rights holds for open watches too.
func (m Mask) Watch(ctx context.Context, source watch.Interface) watch.Interface {
	if admission.FromLoopback(ctx) {
		return source
	}
	events := make(chan watch.Event)
	masked := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		for {
			select {
			case <-masked.StopChan():
				return
			case event, open := <-source.ResultChan():
				if !open {
					return
				}
				select {
				case events <- watch.Event{Type: event.Type, Object: m.eventObject(ctx, event)}:
				case <-masked.StopChan():
					return
				}
			}
		}
	}()
	return masked
}

func (m Mask) eventObject(ctx context.Context, event watch.Event) runtime.Object {
	if event.Type == watch.Bookmark || event.Type == watch.Error {
		return event.Object
	}
	if cached, isCached := event.Object.(runtime.CacheableObject); isCached {
		return m.Answer(ctx, cached.GetObject())
	}
	return m.Answer(ctx, event.Object)
}

// object returns a masked copy of a Bundle or a revision, unless the caller may see its secrets.
func (m Mask) object(ctx context.Context, object runtime.Object) runtime.Object {
	result, bundleName := shallowCopy(object)
	if result == nil {
		return object
	}
	metadata, content := result.(metav1.Object), manifest.ContentOf(result)
	namespace := metadata.GetNamespace()
	if m.seesAllIn(ctx, namespace) {
		return object
	}
	annotations, inAnnotations := masking.Annotations(metadata.GetAnnotations())
	masked, inContent := masking.Content(*content)
	if !inAnnotations && !inContent || m.mayChange(ctx, namespace, bundleName) {
		return object
	}
	metadata.SetAnnotations(annotations)
	*content = masked
	return result
}

// shallowCopy returns a copy of a Bundle or a revision, and the name of the Bundle.
// For any other object it returns nil.
func shallowCopy(object runtime.Object) (_ runtime.Object, bundleName string) {
	switch o := object.(type) {
	case *v1alpha1.Bundle:
		return new(*o), o.Name
	case *v1alpha1.ClusterBundle:
		return new(*o), o.Name
	case *v1alpha1.BundleRevision:
		return new(*o), o.Labels[v1alpha1.LabelBundle]
	case *v1alpha1.ClusterBundleRevision:
		return new(*o), o.Labels[v1alpha1.LabelBundle]
	}
	return nil, ""
}

// seesAllIn reports whether the caller sees the secrets of all Bundles in a namespace or, with none, in all of them.
func (m Mask) seesAllIn(ctx context.Context, namespace string) bool {
	secrets := authorizer.AttributesRecord{Resource: "secrets", Namespace: namespace}
	return m.mayChange(ctx, namespace, "") || m.allows(ctx, secrets, "get", "list")
}

// mayChange asks about one Bundle or, with no name, about all.
func (m Mask) mayChange(ctx context.Context, namespace, name string) bool {
	bundle := authorizer.AttributesRecord{
		APIGroup: v1alpha1.GroupName, Resource: m.Resource, Namespace: namespace, Name: name,
	}
	return m.allows(ctx, bundle, "update", "patch")
}

// allows reports whether the caller has any of some verbs. If the host cannot be asked, the caller has none.
func (m Mask) allows(ctx context.Context, question authorizer.AttributesRecord, verbs ...string) bool {
	caller, known := request.UserFrom(ctx)
	if !known {
		return false
	}
	question.User = caller
	question.ResourceRequest = true
	for _, verb := range verbs {
		question.Verb = verb
		if decision, _, _ := m.Authorizer.Authorize(ctx, question); decision == authorizer.DecisionAllow {
			return true
		}
	}
	return false
}
