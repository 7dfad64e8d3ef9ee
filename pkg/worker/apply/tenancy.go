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

// tenantGuard keeps a tenant that has no service account from lifting the walls of its namespace.
type tenantGuard struct{ *scope }

// borrowsHubRights reports whether a tenant's Bundle is written with the hub's own rights.
// The member then checks nothing.
func (s *scope) borrowsHubRights() bool { return s.Owner.Namespaced() && s.ServiceAccount == "" }

func needsAccount(why string) outcome {
	return outcome{
		state: v1alpha1.StateFailed, reason: v1alpha1.ReasonNeedsServiceAccount, retry: true,
		message: why + "; for that, the MemberCluster's entry in spec.tenants needs a serviceAccountName",
	}
}

// check returns an outcome that is not ok if the tenant may not write the object.
// live is nil if there is no such object.
func (g *tenantGuard) check(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	kind := t.ID.GroupKind()
	switch {
	case !g.borrowsHubRights():
		return outcome{}, nil
	case manifest.OwnKind(kind):
		// The hub would check the Bundle's references against its own rights, and not the tenant's.
		return needsAccount("a tenant with no account may not deliver a " + kind.Kind + " of Flotilla"), nil
	case tenancy.IsLimit(kind):
		if live != nil && !caseOf(t, live, g.policy()).CreatedByTenant() {
			// The next try then reads the object, instead of trying to create it.
			t.memory.foreign = true
			return needsAccount("a tenant with no account may not adopt a " + kind.Kind), nil
		}
		return outcome{}, nil
	case kind != tenancy.Role && kind != tenancy.RoleBinding:
		return outcome{}, nil
	case slices.ContainsFunc(t.want.Ignored, tenancy.HidesGrant):
		return needsAccount(
			"a tenant with no account may not have drift.ignore decide what a " + kind.Kind + " grants"), nil
	case kind == tenancy.RoleBinding:
		return g.checkBinding(ctx, t)
	}
	if right := tenancy.ExcessRight(string(t.want.Body)); right != "" {
		return needsAccount("a tenant with no account may not grant the right to " + right), nil
	}
	return outcome{}, nil
}

// checkBinding goes by the role as the member has it, because that is what the binding would grant.
func (g *tenantGuard) checkBinding(ctx context.Context, t *task) (outcome, error) {
	role, named := tenancy.BoundRole(t.ID.Namespace, t.want.Body)
	if !named {
		return failed(v1alpha1.ReasonRefused, "roleRef must name a Role or a ClusterRole"), nil
	}
	// A Role of the Bundle is checked by itself, and may be on its way to the member.
	coming := slices.ContainsFunc(g.Objects, func(o *manifest.Object) bool {
		return o.ID == role && tenancy.ExcessRight(string(o.Body)) == ""
	})
	body, err := g.cluster.ReadRole(ctx, role)
	switch {
	case apierrors.IsNotFound(err) && coming:
		return outcome{}, nil
	case apierrors.IsNotFound(err):
		return waitingFor(role.String() + ", to see what it grants"), nil
	case err != nil:
		// The cause is not wrapped, because it is no refusal of the binding's manifest.
		return outcome{}, errors.New("reading " + role.String() + ", to see what it grants: " + err.Error())
	}
	right := tenancy.ExcessRight(body)
	switch {
	case right == "":
		return outcome{}, nil
	case coming:
		return waitingFor(fmt.Sprintf("%s to lose the right to %s", role, right)), nil
	}
	return needsAccount(fmt.Sprintf(
		"a tenant with no account may not bind %s, which grants the right to %s", role, right)), nil
}
