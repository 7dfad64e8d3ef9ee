package admission

import (
	"context"
	"crypto/subtle"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
)

type loopbackKey struct{}

// WithLoopbackMark marks the requests that this process makes. It goes by the
// loopback token, because the user's name proves nothing: the host has a loopback user of the
// same name, and lets its administrators impersonate anybody.
func WithLoopbackMark(next http.Handler, token string) http.Handler {
	want := []byte("Bearer " + token)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) == 1 {
			ownName := r.Header.Get(authenticationv1.ImpersonateUserHeader) == ""
			r = r.WithContext(context.WithValue(r.Context(), loopbackKey{}, ownName))
		}
		next.ServeHTTP(w, r)
	})
}

// FromLoopback reports whether this process made a request in its own name.
func FromLoopback(ctx context.Context) bool { return ctx.Value(loopbackKey{}) == true }

// Relayed reports whether this process made a request in the name of its caller, as a rollback and a preview do.
func Relayed(ctx context.Context) bool { return ctx.Value(loopbackKey{}) == false }
