package member

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"cmp"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/tools/clientcmd"
)

// token is what a ServiceAccount token says of itself. It is zero for any other credential.
type token struct {
	namespace, name string
	issued, expires time.Time
	// secret is the one that the token is bound to, if any.
	secret boundSecret
}

type boundSecret struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// TokenSecret returns the name of the Secret that the client's token is bound to, or "".
func (c *Client) TokenSecret() string { return c.token.secret.Name }

func parseToken(jwt string) token {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return token{}
	}
	var claims struct {
		Subject string `json:"sub"`
		Issued  int64  `json:"iat"`
		Expires int64  `json:"exp"`
		Bound   struct {
			Secret boundSecret `json:"secret"`
		} `json:"kubernetes.io"`
		// A token that never expires has its Secret here.
		Holder string `json:"kubernetes.io/serviceaccount/secret.name"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return token{}
	}
	namespace, name, err := serviceaccount.SplitUsername(claims.Subject)
	if err != nil {
		return token{}
	}
	claims.Bound.Secret.Name = cmp.Or(claims.Bound.Secret.Name, claims.Holder)
	return token{namespace, name, time.Unix(claims.Issued, 0), time.Unix(claims.Expires, 0), claims.Bound.Secret}
}

// due is true after a third of the token's life, so that the hub can be down
// for the other two thirds without losing the member.
func (t token) due(now time.Time) bool {
	life := t.expires.Sub(t.issued)
	return life > 0 && now.After(t.issued.Add(life/3))
}

// renewToken returns the client's kubeconfig with a new token of the same life
// span, or nil if none is due.
func (c *Client) renewToken(ctx context.Context, kubeconfig []byte, now time.Time) ([]byte, error) {
	if !c.token.due(now) {
		return nil, nil
	}
	config, user, err := load(kubeconfig)
	if err != nil {
		return nil, err
	}
	seconds := int64(c.token.expires.Sub(c.token.issued).Seconds())
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: &seconds}}
	if secret := c.token.secret; secret.Name != "" {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID}
	}
	request, err = c.core.ServiceAccounts(c.token.namespace).CreateToken(ctx, c.token.name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("requesting a token for ServiceAccount %s/%s: %w", c.token.namespace, c.token.name, err)
	}
	user.Token = request.Status.Token
	return clientcmd.Write(*config)
}
