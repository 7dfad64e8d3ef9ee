package sources

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"
)

const (
	appID          = "1234"
	installationID = "56"
)

// Forge imitates the APIs of GitHub Enterprise, GitLab and Gitea, each under its own path, as far as statuses
// and GitHub Apps need them.
type Forge struct {
	mux    *http.ServeMux
	appKey func() (*rsa.PrivateKey, error)

	mu sync.Mutex
	// tokens has the server's password, and then those that the App was given.
	tokens   []string
	statuses []CommitStatus
}

// CommitStatus is a mark that a forge has taken, in that forge's words.
type CommitStatus struct {
	// Forge is GitHub, GitLab or Gitea, and Project a name such as shop/web.
	Forge, Project, Commit      string
	Context, State, Description string
}

// statusRules are what one forge takes.
type statusRules struct {
	forge          string
	states         []string
	maxDescription int
	// invalid is the code with which it refuses anything else.
	invalid int
}

var (
	gitHubRules = statusRules{"GitHub", []string{"error", "failure", "pending", "success"}, 140, 422}
	gitLabRules = statusRules{"GitLab", []string{"pending", "running", "success", "failed", "canceled"}, 255, 400}
	giteaRules  = statusRules{"Gitea", []string{"pending", "success", "error", "failure", "warning"}, 65535, 422}
)

func newForge(password string) *Forge {
	f := &Forge{mux: http.NewServeMux(), tokens: []string{password}}
	f.appKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })
	f.mux.Handle("POST /api/v3/repos/{owner}/{name}/statuses/{commit}", f.statusHandler(gitHubRules))
	f.mux.Handle("POST /api/v4/projects/{project}/statuses/{commit}", f.statusHandler(gitLabRules))
	f.mux.Handle("POST /api/v1/repos/{owner}/{name}/statuses/{commit}", f.statusHandler(giteaRules))
	f.mux.HandleFunc("GET /api/v3/repos/{owner}/{name}/installation", f.findInstallation)
	f.mux.HandleFunc("POST /api/v3/app/installations/"+installationID+"/access_tokens", f.giveToken)
	return f
}

// ServeHTTP answers a request to any of the APIs.
func (f *Forge) ServeHTTP(w http.ResponseWriter, r *http.Request) { f.mux.ServeHTTP(w, r) }

// Statuses returns all marks so far, in order.
func (f *Forge) Statuses() []CommitStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.statuses)
}

// AppTokens returns how many tokens the App has been given.
func (f *Forge) AppTokens() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.tokens) - 1
}

// AppSecret returns the keys of a Secret for a GitHub App that is installed on every repository.
func (f *Forge) AppSecret() (map[string][]byte, error) {
	key, err := f.appKey()
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return map[string][]byte{"githubAppID": []byte(appID), "githubAppPrivateKey": text}, nil
}

func (f *Forge) accepts(token string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.tokens, token)
}

func answer(w http.ResponseWriter, code int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // A client that has gone needs no answer.
}

func refuse(w http.ResponseWriter, code int, message string) {
	answer(w, code, map[string]any{"message": message})
}

func (f *Forge) statusHandler(rules statusRules) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if scheme == "Basic" && rules.forge == "Gitea" {
			_, token, _ = r.BasicAuth()
		}
		if !f.accepts(token) {
			refuse(w, http.StatusUnauthorized, "Bad credentials")
			return
		}
		var body struct{ State, Context, Name, Description string }
		err := json.NewDecoder(r.Body).Decode(&body)
		tooLong := utf8.RuneCountInString(body.Description) > rules.maxDescription
		if err != nil || tooLong || !slices.Contains(rules.states, body.State) {
			refuse(w, rules.invalid, "Validation Failed")
			return
		}
		if rules.forge == "GitLab" {
			body.Context = cmp.Or(body.Name, body.Context)
		}
		f.take(w, CommitStatus{
			Forge:   rules.forge,
			Project: cmp.Or(r.PathValue("project"), r.PathValue("owner")+"/"+r.PathValue("name")),
			Commit:  r.PathValue("commit"),
			Context: cmp.Or(body.Context, "default"), State: body.State, Description: body.Description,
		})
	}
}

func (f *Forge) take(w http.ResponseWriter, status CommitStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	earlier, lastState := 0, ""
	for _, other := range f.statuses {
		if other.Forge == status.Forge && other.Commit == status.Commit && other.Context == status.Context {
			earlier++
			lastState = other.State
		}
	}
	switch {
	case status.Forge == "GitHub" && earlier >= 1000:
		refuse(w, http.StatusUnprocessableEntity, "This SHA and context has reached the maximum number of statuses.")
	case status.Forge == "GitLab" && status.State == "pending" && lastState == "pending":
		refuse(w, http.StatusBadRequest, "Cannot transition status via :enqueue from :pending")
	default:
		f.statuses = append(f.statuses, status)
		answer(w, http.StatusCreated, map[string]any{"id": len(f.statuses)})
	}
}

// isApp reports whether a request is signed with the App's key, for ten minutes at most.
func (f *Forge) isApp(r *http.Request) bool {
	var claims jwt.RegisteredClaims
	publicKey := func(*jwt.Token) (any, error) {
		key, err := f.appKey()
		if err != nil {
			return nil, err
		}
		return key.Public(), nil
	}
	_, err := jwt.ParseWithClaims(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), &claims, publicKey,
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(appID),
		jwt.WithIssuedAt(), jwt.WithExpirationRequired())
	return err == nil && time.Until(claims.ExpiresAt.Time) <= 10*time.Minute
}

func (f *Forge) findInstallation(w http.ResponseWriter, r *http.Request) {
	if !f.isApp(r) {
		refuse(w, http.StatusUnauthorized, "A JSON web token could not be decoded")
		return
	}
	answer(w, http.StatusOK, map[string]any{"id": json.Number(installationID)})
}

func (f *Forge) giveToken(w http.ResponseWriter, r *http.Request) {
	if !f.isApp(r) {
		refuse(w, http.StatusUnauthorized, "A JSON web token could not be decoded")
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	token := rand.Text()
	f.tokens = append(f.tokens, token)
	answer(w, http.StatusCreated, map[string]any{"token": token, "expires_at": time.Now().Add(time.Hour)})
}
