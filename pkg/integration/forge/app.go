package forge

import (
	"context"
	"crypto/rsa"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/integration"
)

// The keys of a Secret for a GitHub App. They are those that Flux uses. The installation may be left out.
const (
	keyAppID           = "githubAppID"
	keyAppInstallation = "githubAppInstallationID"
	keyAppPrivateKey   = "githubAppPrivateKey"
)

const (
	rememberedTokens = 1000
	// renewBefore leaves a token enough of its hour for the longest fetch.
	renewBefore = 10 * time.Minute
)

// Apps keeps the tokens of GitHub Apps, so that a poll need not ask for one. It is safe for concurrent use.
type Apps struct {
	clock clock.PassiveClock
	// tokens maps the name of an App to an installationToken.
	tokens *lru.Cache
}

// NewApps returns an empty store of tokens.
func NewApps(clock clock.PassiveClock) *Apps {
	return &Apps{clock: clock, tokens: lru.New(rememberedTokens)}
}

// App is a GitHub App as it reaches one repository.
type App struct {
	apps             *Apps
	api              *api
	id, installation string
	key              *rsa.PrivateKey
	// name covers the private key too, so that nobody gets a token by knowing the IDs.
	name [sha256.Size]byte
}

type installationToken struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Open returns the App that a Secret has, or nil if it has none. It sends no request.
func (a *Apps) Open(access integration.Access) (*App, error) {
	text := func(key string) string { return strings.TrimSpace(string(access.Secret[key])) }
	app := &App{apps: a, id: text(keyAppID), installation: text(keyAppInstallation)}
	if app.id+app.installation+text(keyAppPrivateKey) == "" {
		return nil, nil
	}
	var err error
	app.key, err = jwt.ParseRSAPrivateKeyFromPEM(access.Secret[keyAppPrivateKey])
	if err != nil || app.id == "" {
		return nil, access.SecretError(fmt.Errorf("a GitHub App needs the keys %s and %s, which is an RSA key in PEM",
			keyAppID, keyAppPrivateKey))
	}
	app.api, err = openAPI(GitHub, access, a.clock)
	if err != nil {
		return nil, err
	}
	parts := []string{app.api.base.String(), app.api.project, app.id, app.installation, text(keyAppPrivateKey)}
	app.name = sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return app, nil
}

// Token returns a token that is good for the one repository, and for some minutes at least.
func (a *App) Token(ctx context.Context) (string, error) {
	value, _ := a.apps.tokens.Get(a.name)
	token, _ := value.(installationToken)
	if a.apps.clock.Now().Add(renewBefore).Before(token.ExpiresAt) {
		return token.Token, nil
	}
	token, err := a.newToken(ctx)
	if err != nil {
		return "", fmt.Errorf("signing in as the GitHub App: %w", err)
	}
	a.apps.tokens.Add(a.name, token)
	return token.Token, nil
}

// Forget drops a token that has been refused, so that the next call gets a new one.
func (a *App) Forget() { a.apps.tokens.Remove(a.name) }

func (a *App) newToken(ctx context.Context) (installationToken, error) {
	// GitHub allows ten minutes, and its clock may differ from this one.
	now := a.apps.clock.Now()
	proof, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    a.id,
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).SignedString(a.key)
	if err != nil {
		return installationToken{}, err
	}
	installation, err := a.findInstallation(ctx, proof)
	if err != nil {
		return installationToken{}, fmt.Errorf("finding its installation on %s: %w", a.api.project, err)
	}
	var token installationToken
	err = a.api.do(ctx, request{
		method:        http.MethodPost,
		path:          "/app/installations/" + url.PathEscape(installation) + "/access_tokens",
		authorization: "Bearer " + proof,
		body:          map[string][]string{"repositories": {path.Base(a.api.project)}},
		answer:        &token,
	})
	if err == nil && token.Token == "" {
		err = errors.New("the forge's answer has no token")
	}
	return token, err
}

func (a *App) findInstallation(ctx context.Context, proof string) (string, error) {
	if a.installation != "" {
		return a.installation, nil
	}
	var found struct {
		ID int64 `json:"id"`
	}
	err := a.api.do(ctx, request{
		method:        http.MethodGet,
		path:          "/repos/" + a.api.project + "/installation",
		authorization: "Bearer " + proof,
		answer:        &found,
	})
	return strconv.FormatInt(found.ID, 10), err
}
