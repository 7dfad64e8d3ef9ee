package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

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

func (r *run) amendMember(ctx context.Context, member, patch string) error {
	options := metav1.PatchOptions{FieldManager: manager}
	return persist(ctx, func() error {
		_, err := r.api.MemberClusters().Patch(ctx, member, types.MergePatchType, []byte(patch), options)
		return err
	})
}

func (r *run) closeSomeGate(ctx context.Context) error {
	member, kind := pick(r, r.members), pick(r, []string{approval, freeze, window, maintenance, maintenance, maintenance})
	if r.gated[member] != "" {
		return errNoTarget
	}
	return r.closeGate(ctx, member, kind)
}

// ensureGate closes a gate to all classes of change, unless one is closed already or no member is fit for that.
func (r *run) ensureGate(ctx context.Context) error {
	var open []string
	for _, member := range r.members {
		if r.gated[member] != "" && r.gated[member] != maintenance {
			return nil
		}
		// It can take a minute to learn that the hub has seen the gate of a member that does not answer.
		if r.gated[member] == "" && r.cut[member] == nil {
			open = append(open, member)
		}
	}
	if len(open) == 0 {
		return nil
	}
	return r.closeGate(ctx, pick(r, open), pick(r, []string{approval, approval, approval, approval, freeze, window}))
}

// closeGate returns once the controllers have seen the gate.
func (r *run) closeGate(ctx context.Context, member, kind string) error {
	r.note("close %s: %s", member, kind)
	r.gated[member] = kind
	if kind == maintenance {
		// The shares that follow from maintenance pass all gates, as if they had been asked for before any closed.
		r.audit.ask(scaling, overflow, r.members, 0)
		// Staging may do without the member before the audit hears of the gate.
		r.audit.with(func() { r.audit.drainedUntil[member] = r.serial })
	}
	if err := r.amendMember(ctx, member, `{"spec": {`+closedSpecs[kind]+`}}`); err != nil {
		return err
	}
	err := persist(ctx, func() error {
		cluster, err := r.api.MemberClusters().Get(ctx, member, metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != cluster.Generation {
			return fmt.Errorf("the status of %s is not about its spec", member)
		}
		return nil
	})
	r.audit.with(func() { r.audit.gates[member] = gate{kind: kind, serial: r.serial} })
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
	r.audit.with(func() {
		delete(r.audit.gates, member)
		if r.gated[member] == maintenance {
			r.audit.drainedUntil[member] = r.serial
		}
	})
	delete(r.gated, member)
	return r.amendMember(ctx, member, `{"spec": {"changes": null, "maintenance": null}}`)
}

// askingApproval returns the members whose gates an approval opens.
func (r *run) askingApproval() []string {
	return slices.DeleteFunc(slices.Clone(r.members), func(member string) bool { return r.gated[member] != approval })
}

// approveForMember approves one app for one member. It prefers an app that waits there.
func (r *run) approveForMember(ctx context.Context) error {
	member := pick(r, r.askingApproval())
	if member == "" {
		return errNoTarget
	}
	state, err := r.readHubPatiently(ctx)
	if err != nil {
		return err
	}
	waiting := slices.DeleteFunc(slices.Clone(r.apps), func(a *app) bool {
		return state.apps[a.name] == nil || entryOf(state.apps[a.name], member).Gate == nil
	})
	if len(waiting) == 0 {
		waiting = r.apps
	}
	return r.approveApp(ctx, pick(r, waiting), member, r.oneIn(2))
}

// approveApp lets the latest revision of an app into a member, as that member's owner.
// With all, it names the ID of the gate if there is one, and so lets in everything that waits.
func (r *run) approveApp(ctx context.Context, a *app, member string, all bool) error {
	if all {
		awaitBriefly(func() bool {
			stored, err := r.readApp(ctx, a)
			return err == nil && stored.Status.ObservedGeneration == stored.Generation && entryOf(stored, member).Gate != nil
		})
	}
	return persist(ctx, func() error {
		stored, err := r.readApp(ctx, a)
		if err == nil {
			err = sendApproval(ctx, r.owner, stored.Namespace, r.approvalOf(a, stored, member, all))
		}
		// The app may not be placed there, or may have changed since it was read.
		if apierrors.IsConflict(err) || a.deleted && apierrors.IsNotFound(err) {
			r.note("refused: %v", err)
			return nil
		}
		return err
	})
}

// approvalOf returns the approval to send, and tells the audit what that covers.
func (r *run) approvalOf(a *app, stored *v1alpha1.Bundle, member string, all bool) *v1alpha1.Approval {
	approval := &v1alpha1.Approval{
		ObjectMeta: metav1.ObjectMeta{Name: stored.Name}, Revision: stored.Status.Revision, Clusters: []string{member},
	}
	waits := entryOf(stored, member).Gate
	byID := all && waits != nil && waits.ID != "" && (!waits.Changes.Revision || waits.Revision == approval.Revision)
	if byID {
		r.note("approve all that waits of the app %s for %s: %+v", a.name, member, waits.Changes)
		approval.Revision, approval.ID = waits.Revision, waits.ID
		r.audit.approveRest(delivery{member, a.name}, r.serial)
	}
	if !byID || waits.Changes.Revision {
		values := r.latestOf(a, stored)
		r.note("approve revision %d of the app %s for %s: %v", approval.Revision, a.name, member, values)
		r.audit.approveRevision(delivery{member, a.name}, values)
	}
	return approval
}

// entryOf returns the zero entry for a member that a status does not have.
func entryOf(stored *v1alpha1.Bundle, member string) v1alpha1.ClusterStatus {
	for _, entry := range stored.Status.Clusters {
		if entry.Name == member {
			return entry
		}
	}
	return v1alpha1.ClusterStatus{}
}

// awaitBriefly gives the hub a moment for something that makes a step more telling, but that an outage may prevent.
func awaitBriefly(happened func() bool) { awaitUpTo(400*time.Millisecond, happened) }

func awaitUpTo(limit time.Duration, happened func() bool) {
	deadline := time.Now().Add(limit)
	for !happened() && time.Now().Before(deadline) {
		time.Sleep(30 * time.Millisecond)
	}
}
