package token_test

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/member/token"
)

func TestATokenIsRenewedAsItIsAfterAThirdOfItsLife(t *testing.T) {
	parse := func(claims string) token.Claims {
		return token.Parse("a." +
			base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"system:serviceaccount:ns:me",`+claims+`}`)) + ".c")
	}
	bound := parse(`"iat":1000,"exp":1900,"kubernetes.io":{"secret":{"name":"s","uid":"u"}}`)
	if bound.Due(time.Unix(1299, 0)) || !bound.Due(time.Unix(1301, 0)) {
		t.Errorf("%+v is not due after 300 s", bound)
	}
	path, body := bound.Renewal()
	if path != "/api/v1/namespaces/ns/serviceaccounts/me/token" ||
		string(body) != `{"spec":{"expirationSeconds":900,"boundObjectRef":{"apiVersion":"v1","kind":"Secret","name":"s","uid":"u"}}}` {
		t.Errorf("the renewal is %s %s", path, body)
	}
	now := time.Now()
	if token.Parse("opaque").Due(now) || parse(`"kubernetes.io/serviceaccount/secret.name":"s"`).Due(now) {
		t.Error("a token that does not expire is due")
	}
}
