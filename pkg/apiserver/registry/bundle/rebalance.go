package bundle

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// rebalance counts a request in the status, which is how it reaches the leader from any replica.
type rebalance struct {
	bundles *resource
	status  *registry.Status
}

var _ rest.NamedCreater = (*rebalance)(nil)

func (*rebalance) New() runtime.Object { return &v1alpha1.Rebalance{} }

func (*rebalance) Destroy() {}

func (r *rebalance) Create(
	ctx context.Context, name string, object runtime.Object,
	admit rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	answer := &v1alpha1.Rebalance{ObjectMeta: object.(*v1alpha1.Rebalance).ObjectMeta}
	if err := accept(ctx, "Rebalance", name, answer, nil, admit); err != nil {
		return nil, err
	}
	caller, err := callerOf(ctx)
	if err != nil {
		return nil, err
	}
	b, err := changeStatus(ctx, r.status, name, options, func(b *v1alpha1.Bundle) error {
		if err := checkRebalance(b); err != nil {
			return r.bundles.refuse(name, err)
		}
		plan.RequestRebalance(&b.Status, caller)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(options.DryRun) == 0 {
		answer.Request = plan.RebalanceOf(&b.Status).Requested
		return answer, nil
	}
	answer.Moves, answer.Warnings, err = r.bundles.previewer.Moves(ctx, b)
	if err != nil {
		return nil, err
	}
	return answer, nil
}

// checkRebalance says why a Bundle cannot be rebalanced now.
func checkRebalance(b *v1alpha1.Bundle) error {
	switch {
	case len(b.Spec.Replicas)+len(b.Spec.Placement.Preferences) == 0:
		return errors.New("it has neither spec.replicas nor placement.preferences, so nothing of it can move")
	case b.DeletionTimestamp != nil:
		return errors.New("it is being deleted")
	case b.Spec.Suspend:
		return errors.New("it is suspended")
	case len(plan.RebalanceOf(&b.Status).Users) >= history.MaxAuthors:
		return fmt.Errorf("the moves that %d users have asked for still wait at a gate", history.MaxAuthors)
	}
	return nil
}
