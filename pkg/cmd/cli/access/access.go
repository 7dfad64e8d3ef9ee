// Package access gives a hub its way into a member, and takes it away again.
package access

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/member/installed"
)

// Namespace holds the hub's ServiceAccount in a member.
const Namespace = installed.Namespace

// administrator is the ClusterRole that join binds.
const administrator = "cluster-admin"

// AccountName is the name of a hub's ServiceAccount and ClusterRoleBinding.
// Two hubs that share a member each have their own.
func AccountName(hub string) string { return installed.AccountName(hub) }

// Account is one hub's account in one member.
type Account struct {
	core            corev1client.CoreV1Interface
	rbac            rbacv1client.RbacV1Interface
	namespace, name string
}

// AccountIn returns the hub's account in a cluster, which need not exist. It sends no request.
func AccountIn(config *rest.Config, hub string) (*Account, error) {
	return newAccount(config, Namespace, AccountName(hub))
}

func newAccount(config *rest.Config, namespace, name string) (*Account, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	rbac, err := rbacv1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Account{core: core, rbac: rbac, namespace: namespace, name: name}, nil
}

// ClusterID returns what tells a cluster from all others.
func ClusterID(ctx context.Context, config *rest.Config) (string, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return "", err
	}
	system, err := core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return string(system.UID), nil
}

// Grant makes the hub's account, if it is missing, and returns a new token for it.
func (a *Account) Grant(ctx context.Context) (Token, error) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}
	_, err := a.core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return Token{}, fmt.Errorf("creating the namespace %s: %w", Namespace, err)
	}
	binding, err := a.ensureBinding(ctx)
	if err != nil {
		return Token{}, fmt.Errorf("creating the ClusterRoleBinding %s: %w", a.name, err)
	}
	account, err := a.ensureAccount(ctx, binding)
	if err != nil {
		return Token{}, fmt.Errorf("creating the ServiceAccount %s/%s: %w", Namespace, a.name, err)
	}
	return a.newToken(ctx, account)
}

// CheckNotWidened returns an error if the hub would gain rights by changing from one ClusterRoleBinding to another.
// That is so if an operator has narrowed the binding named from, and the one named to does not exist yet.
func CheckNotWidened(ctx context.Context, member *rest.Config, from, to string) error {
	rbac, err := rbacv1client.NewForConfig(member)
	if err != nil {
		return err
	}
	_, err = rbac.ClusterRoleBindings().Get(ctx, to, metav1.GetOptions{})
	if err == nil {
		return nil
	}
	if !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading the ClusterRoleBinding %s: %w", to, err)
	}
	old, err := rbac.ClusterRoleBindings().Get(ctx, from, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("reading the ClusterRoleBinding %s: %w", from, err)
	case old.RoleRef.Name == administrator:
		return nil
	}
	return fmt.Errorf("the hub has only the role %s there, and would become %s; "+
		"first create the ClusterRoleBinding %s for the ServiceAccount %s/%[3]s",
		old.RoleRef.Name, administrator, to, Namespace)
}

// ensureBinding leaves an existing binding alone: an operator may have pointed it at a narrower role.
func (a *Account) ensureBinding(ctx context.Context) (*rbacv1.ClusterRoleBinding, error) {
	binding, err := a.rbac.ClusterRoleBindings().Get(ctx, a.name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return binding, err
	}
	// A ClusterBundle can carry any kind, RBAC included, so no narrower role fits all.
	return a.rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: a.name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: administrator},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: a.name}},
	}, metav1.CreateOptions{})
}

// ensureAccount makes the binding the owner of the account. The hub's own token
// can delete only one of the two, and the garbage collector then deletes the other.
func (a *Account) ensureAccount(
	ctx context.Context, binding *rbacv1.ClusterRoleBinding,
) (*corev1.ServiceAccount, error) {
	accounts := a.core.ServiceAccounts(Namespace)
	account, err := accounts.Get(ctx, a.name, metav1.GetOptions{})
	if err == nil {
		isAnother := func(owner metav1.OwnerReference) bool { return owner.UID != binding.UID }
		if !slices.ContainsFunc(account.OwnerReferences, isAnother) {
			return account, nil
		}
		// It belongs to a deleted binding, and is about to be collected.
		err = accounts.Delete(ctx, a.name, metav1.DeleteOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	owner := metav1.OwnerReference{
		APIVersion: rbacv1.SchemeGroupVersion.String(),
		Kind:       "ClusterRoleBinding",
		Name:       binding.Name,
		UID:        binding.UID,
	}
	account = &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{
		Name:            a.name,
		OwnerReferences: []metav1.OwnerReference{owner},
		Annotations:     map[string]string{annotationBound: "true"},
	}}
	return accounts.Create(ctx, account, metav1.CreateOptions{})
}

// Revoke removes the hub's account. The namespace stays: a hub may run in it.
func (a *Account) Revoke(ctx context.Context) error {
	if err := a.rbac.ClusterRoleBindings().Delete(ctx, a.name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
