package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/integration"
)

// The keys of a Secret for SSH. They are those that Flux uses.
const (
	keyIdentity   = "identity"
	keyKnownHosts = "known_hosts"
	keyPassphrase = "password"
)

// sshTransport runs Git's service on a server, as the git program does over SSH.
type sshTransport struct {
	access  integration.Access
	address string
	config  *ssh.ClientConfig
}

func newSSH(access integration.Access) (*sshTransport, error) {
	if len(access.Secret[keyIdentity]) == 0 || len(access.Secret[keyKnownHosts]) == 0 {
		return nil, fmt.Errorf("SSH needs an Integration whose Secret has the keys %s and %s",
			keyIdentity, keyKnownHosts)
	}
	signer, err := parseIdentity(access.Secret)
	if err != nil {
		return nil, access.SecretError(err)
	}
	address := net.JoinHostPort(access.URL.Hostname(), cmp.Or(access.URL.Port(), "22"))
	known, err := parseKnownHost(access.Secret[keyKnownHosts], address)
	if err != nil {
		return nil, access.SecretError(err)
	}
	config := &ssh.ClientConfig{
		User:              cmp.Or(access.URL.User.Username(), "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback:   known.check,
		HostKeyAlgorithms: known.algorithms(),
	}
	return &sshTransport{access: access, address: address, config: config}, nil
}

// parseIdentity reads the private key. No error quotes it.
func parseIdentity(secret map[string][]byte) (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey(secret[keyIdentity])
	if _, isLocked := errors.AsType[*ssh.PassphraseMissingError](err); isLocked {
		passphrase := strings.TrimRight(string(secret[keyPassphrase]), "\r\n")
		signer, err = ssh.ParsePrivateKeyWithPassphrase(secret[keyIdentity], []byte(passphrase))
		if err != nil {
			return nil, fmt.Errorf("its key %s is encrypted, and its key %s does not open it",
				keyIdentity, keyPassphrase)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("its key %s holds no private key, as ssh-keygen writes one", keyIdentity)
	}
	return signer, nil
}

// secrets has none, because the server never sees the private key.
func (*sshTransport) secrets() []string { return nil }

func (t *sshTransport) connect(ctx context.Context) (conversation, error) {
	connection, err := t.access.Reach.Dial(ctx, t.address)
	if err != nil {
		return nil, err
	}
	// The library takes no context. Whatever it waits for ends when the connection is closed.
	context.AfterFunc(ctx, func() { connection.Close() })
	secured, channels, requests, err := ssh.NewClientConn(connection, t.address, t.config)
	if err != nil {
		return nil, t.explain(err)
	}
	c := &sshConversation{client: ssh.NewClient(secured, channels, requests)}
	if err := c.start(t.access.URL.Path); err != nil {
		return nil, c.close(fmt.Errorf("starting %s: %w", service, err))
	}
	return c, nil
}

// explain says what to do about a handshake that has failed.
func (t *sshTransport) explain(err error) error {
	if refused, ok := errors.AsType[*unknownKeyError](err); ok {
		return t.access.SecretError(refused)
	}
	if negotiation, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok && negotiation.What == "host key" {
		return t.access.SecretError(fmt.Errorf("its key %s has no key of a type that the server has", keyKnownHosts))
	}
	if strings.Contains(err.Error(), "unable to authenticate") {
		return fmt.Errorf("the server refuses the identity of Integration %s for the user %s",
			t.access.Through, t.config.User)
	}
	return errors.New(checkout.Line(err.Error()))
}

type sshConversation struct {
	client  *ssh.Client
	session *ssh.Session
	input   io.Writer
	output  io.Reader
	// complaint is the start of what the service has written as its standard error.
	complaint firstBytes
	running   bool
}

func (c *sshConversation) start(path string) (err error) {
	c.session, err = c.client.NewSession()
	if err != nil {
		return err
	}
	// A server that refuses this speaks version 0.
	_ = c.session.Setenv("GIT_PROTOCOL", "version=2")
	c.session.Stderr = &c.complaint
	c.input, err = c.session.StdinPipe()
	if err != nil {
		return err
	}
	c.output, err = c.session.StdoutPipe()
	if err != nil {
		return err
	}
	if strings.HasPrefix(path, "/~") {
		// That is a path from a user's home.
		path = path[1:]
	}
	// ParseSource allows no quote in a path, but a shell must never depend on that.
	err = c.session.Start(service + " '" + strings.ReplaceAll(path, "'", `'\''`) + "'")
	c.running = err == nil
	return err
}

func (c *sshConversation) greeting() io.Reader { return c.output }

func (c *sshConversation) ask(request []byte, _ bool) (io.Reader, error) {
	// If the service has ended, its output says why.
	_, _ = c.input.Write(request)
	return c.output, nil
}

func (c *sshConversation) close(err error) error {
	if !c.running {
		c.client.Close()
		return err
	}
	// A flush is how a client takes its leave. Without it, the server logs a failure.
	_, _ = io.WriteString(c.input, flush)
	c.client.Close()
	// This returns once the complaint has been copied.
	_ = c.session.Wait()
	if errors.Is(err, errEnded) && len(c.complaint) > 0 {
		// Forges write a banner of several lines.
		return &serverError{text: strings.Join(strings.Fields(strings.ReplaceAll(string(c.complaint), "=", "")), " ")}
	}
	return err
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(data []byte) (int, error) {
	const most = 1 << 10
	*b = append(*b, data[:min(len(data), most-len(*b))]...)
	return len(data), nil
}
