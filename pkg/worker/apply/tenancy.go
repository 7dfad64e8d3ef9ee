package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/tenancy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// borrowsHubRights reports whether a tenant's Bundle is written with the hub's own rights. The member then checks nothing.
func (s *syncer) borrowsHubRights() bool { return s.Owner.Namespaced() && s.ServiceAccount == "" }

// protects reports whether an object that is no longer wanted is released rather than deleted.
func (s *syncer) protects(id manifest.ID, prune string, adopted bool) bool {
	ownersLimit := adopted && tenancy.IsLimit(id.GroupKind())
	return protected(id, prune, adopted) || ownersLimit && s.borrowsHubRights()
}

func needsAccount(why string) outcome {
	return outcome{
		state: v1alpha1.StateFailed, reason: v1alpha1.ReasonNeedsServiceAccount, retry: true,
		message: why + "; for that, the MemberCluster's entry in spec.tenants needs a serviceAccountName",
	}
}

// checkTenancy returns an outcome that is not ok if writing the object would lift the walls of a tenant's namespace.
// live is nil if there is no such object.
func (s *syncer) checkTenancy(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	kind := t.ID.GroupKind()
	switch {
	case !s.borrowsHubRights():
		return outcome{}, nil
	case tenancy.IsLimit(kind):
		if live != nil && !s.createdByTenant(t, live) {
			// The next try then reads the object, instead of trying to create it.
			t.memory.foreign = true
			return needsAccount("a tenant with no account may not adopt a " + kind.Kind), nil
		}
		return outcome{}, nil
	case kind != tenancy.Role && kind != tenancy.RoleBinding:
		return outcome{}, nil
	case slices.ContainsFunc(t.want.Ignored, tenancy.HidesGrant):
		return needsAccount("a tenant with no account may not have drift.ignore decide what a " + kind.Kind + " grants"), nil
	case kind == tenancy.RoleBinding:
		return s.checkBinding(ctx, t)
	}
	if right := tenancy.ExcessRight(string(t.want.Body)); right != "" {
		return needsAccount("a tenant with no account may not grant the right to " + right), nil
	}
	return outcome{}, nil
}

func (s *syncer) createdByTenant(t *task, live *member.Object) bool {
	claimant := s.claimant(t)
	ofThisHub, _ := claimant.markedByHub(live)
	adopted := live.Adopted || t.memory.adopted && t.memory.uid == live.UID
	return !adopted && (claimant.owns(live) || ofThisHub && live.Owner.Namespaced())
}

// checkBinding goes by the role as the member has it, because that is what the binding would grant.
func (s *syncer) checkBinding(ctx context.Context, t *task) (outcome, error) {
	role, named := tenancy.BoundRole(t.ID.Namespace, t.want.Body)
	if !named {
		return outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonRefused, message: "roleRef must name a Role or a ClusterRole"}, nil
	}
	// A Role of the Bundle is checked by itself, and may be on its way to the member.
	coming := slices.ContainsFunc(s.Objects, func(o *manifest.Object) bool {
		return o.ID == role && tenancy.ExcessRight(string(o.Body)) == ""
	})
	body, err := s.cluster.ReadRole(ctx, role)
	switch {
	case apierrors.IsNotFound(err) && coming:
		return outcome{}, nil
	case apierrors.IsNotFound(err):
		return pending(v1alpha1.ReasonWaitingForObject, "waiting for "+role.String()+", to see what it grants"), nil
	case err != nil:
		// The cause is not wrapped, because it is no refusal of the binding's manifest.
		return outcome{}, errors.New("reading " + role.String() + ", to see what it grants: " + err.Error())
	}
	right := tenancy.ExcessRight(body)
	switch {
	case right == "":
		return outcome{}, nil
	case coming:
		return pending(v1alpha1.ReasonWaitingForObject, fmt.Sprintf("waiting for %s to lose the right to %s", role, right)), nil
	}
	return needsAccount(fmt.Sprintf("a tenant with no account may not bind %s, which grants the right to %s", role, right)), nil
}
