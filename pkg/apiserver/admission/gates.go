package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Gated returns, sorted, the members whose owners can make a change wait, and that wanted accepts.
func (g *Guard) Gated(ctx context.Context, wanted func(*v1alpha1.MemberCluster) bool) (gated []string, _ error) {
	list, err := g.hub.MemberClusters().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("listing the members: %v", err))
	}
	for i := range list.Items {
		m := &list.Items[i]
		mayHaveGate := damage.Is(m) || changepolicy.Asks(m.Spec.Changes)
		if mayHaveGate && wanted(m) {
			gated = append(gated, m.Name)
		}
	}
	slices.Sort(gated)
	return gated, nil
}

// Authorize returns an error unless the caller has a verb on each of some objects of the hub.
func (g *Guard) Authorize(ctx context.Context, verb, resource, namespace string, names []string) error {
	if len(names) == 0 || len(names) > 1 && g.authorize(ctx, verb, resource, namespace, "") == nil {
		return nil
	}
	for _, name := range names {
		if err := g.authorize(ctx, verb, resource, namespace, name); err != nil {
			return err
		}
	}
	return nil
}

func (g *Guard) authorize(ctx context.Context, verb, resource, namespace, name string) error {
	caller, ok := request.UserFrom(ctx)
	if !ok {
		return apierrors.NewInternalError(errors.New("the request has no user"))
	}
	decision, _, err := g.authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: caller, Verb: verb, ResourceRequest: true,
		APIGroup: v1alpha1.GroupName, APIVersion: v1alpha1.SchemeGroupVersion.Version,
		Resource: resource, Namespace: namespace, Name: name,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return nil
	case err != nil:
		return apierrors.NewServiceUnavailable(fmt.Sprintf("asking the host for permission: %v", err))
	}
	reason := fmt.Errorf("user %q does not have the verb %q on it", caller.GetName(), verb)
	return apierrors.NewForbidden(v1alpha1.Resource(resource), name, reason)
}

// MayRewrite guards the status and the revisions of a Bundle, which say what each member runs. Whoever writes those
// could get any content past a gate. So the caller needs the verb emergency on every gated member,
// because the Bundle may yet be placed on any of them.
func (g *Guard) MayRewrite(ctx context.Context, statuses ...*v1alpha1.BundleStatus) error {
	if FromLoopback(ctx) || g.authorize(ctx, v1alpha1.VerbEmergency, "memberclusters", "", "") == nil {
		return nil
	}
	var passes []string
	for _, status := range statuses {
		for _, approval := range status.MemberApprovals {
			passes = append(passes, approval.Clusters...)
		}
		if status.Emergency != nil {
			passes = append(passes, status.Emergency.Clusters...)
		}
	}
	gated, err := g.Gated(ctx, func(*v1alpha1.MemberCluster) bool { return true })
	if err != nil {
		return err
	}
	// An approval would count as soon as its member had a gate, so it is guarded whether or not that has one now.
	err = g.Authorize(ctx, v1alpha1.VerbEmergency, "memberclusters", "", append(gated, passes...))
	refusal, isStatus := errors.AsType[*apierrors.StatusError](err)
	if isStatus && apierrors.IsForbidden(err) {
		refusal.ErrStatus.Message += ", and writing a Bundle's status or revisions could get a change past its gate"
	}
	return err
}
