// Package forge calls the APIs of GitHub, GitLab and Gitea: to mark commits, and to sign in as a GitHub App.
package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
)

// Kind is a product that hosts Git repositories.
type Kind string

// The kinds. Gitea also stands for Forgejo.
const (
	GitHub Kind = "GitHub"
	GitLab Kind = "GitLab"
	Gitea  Kind = "Gitea"
)

const (
	// keyAPI is the key of a Secret with the address of the API, where that does not follow from the repository's.
	keyAPI = "apiURL"

	timeout        = 10 * time.Second
	maxAnswerBytes = 1 << 20
	// A forge that limits requests and gives no time is left alone for a minute, as GitHub asks.
	usualWait   = time.Minute
	longestWait = time.Hour
)

// apiPaths has where each kind has its API, on its own host.
var apiPaths = map[Kind]string{GitHub: "/api/v3", GitLab: "/api/v4", Gitea: "/api/v1"}

// RateLimited is the error of a forge that takes no more requests with these credentials for a while.
type RateLimited struct{ Wait time.Duration }

// Error does not give the time, so that a status does not change with each attempt.
func (*RateLimited) Error() string { return "the forge limits the rate of requests" }

// Refused is an answer that is an error.
type Refused struct {
	Code int
	// answer may quote the credentials, and is never shown.
	answer string
}

// Error gives the status of the answer.
func (r *Refused) Error() string {
	return fmt.Sprintf("the forge answers %d %s", r.Code, http.StatusText(r.Code))
}

// Lasts reports whether the same request would be refused again, unless the Integration or the forge is changed.
func (r *Refused) Lasts() bool {
	// GitLab answers Conflict while another status of the commit is being set.
	mayPass := r.Code == http.StatusConflict || r.Code == http.StatusRequestTimeout
	return r.Code < http.StatusInternalServerError && !mayPass
}

// api is that of the forge which has one repository.
type api struct {
	kind Kind
	base *url.URL
	// project is the path of the repository within the forge, such as shop/web.
	project     string
	credentials integration.Credentials
	client      *http.Client
	clock       clock.PassiveClock
}

func openAPI(kind Kind, access integration.Access, clock clock.PassiveClock) (*api, error) {
	if apiPaths[kind] == "" {
		return nil, fmt.Errorf("%q is not a forge that Flotilla knows", kind)
	}
	base, err := baseOf(kind, access)
	if err != nil {
		return nil, access.SecretError(fmt.Errorf("its key %s %w", keyAPI, err))
	}
	if access.URL.Scheme == integration.SchemeSSH && len(access.Secret["username"]) == 0 {
		// There the password opens the identity, and is not for the forge.
		access.Secret = maps.Clone(access.Secret)
		delete(access.Secret, "password")
	}
	credentials, err := access.Credentials()
	if err != nil {
		return nil, err
	}
	client := integration.NewClient(integration.ReachOfServer(base), credentials)
	client.Timeout = timeout
	// A POST that is redirected arrives as a GET with no body, and would look like a success.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	project := integration.RepositoryPath(access.URL)
	if access.URL.Scheme != integration.SchemeSSH {
		// A forge that is served below a path has its repositories and its API there.
		project = strings.TrimPrefix(project, strings.TrimSuffix(base.Path, apiPaths[kind])+"/")
	}
	project = strings.TrimPrefix(project, "/")
	return &api{kind: kind, base: base, project: project, credentials: credentials, client: client, clock: clock}, nil
}

// gitHubCloud matches the hosts of GitHub's own service, whose API has a host to itself.
var gitHubCloud = regexp.MustCompile(`^(?:www\.|ssh\.)?(github\.com|[a-z0-9-]+\.ghe\.com)$`)

// baseOf returns the address of the API.
func baseOf(kind Kind, access integration.Access) (*url.URL, error) {
	if given := strings.TrimSpace(string(access.Secret[keyAPI])); given != "" {
		base, err := integration.ParseRepository(given)
		if err != nil || base.Scheme == integration.SchemeOCI {
			return nil, errors.New("must be a plain URL, such as https://git.example.com" + apiPaths[kind])
		}
		return base, nil
	}
	repository := access.URL
	if cloud := gitHubCloud.FindStringSubmatch(repository.Hostname()); kind == GitHub && cloud != nil {
		return &url.URL{Scheme: "https", Host: "api." + cloud[1]}, nil
	}
	if repository.Scheme == integration.SchemeSSH {
		host := strings.TrimSuffix(repository.Host, ":"+repository.Port())
		return &url.URL{Scheme: "https", Host: host, Path: apiPaths[kind]}, nil
	}
	return &url.URL{Scheme: repository.Scheme, Host: repository.Host, Path: apiPaths[kind]}, nil
}

// request is one call. Its path is escaped already, and body and answer may be nil.
type request struct {
	method, path, authorization string
	body, answer                any
}

func (a *api) do(ctx context.Context, r request) error {
	var body []byte
	if r.body != nil {
		body, _ = json.Marshal(r.body) // It holds only texts.
	}
	sent, err := http.NewRequestWithContext(ctx, r.method, a.base.String()+r.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	sent.Header.Set("Authorization", r.authorization)
	sent.Header.Set("Content-Type", "application/json")
	sent.Header.Set("User-Agent", "flotilla")
	if a.kind == GitHub {
		sent.Header.Set("Accept", "application/vnd.github+json")
	}
	response, err := a.client.Do(sent)
	if err != nil {
		return call.Cause(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes))
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return a.refusal(response, string(text))
	case err != nil:
		return call.Cause(err)
	case r.answer != nil && json.Unmarshal(text, r.answer) != nil:
		return errors.New("the forge's answer is not the JSON of its API")
	}
	return nil
}

func (a *api) refusal(response *http.Response, answer string) error {
	header := response.Header
	now := a.clock.Now()
	wait := call.RetryAfter(header, now)
	// GitHub's headers have the X, and GitLab's do not. Both give the time in seconds since 1970.
	usedUp := cmp.Or(header.Get("X-RateLimit-Remaining"), header.Get("RateLimit-Remaining")) == "0"
	reset, err := strconv.ParseInt(cmp.Or(header.Get("X-RateLimit-Reset"), header.Get("RateLimit-Reset")), 10, 40)
	if wait == 0 && usedUp && err == nil {
		wait = max(time.Unix(reset, 0).Sub(now), time.Second)
	}
	// GitHub may say only in words that one of its secondary limits has been passed.
	saysSo := usedUp || strings.Contains(answer, "rate limit")
	code := response.StatusCode
	isLimit := code == http.StatusTooManyRequests || (code == http.StatusForbidden && saysSo)
	if isLimit || header.Get("Retry-After") != "" {
		return &RateLimited{Wait: min(cmp.Or(wait, usualWait), longestWait)}
	}
	return &Refused{Code: code, answer: answer}
}
