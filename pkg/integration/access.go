package integration

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
)

// SchemeSSH is the scheme of a Git repository that is reached by SSH.
const SchemeSSH = "ssh"

// Access is how one Bundle may reach the repository of a source.
type Access struct {
	// URL is one that ParseSource has accepted.
	URL   *url.URL
	Reach Reach
	// Through is the name of the Integration, and Secret the data of its Secret. Either may be empty.
	Through string
	Secret  map[string][]byte
	// PlainHTTP is true if the Integration allows calls without TLS.
	PlainHTTP bool
}

// Credentials reads the Secret, for calls over HTTP.
func (a Access) Credentials() (Credentials, error) {
	credentials, err := ParseCredentials(a.Secret, a.URL.Host)
	if err != nil {
		return Credentials{}, a.SecretError(err)
	}
	return credentials, nil
}

// SecretError says whose Secret an error is about.
func (a Access) SecretError(err error) error {
	return fmt.Errorf("the Secret of Integration %s: %w", a.Through, err)
}

var (
	sshUser = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)
	// shortSSH is the form in which forges offer an address for copying.
	shortSSH = regexp.MustCompile(`^([\w.-]+@[\w.-]+):/?([\w./~-]+)$`)
)

// ParseSource reads the URL of a Git repository or an OCI artifact, as strictly as ParseRepository.
// Only one that begins with ssh:// may have a user.
func ParseSource(text string) (*url.URL, error) {
	if short := shortSSH.FindStringSubmatch(text); short != nil {
		return nil, fmt.Errorf("must be written as a URL: ssh://%s/%s", short[1], short[2])
	}
	scheme, rest, _ := strings.Cut(text, "://")
	switch scheme {
	case "https", "http", SchemeOCI:
		return ParseRepository(text)
	case SchemeSSH:
		return parseSSH(rest)
	}
	return nil, errors.New("must be a URL that begins with https://, ssh://, oci:// or http://")
}

// parseSSH reads what follows ssh://.
func parseSSH(rest string) (*url.URL, error) {
	var user *url.Userinfo
	name, server, hasUser := strings.Cut(rest, "@")
	if hasUser && sshUser.MatchString(name) {
		user = url.User(name)
		rest = server
	}
	u, err := ParseRepository("https://" + rest)
	if err != nil {
		return nil, err
	}
	u.Scheme = SchemeSSH
	u.User = user
	return u, nil
}

// ReachOfServer returns the reach of calls that go to one server, which may see the credentials.
func ReachOfServer(u *url.URL) Reach {
	return Reach{named: []string{strings.ToLower(u.Hostname())}, trusted: []string{origin(u)}}
}

// Dial opens a TCP connection to a host and port, for a protocol other than HTTP. It uses no proxy.
// As for a client of NewClient, a host that has not been named must have a public address.
func (r Reach) Dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: stepTimeout}
	if !r.Named(&url.URL{Host: address}) {
		dialer.Control = onlyPublic
	}
	return dialer.DialContext(ctx, "tcp", address)
}
