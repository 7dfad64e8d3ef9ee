package access

import (
	"context"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	tokenLife = 365 * 24 * time.Hour
	// shortestTokenLife is what a renewed token needs to outlive a hub outage of weeks.
	shortestTokenLife = 60 * 24 * time.Hour

	// labelAccount holds the account's name on each Secret that one of its tokens is bound to.
	labelAccount = "flotilla.dev/account"
	// annotationBound is on an account all of whose tokens are bound to a Secret.
	annotationBound = "flotilla.dev/bound-tokens"
)

// Token is a credential of the hub's ServiceAccount.
type Token struct {
	Value string
	// Expires is true of a token that the server has to renew.
	Expires bool
	// Secret names a Secret beside the account. Deleting it revokes the token, and all that are renewed from it.
	Secret string
}

// label returns as much of the account's name as the value of a label can hold.
func (a *Account) label() string {
	return strings.TrimRight(a.name[:min(len(a.name), validation.LabelValueMaxLength)], "-.")
}

// newToken returns a token that is bound to a new Secret. If the cluster allows such a token only a short life,
// it returns one that never expires instead.
func (a *Account) newToken(ctx context.Context, account *corev1.ServiceAccount) (Token, error) {
	anchor, err := a.createSecret(ctx, account, corev1.SecretTypeOpaque)
	if err != nil {
		return Token{}, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(tokenLife.Seconds())),
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Secret", Name: anchor.Name, UID: anchor.UID,
		},
	}}
	request, err = a.core.ServiceAccounts(a.namespace).CreateToken(ctx, a.name, request, metav1.CreateOptions{})
	if err != nil {
		return Token{}, fmt.Errorf("requesting a token: %w", err)
	}
	if time.Until(request.Status.ExpirationTimestamp.Time) >= shortestTokenLife {
		return Token{Value: request.Status.Token, Expires: true, Secret: anchor.Name}, nil
	}
	if err := a.core.Secrets(a.namespace).Delete(ctx, anchor.Name, metav1.DeleteOptions{}); err != nil {
		return Token{}, fmt.Errorf("revoking a token that is too short-lived: %w", err)
	}
	return a.lastingToken(ctx, account)
}

func (a *Account) createSecret(
	ctx context.Context, account *corev1.ServiceAccount, kind corev1.SecretType,
) (*corev1.Secret, error) {
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "ServiceAccount", Name: account.Name, UID: account.UID}
	secret := &corev1.Secret{Type: kind, ObjectMeta: metav1.ObjectMeta{
		GenerateName:    account.Name + "-",
		Labels:          map[string]string{labelAccount: a.label()},
		Annotations:     map[string]string{corev1.ServiceAccountNameKey: account.Name},
		OwnerReferences: []metav1.OwnerReference{owner},
	}}
	secret, err := a.core.Secrets(a.namespace).Create(ctx, secret, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("creating a Secret for the token: %w", err)
	}
	return secret, nil
}

// lastingToken gets a token that never expires.
func (a *Account) lastingToken(ctx context.Context, account *corev1.ServiceAccount) (Token, error) {
	secret, err := a.createSecret(ctx, account, corev1.SecretTypeServiceAccountToken)
	if err != nil {
		return Token{}, err
	}
	token := Token{Secret: secret.Name}
	isFilledIn := func(ctx context.Context) (bool, error) {
		secret, err := a.core.Secrets(a.namespace).Get(ctx, token.Secret, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		token.Value = string(secret.Data[corev1.ServiceAccountTokenKey])
		return token.Value != "", nil
	}
	if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 30*time.Second, true, isFilledIn); err != nil {
		return Token{}, fmt.Errorf("waiting for the cluster to fill in the token Secret %s/%s: %w",
			a.namespace, token.Secret, err)
	}
	return token, nil
}

// RevokeOthers revokes all of the account's tokens but one. The first release made tokens that are bound to nothing,
// and so end only with their account. RevokeOthers deletes such an account and returns true, and the caller must
// then Grant again.
func (a *Account) RevokeOthers(ctx context.Context, keep Token) (all bool, err error) {
	account, err := a.core.ServiceAccounts(a.namespace).Get(ctx, a.name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if account.Annotations[annotationBound] == "" {
		sameAccount := metav1.NewPreconditionDeleteOptions(string(account.UID))
		return true, a.core.ServiceAccounts(a.namespace).Delete(ctx, a.name, *sameAccount)
	}
	ofAccount := metav1.ListOptions{LabelSelector: labelAccount + "=" + a.label()}
	secrets, err := a.core.Secrets(a.namespace).List(ctx, ofAccount)
	if err != nil {
		return false, err
	}
	for _, secret := range secrets.Items {
		if secret.Name == keep.Secret || secret.Annotations[corev1.ServiceAccountNameKey] != a.name {
			continue
		}
		err := a.core.Secrets(a.namespace).Delete(ctx, secret.Name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
	}
	return false, nil
}
