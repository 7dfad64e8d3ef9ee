package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flotilla-dev/flotilla/hack/test/hostile"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// firstEvent returns an error unless a new watch on the Bundles of a namespace reports one.
func firstEvent(ctx context.Context, client federation.FederationV1alpha1Interface, namespace string) error {
	w, err := client.Bundles(namespace).Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	defer w.Stop()
	switch event := <-w.ResultChan(); event.Type {
	case watch.Added:
		return nil
	case watch.Error:
		return apierrors.FromObject(event.Object)
	}
	return errors.New("the watch ended with no event")
}

func TestUnreadWatchesAreLimitedAndCutOff(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	// Three events of this size are more than the host and the client buffer between them.
	for _, name := range []string{"a", "b", "c"} {
		spec := hostile.Plain(name, 7<<20)
		spec.Placement = apiSpec().Placement
		apiCreate(t, namespace, name, spec)
	}
	_, careless := apiUser(t, namespace, apiRule("watch", "bundles"))
	_, other := apiUser(t, namespace, apiRule("watch", "bundles"))
	const fitting = 6
	var unread []io.ReadCloser
	began := time.Now()
	for range fitting {
		stream, err := careless.RESTClient().Get().Namespace(namespace).Resource("bundles").Param("watch", "true").Stream(t.Context())
		must(t, err)
		defer stream.Close()
		_, err = stream.Read(make([]byte, 1))
		must(t, err)
		unread = append(unread, stream)
	}
	// On a busy machine, the first may have been cut off already.
	err := firstEvent(t.Context(), careless, namespace)
	mayBeCutOff := time.Since(began) > 10*time.Second
	if !apierrors.IsTooManyRequests(err) && !mayBeCutOff {
		t.Errorf("one more watch got %v", err)
	}
	must(t, firstEvent(t.Context(), other, namespace))

	// The room is free again only once one of them has been cut off.
	eventually(t, func() error { return firstEvent(t.Context(), careless, namespace) })
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	context.AfterFunc(ctx, func() { unread[0].Close() })
	if _, _ = io.Copy(io.Discard, unread[0]); ctx.Err() != nil {
		t.Error("the first watch is still open")
	}
}

func TestAWatchWithASelectorSeesObjectsComeAndGo(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	apiCreate(t, namespace, "other", apiSpec(apiConfigMap("other", "one")))
	apiCreate(t, namespace, "app", apiSpec(apiConfigMap("settings", "one")))
	_, client := apiUser(t, namespace, apiRule("watch patch", "bundles"))
	bundles := client.Bundles(namespace)
	w, err := bundles.Watch(t.Context(), metav1.ListOptions{LabelSelector: "team=a", FieldSelector: "metadata.name!=other"})
	must(t, err)
	defer w.Stop()
	for _, step := range []struct {
		team string
		want watch.EventType
	}{{"a", watch.Added}, {"b", watch.Deleted}} {
		for _, name := range []string{"other", "app"} {
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"team":%q}}}`, step.team)
			_, err := bundles.Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
			must(t, err)
		}
		event := <-w.ResultChan()
		for event.Type == watch.Modified {
			event = <-w.ResultChan()
		}
		b, _ := event.Object.(*v1alpha1.Bundle)
		if event.Type != step.want || b.Name != "app" || b.ResourceVersion == "" || len(b.Spec.Resources) != 1 {
			t.Fatalf("want %s, got %+v", step.want, event)
		}
	}
}
