package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// target turns the NAME of a verb into a Bundle or a ClusterBundle.
type target struct {
	*env
	clusterScoped bool
}

func (e *env) targetOf(cmd *cobra.Command) *target {
	t := &target{env: e}
	cmd.Flags().BoolVar(&t.clusterScoped, "cluster-scoped", false, "NAME is a ClusterBundle, not a Bundle")
	cmd.ValidArgsFunction = t.completeBundles
	return t
}

// ref says which Bundle or ClusterBundle the flags mean, without asking the hub.
func (t *target) ref(name string) (hub.Ref, error) {
	if t.clusterScoped {
		return hub.Ref{Name: name}, nil
	}
	namespace, _, err := t.namespace()
	return hub.Ref{Namespace: namespace, Name: name}, err
}

// find reads the Bundle. If neither -n nor --cluster-scoped was given, and there
// is no such Bundle, it reads the ClusterBundle.
func (t *target) find(ctx context.Context, name string) (*v1alpha1.Bundle, error) {
	if err := t.connect(); err != nil {
		return nil, err
	}
	ref, err := t.ref(name)
	if err != nil {
		return nil, err
	}
	b, err := t.hub.Get(ctx, ref)
	if !hub.IsMissing(err) {
		return b, err
	}
	if b := t.clusterBundleInstead(ctx, ref); b != nil {
		return b, nil
	}
	return nil, advise(fmt.Errorf("there is no %s", ref), "%q lists what there is.", t.program+" status")
}

// clusterBundleInstead returns the ClusterBundle that a user who named no namespace may mean.
func (t *target) clusterBundleInstead(ctx context.Context, missing hub.Ref) *v1alpha1.Bundle {
	if _, explicit, _ := t.namespace(); explicit || t.clusterScoped {
		return nil
	}
	b, err := t.hub.Get(ctx, hub.Ref{Name: missing.Name})
	if err != nil {
		return nil
	}
	return b
}

// findAll lists what the flags choose, or else everything that the user may list.
func (t *target) findAll(ctx context.Context) ([]*v1alpha1.Bundle, error) {
	if err := t.connect(); err != nil {
		return nil, err
	}
	namespace, explicit, err := t.namespace()
	switch {
	case err != nil:
		return nil, err
	case t.clusterScoped:
		return t.hub.ClusterBundles(ctx)
	case explicit:
		return t.hub.Bundles(ctx, namespace)
	}
	bundles, err := t.hub.AllBundles(ctx)
	if apierrors.IsForbidden(err) {
		t.warn("you may not list the whole fleet, so this covers only the namespace %s", namespace)
		return t.hub.Bundles(ctx, namespace)
	}
	return bundles, err
}
