// Package bundle stores Bundles and ClusterBundles, and serves their subresources.
package bundle

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	restclient "k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/readers"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/revision"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	client "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Config is what the storages of both kinds are made from.
type Config struct {
	Typer   runtime.ObjectTyper
	Options generic.RESTOptionsGetter
	// Loopback reaches this server with the right to impersonate.
	Loopback   *restclient.Config
	Previewer  Previewer
	Inspector  Inspector
	Ancestry   Ancestry
	Planner    Planner
	Gatekeeper Gatekeeper
	// Authorizer says who sees the secrets in a Bundle, and for whom a dry run renders charts.
	Authorizer authorizer.UnconditionalAuthorizer
}

// NewStorage returns Bundles or, if not namespaced, ClusterBundles, with their
// subresources and revisions, by path.
func NewStorage(c Config, namespaced bool) (map[string]rest.Storage, error) {
	s := strategy{registry.NewStrategy(c.Typer, namespaced)}
	store := &genericregistry.Store{
		CreateStrategy: s, UpdateStrategy: s, DeleteStrategy: s, ResetFieldsStrategy: s, TableConvertor: table,
	}
	r := &resource{
		Store: store, kind: v1alpha1.KindBundle, shortName: "fb", previewer: c.Previewer, authorizer: c.Authorizer,
	}
	store.NewFunc = func() runtime.Object { return &v1alpha1.Bundle{} }
	store.NewListFunc = func() runtime.Object { return &v1alpha1.BundleList{} }
	if !namespaced {
		r.kind = v1alpha1.KindClusterBundle
		r.shortName = "fcb"
		store.NewFunc = func() runtime.Object { return &v1alpha1.ClusterBundle{} }
		store.NewListFunc = func() runtime.Object { return &v1alpha1.ClusterBundleList{} }
	}
	singular := strings.ToLower(r.kind)
	plural := singular + "s"
	store.DefaultQualifiedResource = v1alpha1.Resource(plural)
	store.SingularQualifiedResource = v1alpha1.Resource(singular)
	options := registry.Wrapping{Options: c.Options, Wrap: func(s storage.Interface) storage.Interface {
		return planned{orphaning{s}, c.Planner}
	}}
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options}); err != nil {
		return nil, fmt.Errorf("setting up the storage of %s: %w", plural, err)
	}

	revisions, err := revision.NewStorage(c.Typer, c.Options, namespaced)
	if err != nil {
		return nil, err
	}
	status := registry.NewStatus(store, statusStrategy{registry.StatusBase{Strategy: s.Strategy}})
	writer := writer{loopback: c.Loopback, bundles: r}
	hub, err := client.NewForConfig(c.Loopback)
	if err != nil {
		return nil, fmt.Errorf("making the client that reads upstream Bundles: %w", err)
	}
	offers := offers{bundles: r, hub: hub, ancestry: c.Ancestry}
	mask := readers.Mask{Authorizer: c.Authorizer, Resource: plural}
	return map[string]rest.Storage{
		plural:                &maskedBundles{masked{r, mask}, otherVerbsOfBundles{r}},
		plural + "/status":    &maskedStatus{status, mask},
		plural + "/approve":   &approve{bundles: r, status: status, keeper: c.Gatekeeper},
		plural + "/rollback":  &rollback{bundles: r, revisions: revisions, writer: writer},
		plural + "/refresh":   &refresh{bundles: r, status: status, ancestry: c.Ancestry},
		plural + "/rebalance": &rebalance{bundles: r, status: status},
		plural + "/restore":   &restore{bundles: r, revisions: revisions, keeper: c.Gatekeeper, mask: mask},
		plural + "/promote":   &promote{offers: offers, status: status},
		plural + "/preview": &preview{
			bundles: r, revisions: revisions, writer: writer, previewer: c.Previewer, keeper: c.Gatekeeper, mask: mask,
			offers: offers,
		},
		plural + "/tree":     &tree{bundles: r, inspector: c.Inspector},
		plural + "/log":      &log{bundles: r, inspector: c.Inspector},
		revisions.Resource(): &maskedRevisions{masked{revisions, mask}, otherVerbsOfRevisions{revisions}},

		revisions.Resource() + "/status": revisions.Story(),
	}, nil
}

type resource struct {
	*genericregistry.Store
	kind       string
	shortName  string
	previewer  Previewer
	authorizer authorizer.UnconditionalAuthorizer
}

func (r *resource) ShortNames() []string { return []string{r.shortName} }

func (*resource) Categories() []string { return []string{registry.Category} }

func (r *resource) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, create rest.ValidateObjectFunc,
	update rest.ValidateObjectUpdateFunc, forceAllowCreate bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	if !forceAllowCreate {
		// A Bundle from before the limit could take gigabytes to track, and must still let
		// itself be suspended or shrunk.
		info = registry.Untracked{UpdatedObjectInfo: info, If: func(old runtime.Object) bool {
			return manifest.WeighContent(&of(old).Spec.Content) > manifest.MaxWeight
		}}
	}
	var oldGeneration int64
	admit := func(ctx context.Context, object, old runtime.Object) error {
		oldGeneration = of(old).Generation
		return update(ctx, object, old)
	}
	object, created, err := r.Store.Update(ctx, name, info, create, admit, forceAllowCreate, options)
	if err == nil && len(options.DryRun) > 0 && of(object).Generation != oldGeneration {
		err = r.checkCharts(ctx, of(object))
	}
	if err != nil {
		return nil, false, registry.WithoutPatch(err)
	}
	return object, created, nil
}

// stored reads the latest state of a Bundle in the request's namespace.
func (r *resource) stored(ctx context.Context, name string) (*v1alpha1.Bundle, error) {
	object, err := r.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return of(object), nil
}

// changeStatus applies a change to the stored status of a Bundle, within the write, and returns the result.
// The change may be called more than once.
func changeStatus(
	ctx context.Context, status *registry.Status, name string, options *metav1.CreateOptions,
	change func(*v1alpha1.Bundle) error,
) (*v1alpha1.Bundle, error) {
	changeCopy := func(_ context.Context, _, stored runtime.Object) (runtime.Object, error) {
		updated := stored.DeepCopyObject()
		return updated, change(of(updated))
	}
	update := &metav1.UpdateOptions{DryRun: options.DryRun}
	updated, _, err := status.Update(ctx, name, rest.DefaultUpdatedObjectInfo(nil, changeCopy),
		rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, false, update)
	if err != nil {
		return nil, err
	}
	return of(updated), nil
}

// callerOf returns the name of the user who has made a request.
func callerOf(ctx context.Context) (string, error) {
	caller, known := request.UserFrom(ctx)
	if !known || caller.GetName() == "" {
		return "", apierrors.NewInternalError(errors.New("the request has no user"))
	}
	return caller.GetName(), nil
}

// refuse says that a request does not fit the state that the Bundle is in.
func (r *resource) refuse(name string, why error) error {
	return apierrors.NewConflict(r.DefaultQualifiedResource, name, why)
}

func invalid(kind, name string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(v1alpha1.SchemeGroupVersion.WithKind(kind).GroupKind(), name, errs)
}

// named is any object of the API.
type named interface {
	runtime.Object
	metav1.Object
}

// accept checks an object that was posted to a subresource of the named Bundle, and passes it through admission.
func accept(
	ctx context.Context, kind, name string, posted named, errs field.ErrorList, admit rest.ValidateObjectFunc,
) error {
	if posted.GetName() != "" && posted.GetName() != name {
		return apierrors.NewBadRequest(fmt.Sprintf("metadata.name is %q, but the URL names %q", posted.GetName(), name))
	}
	posted.SetName(name)
	posted.SetManagedFields(nil)
	if err := invalid(kind, name, errs); err != nil {
		return err
	}
	return admit(ctx, posted)
}
