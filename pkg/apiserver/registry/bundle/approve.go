package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// approve records an approval in the status. It decides on the stored status within
// the write, so what is approved is what waited.
type approve struct {
	bundles *resource
	status  *registry.Status
	keeper  Gatekeeper
}

var _ interface {
	rest.NamedCreater
	rest.SubresourceObjectMetaPreserver
} = (*approve)(nil)

func (*approve) New() runtime.Object { return &v1alpha1.Approval{} }

func (*approve) Destroy() {}

// PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate keeps the UID, which says which Bundle was reviewed.
func (*approve) PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate() bool { return true }

func (a *approve) Create(
	ctx context.Context, name string, object runtime.Object,
	admit rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	approval := object.(*v1alpha1.Approval)
	if err := accept(ctx, "Approval", name, approval, validation.Approval(approval), admit); err != nil {
		return nil, err
	}
	caller, err := callerOf(ctx)
	if err != nil {
		return nil, err
	}
	decide := approveStage
	switch {
	case len(approval.Withdrawals) > 0:
		decide = approveWithdrawals
	case approval.Prunes:
		decide = approvePrunes
	case approval.Draws != "":
		decide = approveDraws
	case approval.LostRecord:
		decide = approveLostRecord
	case len(approval.Clusters) > 0:
		decide = approveMembers
		err = a.checkMembers(ctx, approval)
	case approval.Emergency != "":
		decide = declareEmergency
		approval.Clusters, err = a.emergencyMembers(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	_, err = changeStatus(ctx, a.status, name, options, func(b *v1alpha1.Bundle) error {
		if approval.UID != "" && approval.UID != b.UID {
			return a.refusal(name, errors.New("it has been deleted and created again since it was reviewed"))
		}
		before := b.Status.DeepCopy()
		if err := decide(b, approval, caller, metav1.Now()); err != nil {
			return a.refusal(name, err)
		}
		if equality.Semantic.DeepEqual(&b.Status, before) {
			return nil
		}
		tell(ctx, b, eventOfApproval(b, approval))
		if waitsForApproval(&b.Status) {
			// The conditions tell of the wait that has just ended, which a client would take for the answer.
			resetConditions(b)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return approval, nil
}

// waitsForApproval reports whether the conditions give a cause that some approval ends.
func waitsForApproval(status *v1alpha1.BundleStatus) bool {
	stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled)
	hasGate := func(c v1alpha1.ClusterStatus) bool { return c.Gate != nil }
	awaitsStage := status.Rollout != nil && status.Rollout.Phase == v1alpha1.RolloutAwaitingApproval
	// A member that fails is reported ahead of the wait, which may be for its fix.
	return plan.WaitsAtGate(status) || awaitsStage || slices.ContainsFunc(status.Clusters, hasGate) ||
		stalled != nil && stalled.Status == metav1.ConditionTrue && slices.Contains([]string{
			v1alpha1.ReasonWithdrawalsHeld, v1alpha1.ReasonMemberUnreachable, v1alpha1.ReasonHeld,
			v1alpha1.ReasonEmptyStage, v1alpha1.ReasonRolloutPaused, v1alpha1.ReasonRolledBack,
			v1alpha1.ReasonWouldReplaceSecret, v1alpha1.ReasonRecordLost,
		}, stalled.Reason)
}

func notLatest(b *v1alpha1.Bundle, approval *v1alpha1.Approval) error {
	return fmt.Errorf("revision %d is not the latest, which is %d", approval.Revision, b.Status.Revision)
}

// checkResolved returns an error unless the latest revision has all its artifacts.
func checkResolved(b *v1alpha1.Bundle) error {
	reference, unresolved := artifact.Unresolved(b)
	if !unresolved {
		return nil
	}
	const notFetched = "its %s %s has not been fetched, so nobody can know what it would deliver"
	return fmt.Errorf(notFetched, reference.Source.Noun(), reference.Entry)
}

func approveStage(b *v1alpha1.Bundle, approval *v1alpha1.Approval, user string, now metav1.Time) error {
	if err := checkStage(b, approval); err != nil {
		return err
	}
	if err := checkResolved(b); err != nil {
		return err
	}
	r := b.Status.Rollout
	skipped := sets.New[string]()
	if slices.Contains([]string{v1alpha1.ReasonMemberUnreachable, v1alpha1.ReasonHeld, v1alpha1.ReasonMaintenance},
		r.Reason) && r.Stage == approval.Stage {
		for _, c := range b.Status.Clusters {
			if c.Stage == approval.Stage &&
				(c.State == v1alpha1.StateUnknown || c.Reason == v1alpha1.ReasonMemberPaused ||
					c.Reason == v1alpha1.ReasonHeld || c.Maintenance != "") {
				skipped.Insert(c.Name)
			}
		}
	}
	i := slices.IndexFunc(r.Approvals, func(a v1alpha1.StageApproval) bool { return a.Stage == approval.Stage })
	if i >= 0 {
		if sets.New(r.Approvals[i].Skipped...).IsSuperset(skipped) {
			return nil // Nothing new is allowed, so the record of who allowed it stands.
		}
		skipped.Insert(r.Approvals[i].Skipped...)
		r.Approvals = slices.Delete(r.Approvals, i, i+1)
	}
	r.Approvals = append(r.Approvals, v1alpha1.StageApproval{
		Stage: approval.Stage, User: user, Time: now, Skipped: sets.List(skipped),
	})
	return nil
}

// checkStage says why the stage is not still ahead of, or holding, the latest revision.
func checkStage(b *v1alpha1.Bundle, approval *v1alpha1.Approval) error {
	if b.Spec.Rollout == nil {
		return errors.New("there is no spec.rollout, so no stage to approve")
	}
	var stages []string
	for _, stage := range b.Spec.Rollout.Stages {
		stages = append(stages, stage.Name)
	}
	stages = append(stages, v1alpha1.LastStage)
	switch r := b.Status.Rollout; {
	case approval.Revision != b.Status.Revision:
		return notLatest(b, approval)
	case !slices.Contains(stages, approval.Stage):
		return fmt.Errorf("there is no stage %q; the stages are %s", approval.Stage, strings.Join(stages, ", "))
	case r == nil || r.Revision != approval.Revision:
		return fmt.Errorf("the rollout of revision %d has not begun yet", approval.Revision)
	case failed(r):
		return fmt.Errorf("the rollout of revision %d has failed; edit the content or spec.rollout to try again",
			approval.Revision)
	case r.Phase == v1alpha1.RolloutComplete || slices.Index(stages, approval.Stage) < slices.Index(stages, r.Stage):
		return fmt.Errorf("revision %d has already passed stage %q", approval.Revision, approval.Stage)
	}
	return nil
}

func approveWithdrawals(b *v1alpha1.Bundle, approval *v1alpha1.Approval, user string, now metav1.Time) error {
	const maxNamed = 20
	held := sets.New[string]()
	for _, c := range b.Status.Clusters {
		if c.Placement == v1alpha1.PlacementHeld {
			held.Insert(c.Name)
		}
	}
	names := sets.List(held)
	switch {
	case len(names) == 0:
		return errors.New("no withdrawal is held")
	case !held.Equal(sets.New(approval.Withdrawals...)):
		return fmt.Errorf("withdrawals must name exactly the members that are held: %s", message.First(names, maxNamed))
	}
	if b.Status.Withdrawals == nil {
		b.Status.Withdrawals = &v1alpha1.WithdrawalStatus{}
	}
	b.Status.Withdrawals.Approval = &v1alpha1.WithdrawalApproval{User: user, Time: now, Clusters: names}
	return nil
}

func approvePrunes(b *v1alpha1.Bundle, approval *v1alpha1.Approval, user string, now metav1.Time) error {
	if approval.Revision != b.Status.Revision {
		return notLatest(b, approval)
	}
	var most int32
	target := plan.TargetRevision(&b.Status)
	for _, c := range b.Status.Clusters {
		isCurrent := c.Revision == target || c.Placement == v1alpha1.PlacementWithdrawn
		if c.PruneHold != nil && isCurrent && c.Reason == v1alpha1.ReasonPrunesHeld {
			most = max(most, c.PruneHold.Objects)
		}
	}
	if most == 0 {
		return fmt.Errorf("no prunes of revision %d are held", approval.Revision)
	}
	b.Status.PruneApproval = &v1alpha1.PruneApproval{User: user, Time: now, Revision: target, Objects: most}
	return nil
}
