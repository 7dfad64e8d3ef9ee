package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/pkg/member/token"
)

// SecretKey is the key of the kubeconfig for the host, in the agent's Secret.
const SecretKey = "kubeconfig"

// credential is the agent's Secret. It is read through the API and not mounted, because the agent writes it too.
type credential struct {
	member http.RoundTripper
	url    string
}

// secret has the fields of a Secret that the agent reads and patches.
type secret struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Data map[string][]byte `json:"data"`

	host *rest.Config
}

// load reads the Secret, and the kubeconfig in it.
func (c *credential) load(ctx context.Context) (*secret, error) {
	s, err := c.get(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the agent's Secret in the member: %w", err)
	}
	s.host, err = clientcmd.RESTConfigFromKubeConfig(s.Data[SecretKey])
	if err != nil || s.host.BearerToken == "" {
		return nil, fmt.Errorf("the key %s of the agent's Secret is no kubeconfig with a token", SecretKey)
	}
	return s, nil
}

func (c *credential) get(ctx context.Context) (*secret, error) {
	body, err := c.request(ctx, http.MethodGet, nil)
	if err != nil {
		return nil, err
	}
	s := &secret{}
	if err := json.Unmarshal(body, s); err != nil {
		return nil, err
	}
	return s, nil
}

func (c *credential) request(ctx context.Context, method string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := c.member.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	return readAnswer(response)
}

// readAnswer returns the body of a success, and else an error with the server's message.
func readAnswer(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	// The host's answers come with no deadline of their own.
	deadline := time.AfterFunc(requestTimeout, func() { _ = response.Body.Close() })
	defer deadline.Stop()
	body, err := io.ReadAll(io.LimitReader(response.Body, 2<<20))
	if err != nil || response.StatusCode/100 == 2 {
		return body, err
	}
	var status struct{ Message string }
	_ = json.Unmarshal(body, &status) // What is no Status comes from something other than an API server.
	return nil, errors.New(cmp.Or(status.Message, response.Status))
}

// keepToken renews the token until ctx ends. It looks often enough for a token that lives only ten minutes.
func (a *agent) keepToken(ctx context.Context) {
	var pause time.Duration
	for sleep(ctx, pause) {
		life, err := a.credential.renew(ctx)
		pause = min(max(life/10, time.Minute), time.Hour)
		if err != nil && ctx.Err() == nil {
			a.Log.Error("Cannot renew the token; trying on", "err", err)
		}
	}
}

// renew replaces the token if that is due, and returns how long it lives.
// The old token stays valid, so a failure loses nothing.
func (c *credential) renew(ctx context.Context) (life time.Duration, _ error) {
	s, err := c.load(ctx)
	if err != nil {
		return 0, err
	}
	claims := token.Parse(s.host.BearerToken)
	life = claims.Expires.Sub(claims.Issued)
	if !claims.Due(time.Now()) {
		return life, nil
	}
	path, request := claims.Renewal()
	body, err := postJSON(ctx, s.host, path, request)
	if err != nil {
		return 0, fmt.Errorf("asking the host: %w", err)
	}
	renewed, err := token.Renewed(body)
	if err != nil {
		return 0, err
	}
	kubeconfig := bytes.ReplaceAll(s.Data[SecretKey], []byte(s.host.BearerToken), []byte(renewed))
	s.Data = map[string][]byte{SecretKey: kubeconfig}
	// The resource version keeps this from undoing what another agent, or a new join, has written meanwhile.
	patch, _ := json.Marshal(s) // It holds only a text and bytes.
	if _, err := c.request(ctx, http.MethodPatch, patch); err != nil {
		return 0, fmt.Errorf("storing it: %w", err)
	}
	return life, nil
}

// postJSON posts to the host, and returns the body of a success.
func postJSON(ctx context.Context, host *rest.Config, path string, body []byte) ([]byte, error) {
	response, err := askHost(ctx, host, path, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return nil, err
	}
	return readAnswer(response)
}
