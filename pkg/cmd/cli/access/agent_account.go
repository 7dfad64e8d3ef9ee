package access

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applymetav1 "k8s.io/client-go/applyconfigurations/meta/v1"
	applyrbacv1 "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// AgentAccount is the account in the host that a member's agent calls as.
type AgentAccount struct{ *Account }

// AgentAccountIn returns the account of a member's agent, which need not exist. It sends no request.
func AgentAccountIn(host *rest.Config, hubNamespace, member string) (AgentAccount, error) {
	account, err := newAccount(host, hubNamespace, tunnel.AccountName(member))
	return AgentAccount{account}, err
}

// Grant makes the account, if it is missing, and returns a new token for it.
// The only right that the account is given is to renew its token.
func (a AgentAccount) Grant(ctx context.Context) (Token, error) {
	accounts := a.core.ServiceAccounts(a.namespace)
	account, err := accounts.Get(ctx, a.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		account = &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{
			Name:        a.name,
			Annotations: map[string]string{annotationBound: "true"},
		}}
		account, err = accounts.Create(ctx, account, metav1.CreateOptions{})
	}
	if err != nil {
		return Token{}, fmt.Errorf("creating the ServiceAccount %s/%s: %w", a.namespace, a.name, err)
	}
	if err := a.allowRenewal(ctx, account); err != nil {
		return Token{}, fmt.Errorf("letting %s/%s renew its token: %w", a.namespace, a.name, err)
	}
	return a.newToken(ctx, account)
}

// allowRenewal gives the account a Role and a RoleBinding with which it can request its own tokens. Both are applied
// and not created, so that those of an account that was deleted a moment ago get this one as their owner.
func (a AgentAccount) allowRenewal(ctx context.Context, account *corev1.ServiceAccount) error {
	owner := applymetav1.OwnerReference().
		WithAPIVersion("v1").WithKind("ServiceAccount").WithName(a.name).WithUID(account.UID)
	options := metav1.ApplyOptions{FieldManager: "flotilla-cli", Force: true}

	rule := applyrbacv1.PolicyRule().
		WithAPIGroups("").WithResources("serviceaccounts/token").WithResourceNames(a.name).WithVerbs("create")
	role := applyrbacv1.Role(a.name, a.namespace).WithOwnerReferences(owner).WithRules(rule)
	if _, err := a.rbac.Roles(a.namespace).Apply(ctx, role, options); err != nil {
		return err
	}

	roleRef := applyrbacv1.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("Role").WithName(a.name)
	subject := applyrbacv1.Subject().WithKind(rbacv1.ServiceAccountKind).WithNamespace(a.namespace).WithName(a.name)
	binding := applyrbacv1.RoleBinding(a.name, a.namespace).
		WithOwnerReferences(owner).WithRoleRef(roleRef).WithSubjects(subject)
	_, err := a.rbac.RoleBindings(a.namespace).Apply(ctx, binding, options)
	return err
}

// Revoke removes the account, and so ends its tunnels. It reports whether there was one.
func (a AgentAccount) Revoke(ctx context.Context) (existed bool, _ error) {
	err := a.core.ServiceAccounts(a.namespace).Delete(ctx, a.name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
