package hub

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// User returns the name by which the host knows the user.
func (c *Client) User(ctx context.Context) (string, error) {
	review := &authenticationv1.SelfSubjectReview{}
	review, err := c.users.SelfSubjectReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}

// NamesGranted returns, sorted, the objects of one of Flotilla's resources on which the user's roles grant a verb
// by resourceNames. The namespace is empty for a resource that has none.
func (c *Client) NamesGranted(ctx context.Context, verb, resource, namespace string) ([]string, error) {
	if namespace == "" {
		// The review needs a namespace. The rules of every namespace include those for the whole cluster.
		namespace = metav1.NamespaceDefault
	}
	review := &authorizationv1.SelfSubjectRulesReview{}
	review.Spec.Namespace = namespace
	review, err := c.reviews.SelfSubjectRulesReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	covers := func(granted []string, wanted string) bool {
		return slices.Contains(granted, wanted) || slices.Contains(granted, "*")
	}
	names := sets.New[string]()
	for _, rule := range review.Status.ResourceRules {
		if covers(rule.APIGroups, v1alpha1.GroupName) && covers(rule.Resources, resource) && covers(rule.Verbs, verb) {
			names.Insert(rule.ResourceNames...)
		}
	}
	return sets.List(names), nil
}

// RightsOfVerbs returns the right that each verb of the CLI takes, for the verbs that a Bundle's status can suggest.
func (r Ref) RightsOfVerbs() map[string]authorizationv1.ResourceAttributes {
	return map[string]authorizationv1.ResourceAttributes{
		"join":     {Verb: "update", Group: v1alpha1.GroupName, Resource: "memberclusters"},
		"resume":   r.Right("patch", ""),
		"approve":  r.Right("create", "approve"),
		"rollback": r.Right("create", "rollback"),
		"promote":  r.Right("create", "promote"),
	}
}
