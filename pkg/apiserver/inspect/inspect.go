// Package inspect shows what a Bundle has in a member: its objects, what they own, and their pods' logs. It builds
// each request itself, and sends it as the Bundle's tenant. It needs no controller, so it works on any replica.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// The shares are those of one user, and the totals those of all on this replica.
	treeShare, treeTotal = 8, 32
	logShare, logTotal   = 100, 1000
	// timeLimit is how long a tree may take, and a log until it begins.
	timeLimit = 20 * time.Second
	// maxDepth is how many owners may stand between a pod and the Bundle's own object.
	maxDepth = 8
)

// Inspector answers the subresources tree and log. It is safe for concurrent use.
type Inspector struct {
	clients     hub.Clients
	members     member.Options
	turns       *budget.Gate
	trees, logs *budget.Gate
}

// New returns an Inspector. It sends no request.
func New(config hub.Config) (*Inspector, error) {
	clients, err := config.Clients()
	return &Inspector{
		clients: clients, members: config.Members, turns: config.Turns, trees: budget.NewGate(treeShare, treeTotal),
		logs: budget.NewGate(logShare, logTotal),
	}, err
}

func callerOf(ctx context.Context) string {
	if user, known := request.UserFrom(ctx); known {
		return user.GetName()
	}
	return ""
}

// visit is one Bundle's way into one member.
type visit struct {
	*member.Cluster
	name  string
	owner manifest.Owner
	// user is who to impersonate, or "".
	user string
}

// enter connects to a member until ctx ends.
// The member's tenants decide as they are now, and not as status last had them.
func (i *Inspector) enter(ctx context.Context, b *v1alpha1.Bundle, name string) (*visit, error) {
	v := &visit{name: name, owner: plan.OwnerOf(b)}
	if plan.Entry(&b.Status, name) == nil && !slices.Contains(b.Status.Inventory.Clusters, name) {
		return nil, refusal(http.StatusNotFound, metav1.StatusReasonNotFound,
			"the %s is not placed on a member called %s", v.owner.Kind(), name)
	}
	cluster, err := i.clients.Hub.FederationV1alpha1().MemberClusters().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if v.owner.Namespaced() {
		namespace, err := i.clients.Host.CoreV1().Namespaces().Get(ctx, b.Namespace, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("reading the Bundle's namespace: %w", err)
		}
		account, admitted := placement.NewFleet([]*v1alpha1.MemberCluster{cluster}).Member(name).Admits(namespace.Labels)
		if !admitted {
			return nil, refusal(http.StatusForbidden, metav1.StatusReasonForbidden,
				"%s does not admit the namespace %s", name, b.Namespace)
		} else if account != "" {
			v.user = serviceaccount.MakeUsername(b.Namespace, account)
		}
	}
	v.Cluster, err = i.clients.Connect(ctx, cluster, i.members)
	if err != nil {
		return nil, refusal(http.StatusFailedDependency, v1alpha1.ReasonMemberUnreachable, "%s: %v", name, err)
	}
	if v.owner.Namespaced() && v.Reserved(b.Namespace) {
		return nil, refusal(http.StatusForbidden, metav1.StatusReasonForbidden,
			"the namespace %s is reserved in %s", b.Namespace, name)
	}
	return v, nil
}

// delivered reports whether an object is one of the Bundle's own.
// Marks alone prove nothing, because controllers copy them.
func (v *visit) delivered(object *member.Object) bool {
	return object.Applied && object.Hub == v.Hub() && object.Owner == v.owner
}

// describe words an error of the member. One that is no answer could name its address, which a tenant is not to learn.
func describe(err error) string {
	switch {
	case member.StatusOf(err).Code != 0 || budget.IsLimit(err):
		return message.Shorten(err.Error())
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		return "the member does not answer in time"
	}
	return "the member cannot be reached"
}

// failed passes on what is wrong with the caller's request.
// All else is the member's failure, which must not pass for one of the hub's.
func (v *visit) failed(err error) error {
	if status := member.StatusOf(err); status.Code == http.StatusBadRequest || status.Code == http.StatusForbidden {
		return refusal(status.Code, status.Reason, "%s: %s", v.name, describe(err))
	}
	return refusal(http.StatusFailedDependency, v1alpha1.ReasonRequestFailed, "%s: %s", v.name, describe(err))
}

func refusal(code int32, reason metav1.StatusReason, format string, arguments ...any) error {
	return &apierrors.StatusError{
		ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, arguments...),
		},
	}
}
