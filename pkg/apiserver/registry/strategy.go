package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
)

// Strategy is the part of a create and update strategy that is the same for every kind.
type Strategy struct {
	runtime.ObjectTyper
	names.NameGenerator
	namespaced bool
}

// NewStrategy returns the base of the strategy for a kind.
func NewStrategy(typer runtime.ObjectTyper, namespaced bool) Strategy {
	return Strategy{ObjectTyper: typer, NameGenerator: names.SimpleNameGenerator, namespaced: namespaced}
}

// NamespaceScoped reports whether objects of the kind have a namespace.
func (s Strategy) NamespaceScoped() bool { return s.namespaced }

// AllowCreateOnUpdate is false: a PUT does not create.
func (Strategy) AllowCreateOnUpdate(context.Context) bool { return false }

// AllowUnconditionalUpdate is false: a PUT names the resourceVersion that it is based on.
func (Strategy) AllowUnconditionalUpdate(context.Context) bool { return false }

// Canonicalize does nothing. It would run too late to keep the generation from moving.
func (Strategy) Canonicalize(runtime.Object) {}

// WarningsOnCreate returns none.
func (Strategy) WarningsOnCreate(context.Context, runtime.Object) []string { return nil }

// WarningsOnUpdate returns none.
func (Strategy) WarningsOnUpdate(context.Context, runtime.Object, runtime.Object) []string {
	return nil
}

// Immutable is all of a store but update and patch.
type Immutable interface {
	rest.Storage
	rest.StorageWithReadiness
	rest.StorageVersionProvider
	rest.Scoper
	rest.SingularNameProvider
	rest.Creater
	rest.Getter
	rest.Lister
	rest.Watcher
	rest.GracefulDeleter
	rest.CollectionDeleter
}
