package proxy

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/member"
)

// An API server authorizes a stream only as it opens, so the proxy asks again. The host's answers are remembered for
// ten seconds, and a check that gets no answer is tried once more. All of that together stays within a minute.
const (
	recheckInterval = 15 * time.Second
	recheckTimeout  = 8 * time.Second
)

// awaitLossOfRight returns when the caller could no longer open a stream that is open, or when ctx ends.
func (p *Proxy) awaitLossOfRight(ctx context.Context, c *call, guest member.Guest) {
	lastFailed := false
	for {
		timer := p.clock.NewTimer(recheckInterval)
		select {
		case <-ctx.Done():
			timer.Stop()
			return
		case <-timer.C():
		}
		err := p.recheck(ctx, c, guest)
		refused := apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
		if refused || err != nil && lastFailed {
			klog.InfoS("Ending a stream through the proxy",
				"member", c.member, "user", c.user.GetName(), "path", c.action.Path, "cause", err)
			return
		}
		lastFailed = err != nil
	}
}

// recheck asks the host, the gate and the member whether a stream could be opened now.
func (p *Proxy) recheck(ctx context.Context, c *call, guest member.Guest) error {
	ctx, cancel := context.WithTimeout(ctx, recheckTimeout)
	defer cancel()
	allowed, err := p.hostAllows(ctx, c, hostVerbs[c.method], "proxy")
	if err != nil {
		return err
	}
	if !allowed {
		return forbidden("the host no longer allows it")
	}
	admitted, err := p.admit(ctx, c)
	if err != nil {
		return err
	}
	if admitted.cluster.Status.ID != guest.Cluster.ID() {
		return forbidden("%s is now another cluster", c.member)
	}
	allowed, err = guest.May(ctx, reviewOf(c.action))
	if err == nil && !allowed {
		return forbidden("the member no longer allows it")
	}
	if admitted.closure != "" {
		// The gate may have closed since the stream was opened.
		p.recordEmergency(ctx, c, admitted.cluster)
	}
	return err
}

// reviewOf returns the question that an API server asks its authorizer about a request.
func reviewOf(action *request.RequestInfo) authorizationv1.SelfSubjectAccessReviewSpec {
	if !action.IsResourceRequest {
		path := &authorizationv1.NonResourceAttributes{Verb: action.Verb, Path: action.Path}
		return authorizationv1.SelfSubjectAccessReviewSpec{NonResourceAttributes: path}
	}
	resource := &authorizationv1.ResourceAttributes{
		Verb: action.Verb, Group: action.APIGroup, Version: action.APIVersion,
		Resource: action.Resource, Subresource: action.Subresource, Namespace: action.Namespace, Name: action.Name,
	}
	if action.FieldSelector != "" {
		resource.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: action.FieldSelector}
	}
	if action.LabelSelector != "" {
		resource.LabelSelector = &authorizationv1.LabelSelectorAttributes{RawSelector: action.LabelSelector}
	}
	return authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: resource}
}
