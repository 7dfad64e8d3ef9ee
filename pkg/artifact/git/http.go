package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/integration/forge"
)

const (
	service = "git-upload-pack"
	// tokenUser is the name that goes with a token. GitHub wants this one for an App, and other forges take any.
	tokenUser = "x-access-token"
)

// httpTransport speaks Git's "smart" protocol over HTTP.
type httpTransport struct {
	access      integration.Access
	client      *http.Client
	clock       clock.PassiveClock
	credentials integration.Credentials
	// app is nil unless the Secret has the key of a GitHub App.
	app *forge.App
}

func newHTTP(access integration.Access, apps *forge.Apps, clock clock.PassiveClock) (*httpTransport, error) {
	credentials, err := access.Credentials()
	if err != nil {
		return nil, err
	}
	app, err := apps.Open(access)
	if err != nil {
		return nil, err
	}
	t := &httpTransport{access: access, clock: clock, credentials: credentials, app: app}
	t.client = integration.NewClient(access.Reach, credentials)
	if credentials.Password == "" && credentials.Token != "" {
		t.signInWithToken(credentials.Token)
	}
	return t, nil
}

// signInWithToken makes a token the password, because forges take no bearer token for Git.
func (t *httpTransport) signInWithToken(token string) {
	t.credentials.Username = cmp.Or(t.credentials.Username, tokenUser)
	t.credentials.Password = token
}

func (t *httpTransport) secrets() []string { return t.credentials.Secrets() }

func (t *httpTransport) connect(ctx context.Context) (conversation, error) {
	if t.app != nil {
		token, err := t.app.Token(ctx)
		if limited, ok := errors.AsType[*forge.RateLimited](err); ok {
			return nil, &checkout.Busy{Err: err, Wait: limited.Wait}
		}
		if err != nil {
			return nil, err
		}
		t.signInWithToken(token)
	}
	at := t.access.URL.JoinPath("info/refs")
	at.RawQuery = "service=" + service
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Git-Protocol", "version=2")
	response, err := t.send(request, "advertisement") //nolint:bodyclose // The conversation closes it.
	if err != nil {
		return nil, err
	}
	// A repository that has been renamed redirects this request, and the next one goes to its new address.
	next := *response.Request.URL
	next.Path = strings.TrimSuffix(next.Path, "/info/refs") + "/" + service
	next.RawPath = ""
	next.RawQuery = ""
	next.User = nil
	return &httpConversation{ctx: ctx, transport: t, next: &next, bodies: []io.ReadCloser{response.Body}}, nil
}

// send returns an answer of Git's service with a kind of content, and no other.
func (t *httpTransport) send(request *http.Request, content string) (*http.Response, error) {
	request.Header.Set("User-Agent", agent)
	request.Header.Set("Cache-Control", "no-cache")
	if t.credentials.Username != "" {
		// The client takes this off a request to a server that may not see it.
		request.SetBasicAuth(t.credentials.Username, t.credentials.Password)
	}
	response, err := t.client.Do(request)
	if err != nil {
		return nil, integration.WithoutURL(err, t.access.URL)
	}
	switch {
	case response.StatusCode != http.StatusOK:
		err = t.refusal(response)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-"+service+"-"+content):
		err = fmt.Errorf("%w; it may be a page for signing in, or a server that offers only plain files", errNotGit)
	default:
		return response, nil
	}
	response.Body.Close()
	return nil, err
}

func (t *httpTransport) refusal(response *http.Response) error {
	code := response.StatusCode
	answer := fmt.Sprintf("the server answers %d %s", code, http.StatusText(code))
	if wait := call.RetryAfter(response.Header, t.clock.Now()); wait > 0 {
		return &checkout.Busy{Err: errors.New(answer), Wait: wait}
	}
	// A forge says of a private repository that it is not found.
	isDenial := code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusNotFound
	switch {
	case !isDenial:
		return errors.New(answer)
	case !t.credentials.SignsIn():
		return fmt.Errorf("%s; if it needs credentials, an Integration's secretRef gives them", answer)
	case !t.access.Reach.Trusts(response.Request.URL):
		return fmt.Errorf("%s at %s, which is not shown the credentials of Integration %s",
			answer, response.Request.URL.Host, t.access.Through)
	}
	if t.app != nil && code == http.StatusUnauthorized {
		t.app.Forget()
	}
	return fmt.Errorf("%s to the credentials of Integration %s", answer, t.access.Through)
}

type httpConversation struct {
	ctx       context.Context
	transport *httpTransport
	// next is where a request is sent.
	next   *url.URL
	bodies []io.ReadCloser
}

func (c *httpConversation) greeting() io.Reader { return c.bodies[0] }

func (c *httpConversation) ask(text []byte, version2 bool) (io.Reader, error) {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, c.next.String(), bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-"+service+"-request")
	request.Header.Set("Accept", "application/x-"+service+"-result")
	if version2 {
		request.Header.Set("Git-Protocol", "version=2")
	}
	response, err := c.transport.send(request, "result") //nolint:bodyclose // The conversation closes it.
	if err != nil {
		return nil, err
	}
	c.bodies = append(c.bodies, response.Body)
	return response.Body, nil
}

func (c *httpConversation) close(err error) error {
	for _, body := range c.bodies {
		body.Close()
	}
	return err
}
