// Package token reads what a ServiceAccount token says of itself, and asks for the next one. It verifies nothing.
package token

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"
)

// Claims are what a ServiceAccount token says of itself. They are zero for any other credential.
type Claims struct {
	// Namespace and Name are those of the ServiceAccount.
	Namespace, Name string
	Issued, Expires time.Time
	// Secret is the one that the token is bound to, if any.
	Secret struct {
		Name string `json:"name"`
		UID  string `json:"uid"`
	}
}

// Parse returns the claims of a token.
func Parse(jwt string) (c Claims) {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return Claims{}
	}
	var claims struct {
		Subject string `json:"sub"`
		Issued  int64  `json:"iat"`
		Expires int64  `json:"exp"`
		Bound   Claims `json:"kubernetes.io"`
		// A token that never expires has its Secret here.
		Holder string `json:"kubernetes.io/serviceaccount/secret.name"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return Claims{}
	}
	account, isAccount := strings.CutPrefix(claims.Subject, "system:serviceaccount:")
	c.Namespace, c.Name, _ = strings.Cut(account, ":")
	if !isAccount || c.Name == "" {
		return Claims{}
	}
	c.Issued = time.Unix(claims.Issued, 0)
	c.Expires = time.Unix(claims.Expires, 0)
	c.Secret = claims.Bound.Secret
	c.Secret.Name = cmp.Or(c.Secret.Name, claims.Holder)
	return c
}

// Due is true after a third of the token's life, so that its holder can be down for the other two thirds.
func (c Claims) Due(now time.Time) bool {
	life := c.Expires.Sub(c.Issued)
	return life > 0 && now.After(c.Issued.Add(life/3))
}

// Renewal returns the path and the JSON of a request for a token that lives as long, and is bound to the same Secret.
func (c Claims) Renewal() (path string, body []byte) {
	type reference struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Name       string `json:"name"`
		UID        string `json:"uid"`
	}
	var request struct {
		Spec struct {
			Seconds int64      `json:"expirationSeconds"`
			Bound   *reference `json:"boundObjectRef,omitempty"`
		} `json:"spec"`
	}
	request.Spec.Seconds = int64(c.Expires.Sub(c.Issued).Seconds())
	if c.Secret.Name != "" {
		request.Spec.Bound = &reference{"v1", "Secret", c.Secret.Name, c.Secret.UID}
	}
	body, _ = json.Marshal(request) // It holds only texts and a number.
	return "/api/v1/namespaces/" + c.Namespace + "/serviceaccounts/" + c.Name + "/token", body
}

// Renewed returns the token in the answer to a Renewal.
func Renewed(answer []byte) (string, error) {
	var request struct{ Status struct{ Token string } }
	if json.Unmarshal(answer, &request) != nil || request.Status.Token == "" {
		return "", errors.New("the answer holds no token")
	}
	return request.Status.Token, nil
}
