package forge

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

// State is how far a commit has come.
type State string

// The states.
const (
	Pending   State = "pending"
	Failed    State = "failed"
	Succeeded State = "succeeded"
)

const (
	// maxDescription is GitHub's limit, in characters. The other forges allow more.
	maxDescription = 140
	maxContext     = 255
)

// Status is a mark on a commit. Whoever can read the repository can read it.
type Status struct {
	// Commit is the full ID.
	Commit string
	// Context tells the mark from others on the same commit. A later status with the same one replaces it.
	Context string
	State   State
	// Description is cut to what every forge takes.
	Description string
}

// Statuses marks the commits of one repository.
type Statuses struct {
	api *api
	// app is nil unless the Secret has the key of a GitHub App.
	app *App
}

// OpenStatuses reads the credentials, and sends no request.
func OpenStatuses(kind Kind, access integration.Access, apps *Apps) (*Statuses, error) {
	a, err := openAPI(kind, access, apps.clock)
	if err != nil {
		return nil, err
	}
	s := &Statuses{api: a}
	if kind == GitHub {
		s.app, err = apps.Open(access)
	}
	if err != nil {
		return nil, err
	}
	if s.app == nil && a.credentials.Token+a.credentials.Password == "" {
		return nil, access.SecretError(errors.New("it needs the key token to mark commits"))
	}
	return s, nil
}

// Set marks a commit. An error may be a *RateLimited or a *Refused.
//
// GitHub takes at most 1,000 statuses for one commit and context, and refuses all later ones. So the caller should
// send only those that differ from the last.
func (s *Statuses) Set(ctx context.Context, status Status) error {
	authorization, err := s.authorization(ctx)
	if err != nil {
		return err
	}
	r := s.requestFor(status)
	r.authorization = authorization
	err = s.api.do(ctx, r)
	refused, isRefused := errors.AsType[*Refused](err)
	switch {
	case !isRefused:
	case refused.Code == http.StatusUnauthorized && s.app != nil:
		s.app.Forget()
	case status.State == Pending && strings.Contains(refused.answer, "Cannot transition status"):
		// That is how GitLab refuses to make pending what is pending already.
		return nil
	}
	return err
}

func (s *Statuses) authorization(ctx context.Context) (string, error) {
	if s.app != nil {
		token, err := s.app.Token(ctx)
		return "Bearer " + token, err
	}
	credentials := s.api.credentials
	switch {
	case s.api.kind != Gitea:
		// These forges take no real password for Git either, so what the Secret has under that key is a token.
		return "Bearer " + cmp.Or(credentials.Token, credentials.Password), nil
	case credentials.Token != "":
		return "token " + credentials.Token, nil
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials.Username+":"+credentials.Password)), nil
}

func (s *Statuses) requestFor(status Status) request {
	name := fit(status.Context, maxContext)
	body := map[string]string{"description": fit(status.Description, maxDescription)}
	r := request{method: http.MethodPost, body: body}
	commit := url.PathEscape(status.Commit)
	if s.api.kind == GitLab {
		r.path = "/projects/" + url.PathEscape(s.api.project) + "/statuses/" + commit
		body["name"] = name
		body["state"] = map[State]string{Pending: "pending", Failed: "failed", Succeeded: "success"}[status.State]
		return r
	}
	r.path = "/repos/" + s.api.project + "/statuses/" + commit
	body["context"] = name
	body["state"] = map[State]string{Pending: "pending", Failed: "failure", Succeeded: "success"}[status.State]
	return r
}

// fit returns a text as one line of at most so many characters. GitHub refuses those that take four bytes.
func fit(text string, most int) string {
	characters := []rune(message.Clean(text))
	for i, character := range characters {
		if character > 0xFFFF {
			characters[i] = unicode.ReplacementChar
		}
	}
	if len(characters) > most {
		return string(characters[:most-3]) + "..."
	}
	return string(characters)
}
