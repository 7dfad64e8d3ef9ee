package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const approval, freeze, window, maintenance = "approval", "freeze", "window", "maintenance"

// closedSpecs has the fields of a MemberCluster's spec for each kind of gate.
var closedSpecs = map[string]string{
	approval:    `"changes": {"approval": true}`,
	freeze:      `"changes": {"freezes": [{"from": "2020-01-01T00:00:00Z", "until": "2200-01-01T00:00:00Z"}]}`,
	window:      `"changes": {"windows": [{"schedule": "0 0 29 2 *", "duration": "1m"}]}`,
	maintenance: `"maintenance": true`,
}

func (r *run) amendMember(ctx context.Context, member, fields string) error {
	return persist(ctx, func() error {
		_, err := r.api.MemberClusters().Patch(ctx, member, types.MergePatchType, []byte(`{"spec": {`+fields+`}}`), metav1.PatchOptions{FieldManager: manager})
		return err
	})
}

// closeGate returns once the controllers have seen the gate.
func (r *run) closeGate(ctx context.Context) error {
	member, kind := pick(r, r.fleet.Members).Name, pick(r, []string{approval, approval, freeze, window, maintenance, maintenance})
	if r.gated[member] != "" {
		return errNoTarget
	}
	r.note("close %s: %s", member, kind)
	r.gated[member] = kind
	if err := r.amendMember(ctx, member, closedSpecs[kind]); err != nil {
		return err
	}
	err := persist(ctx, func() error {
		cluster, err := r.api.MemberClusters().Get(ctx, member, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady); ready == nil || ready.ObservedGeneration != cluster.Generation {
			return fmt.Errorf("the status of %s is not about its spec", member)
		}
		return nil
	})
	r.audit.with(func() { r.audit.gates[member] = gate{kind, r.serial} })
	return err
}

func (r *run) openSomeGate(ctx context.Context) error {
	if member := pick(r, slices.Sorted(maps.Keys(r.gated))); member != "" {
		return r.openGate(ctx, member)
	}
	return errNoTarget
}

func (r *run) openGate(ctx context.Context, member string) error {
	r.note("open %s", member)
	if err := r.journal.CatchUp(ctx); err != nil {
		return err
	}
	r.audit.with(func() { delete(r.audit.gates, member) })
	delete(r.gated, member)
	return r.amendMember(ctx, member, `"changes": null, "maintenance": null`)
}

// approveForMember lets the latest value of one app into one member, as its owner.
func (r *run) approveForMember(ctx context.Context) error {
	member, a := pick(r, r.fleet.Members).Name, pick(r, r.apps)
	if r.gated[member] != approval {
		return errNoTarget
	}
	r.note("approve %s of the app %s for %s", a.value, a.name, member)
	r.audit.with(func() { r.audit.permits[permit{member, a.value}] = true })
	return persist(ctx, func() error {
		stored, err := r.readApp(ctx, a)
		if err == nil {
			err = sendApproval(ctx, r.owner, stored.Namespace, &v1alpha1.Approval{ObjectMeta: metav1.ObjectMeta{Name: stored.Name}, Revision: stored.Status.Revision, Clusters: []string{member}})
		}
		// The app may not be placed there, or may run that revision already.
		if apierrors.IsConflict(err) {
			r.note("refused: %v", err)
			return nil
		}
		return err
	})
}
