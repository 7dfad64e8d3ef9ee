// Package git reads Git repositories over HTTP and SSH, into memory and with no git program.
//
// It speaks versions 2 and 0 of Git's protocol, as far as a reader of single commits needs them. The libraries for
// that keep their transports in global variables, and unpack whatever a server sends. Here each connection is one
// that pkg/integration allows, and each size is checked before anything is allocated for it.
package git

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/forge"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

// Remote is a Git repository. It keeps no connection between its calls.
type Remote struct {
	options   checkout.Options
	transport transport
}

var _ checkout.Remote = (*Remote)(nil)

// transport reaches a repository's upload-pack, which is the service that gives out refs and objects.
type transport interface {
	// connect begins a conversation, which ends with the context at the latest.
	connect(ctx context.Context) (conversation, error)
	// secrets returns what the server has been sent, and so could quote.
	secrets() []string
}

// conversation is a greeting from the server, and then one request with its answer.
type conversation interface {
	greeting() io.Reader
	ask(request []byte, version2 bool) (io.Reader, error)
	// close takes the error of the conversation, and returns a better one if it knows any.
	close(err error) error
}

// Open returns a remote. It reads the credentials, and sends no request. apps keeps the tokens of GitHub Apps.
func Open(access integration.Access, apps *forge.Apps, options checkout.Options) (*Remote, error) {
	var t transport
	var err error
	switch scheme := access.URL.Scheme; {
	case scheme == integration.SchemeSSH:
		t, err = newSSH(access)
	case scheme == "https" || (scheme == "http" && access.PlainHTTP):
		t, err = newHTTP(access, apps, options.Clock)
	default:
		err = errors.New("a Git repository is reached by https:// or ssh://, or by http:// if an Integration has that URL")
	}
	if err != nil {
		return nil, err
	}
	return &Remote{options: options, transport: t}, nil
}

// talk has one conversation, within the limits of time.
func (r *Remote) talk(ctx context.Context, have func(*session) error) error {
	ctx, pace := checkout.Begin(ctx, r.options)
	c, err := r.transport.connect(ctx)
	if err == nil {
		s := &session{ctx: ctx, conversation: c, pace: pace, limits: r.options.Limits}
		err = s.readCapabilities()
		if err == nil {
			err = have(s)
		}
		err = c.close(err)
	}
	if said, ok := errors.AsType[*serverError](err); ok {
		said.conceal(r.transport.secrets())
	}
	return pace.End(err)
}

// serverError is a refusal in the server's own words.
type serverError struct{ text string }

func (e *serverError) Error() string { return "the server says: " + checkout.Line(e.text) }

func (e *serverError) conceal(secrets []string) {
	var values []any
	for _, secret := range secrets {
		values = append(values, secret)
	}
	e.text = message.Conceal(e.text, values...)
}

// lacksObject reports whether the server refuses to send an object that it was asked for.
func (e *serverError) lacksObject() bool {
	return strings.Contains(e.text, "not our ref") || strings.Contains(e.text, "not valid")
}
