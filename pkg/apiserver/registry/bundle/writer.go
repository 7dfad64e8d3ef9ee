package bundle

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"
	restclient "k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	client "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// conflictBackoff outlasts a burst of status writes, each of which makes an update conflict.
var conflictBackoff = wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// writer writes Bundles for a subresource. It goes through the API as the caller, so the
// write is authorized, admitted, validated and audited as if they had made it themselves.
// The loopback client alone could do anything.
type writer struct {
	loopback *restclient.Config
	bundles  *resource
}

// write updates the Bundle or, if it has no resourceVersion, creates it.
func (w writer) write(ctx context.Context, b *v1alpha1.Bundle, options metav1.UpdateOptions) (*v1alpha1.Bundle, error) {
	caller, ok := request.UserFrom(ctx)
	if !ok || caller.GetName() == "" {
		return nil, apierrors.NewInternalError(errors.New("the request has no user"))
	}
	// The write is a request of its own, which would otherwise wait for this one to end.
	budget.RequestOf(ctx).Leave()
	config := restclient.CopyConfig(w.loopback)
	config.Impersonate = restclient.ImpersonationConfig{
		UserName: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(), Extra: caller.GetExtra(),
	}
	config.WarningHandlerWithContext = relay{}
	hub, err := client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", caller.GetName(), err)
	}
	create := metav1.CreateOptions{DryRun: options.DryRun, FieldManager: options.FieldManager}
	b.TypeMeta = metav1.TypeMeta{}
	b.Status = v1alpha1.BundleStatus{}
	var written *v1alpha1.ClusterBundle
	switch namespaced, exists := w.bundles.NamespaceScoped(), b.ResourceVersion != ""; {
	case namespaced && exists:
		return hub.Bundles(b.Namespace).Update(ctx, b, options)
	case namespaced:
		return hub.Bundles(b.Namespace).Create(ctx, b, create)
	case exists:
		written, err = hub.ClusterBundles().Update(ctx, (*v1alpha1.ClusterBundle)(b), options)
	default:
		written, err = hub.ClusterBundles().Create(ctx, (*v1alpha1.ClusterBundle)(b), create)
	}
	return (*v1alpha1.Bundle)(written), err
}

// relay passes the warnings of a write on to the caller.
type relay struct{}

func (relay) HandleWarningHeaderWithContext(ctx context.Context, _ int, agent, text string) {
	warning.AddWarning(ctx, agent, text)
}
