package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Gatekeeper knows which members have gates, and what the caller of a request may do about them.
type Gatekeeper interface {
	// Gated returns, sorted, the members that have a policy for changes, and that wanted accepts.
	Gated(ctx context.Context, wanted func(*v1alpha1.MemberCluster) bool) ([]string, error)
	// Authorize returns an error unless the caller has a verb on each of some objects.
	Authorize(ctx context.Context, verb, resource, namespace string, names []string) error
	// MayRewrite returns an error unless the caller may decide what the members in some statuses run.
	MayRewrite(ctx context.Context, statuses ...*v1alpha1.BundleStatus) error
	// MayReadHost reports whether the caller may read all host objects that a Bundle's spec refers to.
	MayReadHost(ctx context.Context, b *v1alpha1.Bundle) bool
}

// checkMembers returns an error unless the caller may approve for the members, and all of them ask for that.
func (a *approve) checkMembers(ctx context.Context, approval *v1alpha1.Approval) error {
	if err := a.keeper.Authorize(ctx, v1alpha1.VerbApprove, "memberclusters", "", approval.Clusters); err != nil {
		return err
	}
	named := sets.New(approval.Clusters...)
	asking, err := a.keeper.Gated(ctx, func(m *v1alpha1.MemberCluster) bool {
		return named.Has(m.Name) && m.Spec.Changes != nil && m.Spec.Changes.Approval
	})
	if err != nil || len(asking) == len(approval.Clusters) {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(approval.Clusters),
		func(name string) bool { _, asks := slices.BinarySearch(asking, name); return asks })
	return a.bundles.refuse(approval.Name, fmt.Errorf("no member called %s asks for approval", message.Some(others)))
}

func approveMembers(b *v1alpha1.Bundle, approval *v1alpha1.Approval, user string, now metav1.Time) error {
	status := &b.Status
	isNeeded := needsRevision
	if approval.ID != "" {
		isNeeded = needsID
	}
	var fresh []string
	for _, name := range slices.Sorted(slices.Values(approval.Clusters)) {
		entry := plan.Entry(status, name)
		if entry == nil {
			return fmt.Errorf("it is not placed on %s", name)
		}
		needed, err := isNeeded(b, entry, approval)
		if err != nil {
			return err
		}
		if !needed {
			continue
		}
		if err := plan.CheckNotAuthor(status, entry, user, approval.Revision); err != nil {
			return err
		}
		fresh = append(fresh, name)
	}
	if len(fresh) == 0 {
		return nil
	}
	if approval.ID != "" {
		status.MemberApprovals = withoutMembers(status.MemberApprovals, sets.New(fresh...))
	}
	status.MemberApprovals = append(status.MemberApprovals, v1alpha1.MemberApproval{
		User: user, Time: now, Revision: approval.Revision, Clusters: fresh, ID: approval.ID,
	})
	return nil
}

// needsRevision reports whether an approval of a revision alone is news to a member, or else why it does not fit.
func needsRevision(b *v1alpha1.Bundle, entry *v1alpha1.ClusterStatus, approval *v1alpha1.Approval) (bool, error) {
	status, revision := &b.Status, approval.Revision
	if entry.Revision == revision && entry.Gate != nil && !entry.Gate.Changes.Revision {
		const lacksID = "%s has revision %d; to approve %s, name the id of its gate"
		return false, fmt.Errorf(lacksID, entry.Name, revision, changepolicy.Changes(entry.Gate))
	}
	if revision != status.Revision && revision != status.LastGoodRevision {
		return false, notLatest(b, approval)
	}
	if entry.Placement != v1alpha1.PlacementPlaced {
		return false, fmt.Errorf("it is not placed on %s", entry.Name)
	}
	if revision == status.Revision {
		if err := checkResolved(b); err != nil {
			return false, err
		}
	}
	return entry.Revision != revision && !plan.Approved(status, entry.Name, revision), nil
}

// needsID is needsRevision for an approval of all that waits.
func needsID(b *v1alpha1.Bundle, entry *v1alpha1.ClusterStatus, approval *v1alpha1.Approval) (bool, error) {
	if plan.ApprovedID(&b.Status, entry.Name, approval.ID) {
		return false, nil
	}
	gate := entry.Gate
	if gate == nil || gate.ID != approval.ID || gate.Revision != approval.Revision {
		return false, fmt.Errorf("what waits at the gate of %s has changed since it was reviewed", entry.Name)
	}
	if gate.Changes.Revision && gate.Revision == b.Status.Revision {
		return true, checkResolved(b)
	}
	return true, nil
}

// withoutMembers takes some members out of the approvals that have an ID. A member has only one such approval,
// so that a return to what was approved earlier is asked for again.
func withoutMembers(approvals []v1alpha1.MemberApproval, members sets.Set[string]) []v1alpha1.MemberApproval {
	for i := range approvals {
		if approvals[i].ID != "" {
			approvals[i].Clusters = slices.DeleteFunc(approvals[i].Clusters, members.Has)
		}
	}
	return slices.DeleteFunc(approvals, func(a v1alpha1.MemberApproval) bool { return len(a.Clusters) == 0 })
}

// emergencyMembers returns the gated members of a Bundle, if the caller may declare an
// emergency for it and for all of those.
func (a *approve) emergencyMembers(ctx context.Context, name string) ([]string, error) {
	b, err := a.bundles.stored(ctx, name)
	if err == nil {
		err = a.keeper.Authorize(ctx, v1alpha1.VerbEmergency,
			a.bundles.DefaultQualifiedResource.Resource, b.Namespace, []string{name})
	}
	if err != nil {
		return nil, err
	}
	gated, err := a.keeper.Gated(ctx, func(m *v1alpha1.MemberCluster) bool {
		// A damaged member reads as having no policy, and counts as gated.
		policy := changepolicy.New(m.Spec.Changes)
		isExcepted := policy != nil && policy.For(b.Namespace, b.Name) == nil
		return plan.Entry(&b.Status, m.Name) != nil && !isExcepted
	})
	if err != nil {
		return nil, err
	}
	return gated, a.keeper.Authorize(ctx, v1alpha1.VerbEmergency, "memberclusters", "", gated)
}

// declareEmergency expects the approval's clusters to be the members that it is to hold for.
func declareEmergency(b *v1alpha1.Bundle, approval *v1alpha1.Approval, user string, now metav1.Time) error {
	if approval.Revision != b.Status.Revision {
		return notLatest(b, approval)
	}
	if b.DeletionTimestamp == nil {
		if err := checkResolved(b); err != nil {
			return err
		}
	}
	was := b.Status.Emergency
	stands := was != nil && was.Generation == b.Generation && was.Revision == approval.Revision &&
		slices.Equal(was.Clusters, approval.Clusters)
	if !stands {
		b.Status.Emergency = &v1alpha1.Emergency{
			User: user, Time: now, Revision: approval.Revision, Reason: message.Clean(approval.Emergency),
			Clusters: approval.Clusters, Generation: b.Generation,
		}
	}
	tryAgain(b.Status.Rollout)
	return nil
}

// refusal returns the answer to an approval that does not fit.
func (a *approve) refusal(name string, why error) error {
	if errors.Is(why, plan.ErrOwnChange) {
		return apierrors.NewForbidden(a.bundles.DefaultQualifiedResource, name, why)
	}
	return a.bundles.refuse(name, why)
}
