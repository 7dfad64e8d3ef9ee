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

// errOwnChange is the refusal of an approval by an author.
var errOwnChange = errors.New("somebody else has to approve it")

func approveMembers(b *v1alpha1.Bundle, approval *v1alpha1.Approval, user string, now metav1.Time) error {
	status, revision := &b.Status, approval.Revision
	if revision != status.Revision && revision != status.LastGoodRevision {
		return notLatest(b, approval)
	}
	if revision == status.Revision {
		if err := checkResolved(b); err != nil {
			return err
		}
	}
	var fresh []string
	for _, name := range slices.Sorted(slices.Values(approval.Clusters)) {
		entry := plan.Entry(status, name)
		if entry == nil || entry.Placement != v1alpha1.PlacementPlaced {
			return fmt.Errorf("it is not placed on %s", name)
		}
		if entry.Revision == revision || plan.Approved(status, name, revision) {
			continue
		}
		for _, author := range status.Authors {
			if author.User == user && author.Revision > min(entry.Revision, revision-1) {
				return fmt.Errorf("user %q wrote revision %d, which %s has not had: %w",
					user, author.Revision, name, errOwnChange)
			}
		}
		fresh = append(fresh, name)
	}
	if len(fresh) > 0 {
		status.MemberApprovals = append(status.MemberApprovals, v1alpha1.MemberApproval{
			User: user, Time: now, Revision: revision, Clusters: fresh,
		})
	}
	return nil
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
		entry := plan.Entry(&b.Status, m.Name)
		return entry != nil && entry.Placement == v1alpha1.PlacementPlaced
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
	if err := checkResolved(b); err != nil {
		return err
	}
	if !plan.InEmergency(&b.Status, approval.Revision) ||
		!slices.Equal(b.Status.Emergency.Clusters, approval.Clusters) {
		b.Status.Emergency = &v1alpha1.Emergency{
			User: user, Time: now, Revision: approval.Revision, Reason: message.Clean(approval.Emergency),
			Clusters: approval.Clusters,
		}
	}
	tryAgain(b.Status.Rollout)
	return nil
}

// refusal returns the answer to an approval that does not fit.
func (a *approve) refusal(name string, why error) error {
	if errors.Is(why, errOwnChange) {
		return apierrors.NewForbidden(a.bundles.DefaultQualifiedResource, name, why)
	}
	return a.bundles.refuse(name, why)
}
