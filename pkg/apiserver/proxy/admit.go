package proxy

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// admission is the permission for a call to go to its member.
type admission struct {
	cluster *v1alpha1.MemberCluster
	// closure is set if the call passes a closed gate by the verb emergency. It says why the gate is closed.
	closure string
}

// admit decides whether the hub passes a call on.
func (p *Proxy) admit(ctx context.Context, c *call) (admission, error) {
	if c.connects() {
		allowed, err := p.hostAllows(ctx, c, "create", "proxy")
		if err != nil {
			return admission{}, err
		}
		if !allowed {
			return admission{}, forbidden("user %q needs the verb create on memberclusters/proxy of %s, "+
				"because this request could change something there", c.user.GetName(), c.member)
		}
	}
	cluster, err := p.findMember(ctx, c)
	if err != nil {
		return admission{}, err
	}
	if cluster.Spec.Proxy == nil {
		return admission{}, forbidden("the proxy of %s is off; set its spec.proxy to {}, or join it with --proxy",
			c.member)
	}
	if c.onlyReads() {
		return admission{cluster: cluster}, nil
	}
	closure := closureOf(&cluster.Spec, p.clock.Now())
	if closure == "" {
		return admission{cluster: cluster}, nil
	}
	allowed, err := p.hostAllows(ctx, c, v1alpha1.VerbEmergency, "")
	if err != nil {
		return admission{}, err
	}
	if !allowed {
		return admission{}, forbidden("%s %s; only reads pass, unless you have the verb emergency on it",
			c.member, closure)
	}
	return admission{cluster: cluster, closure: closure}, nil
}

// findMember returns the member of a call. The cache is a moment behind, so it serves only to let a read pass.
// A change must see a gate that has just closed, and nobody is to be refused by a proxy that has just been turned on.
func (p *Proxy) findMember(ctx context.Context, c *call) (*v1alpha1.MemberCluster, error) {
	cached := p.members.cached(c.member)
	if cached != nil && cached.Spec.Proxy != nil && isReady(cached) && c.onlyReads() {
		return cached, nil
	}
	return p.members.stored(ctx, c.member)
}

func isReady(cluster *v1alpha1.MemberCluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady)
}

// closureOf says why a member takes no change now, in words that follow its name. It is "" if the member takes one.
func closureOf(spec *v1alpha1.MemberClusterSpec, now time.Time) string {
	policy := changepolicy.New(spec.Changes)
	closed := policy.ClosedAt(now)
	switch {
	case spec.Paused:
		return "is paused"
	case policy != nil && policy.Approval:
		return "takes no change without its owner's approval"
	case closed.Reason == "":
		return ""
	}
	gate := &v1alpha1.GateStatus{Reason: closed.Reason}
	if !closed.Until.IsZero() {
		gate.Until = &metav1.Time{Time: closed.Until}
	}
	return changepolicy.Describe(gate, message.Clean(closed.Detail))
}

// hostAllows reports whether the caller has a verb on the member, or on one of its subresources.
func (p *Proxy) hostAllows(ctx context.Context, c *call, verb, subresource string) (bool, error) {
	decision, _, err := p.host.Authorize(ctx, authorizer.AttributesRecord{
		User: c.user, Verb: verb, ResourceRequest: true,
		APIGroup: v1alpha1.GroupName, APIVersion: v1alpha1.SchemeGroupVersion.Version,
		Resource: "memberclusters", Subresource: subresource, Name: c.member,
	})
	if decision != authorizer.DecisionAllow && err != nil {
		return false, apierrors.NewServiceUnavailable(fmt.Sprintf("asking the host for permission: %v", err))
	}
	return decision == authorizer.DecisionAllow, nil
}
