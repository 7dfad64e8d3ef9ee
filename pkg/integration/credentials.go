package integration

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
)

// headerPrefix begins each key of a Secret that is sent as a header, as header.X-Scope-OrgID is.
const headerPrefix = "header."

// ownHeaders are those that the hub or the protocol sets.
var ownHeaders = []string{
	"Connection", "Content-Length", "Content-Type", "Host", "Transfer-Encoding", "Upgrade", "X-Flotilla-Signature",
}

// Credentials are what the Secret of an Integration holds. The zero value is none.
type Credentials struct {
	Username, Password, Token string
	// IdentityToken is what `docker login` keeps in place of a password for some registries.
	IdentityToken string
	SigningKey    []byte

	// headers go with each request to a trusted server.
	headers http.Header
	// authorities is nil if the system's will do.
	authorities  *x509.CertPool
	certificates []tls.Certificate
}

// ParseCredentials reads the data of a Secret for a server with a host and port. No error quotes a value.
func ParseCredentials(data map[string][]byte, host string) (c Credentials, err error) {
	// A file that was made with echo ends with a line break, which no header can hold.
	text := func(key string) string { return strings.TrimRight(string(data[key]), "\r\n") }
	c = Credentials{
		Username:   text(corev1.BasicAuthUsernameKey),
		Password:   text(corev1.BasicAuthPasswordKey),
		Token:      text("token"),
		SigningKey: []byte(text("signingKey")),
	}
	config := data[corev1.DockerConfigJsonKey]
	if config != nil && c.Username == "" {
		login, err := fromDockerConfig(config, host)
		if err != nil {
			return c, fmt.Errorf("its key %s %w", corev1.DockerConfigJsonKey, err)
		}
		c.Username = login.Username
		c.Password = login.Password
		c.IdentityToken = login.IdentityToken
		c.Token = cmp.Or(c.Token, login.RegistryToken)
	}
	c.headers, err = parseHeaders(data)
	if err != nil {
		return c, err
	}
	if c.headers.Get("Authorization") != "" && c.SignsIn() {
		return c, errors.New("it has the key header.Authorization beside a token or a username")
	}
	if c.Username == "" && c.Password != "" {
		return c, errors.New("it has a password and no username")
	}
	if authorities := data["ca.crt"]; authorities != nil {
		c.authorities, err = x509.SystemCertPool()
		if err != nil {
			c.authorities = x509.NewCertPool()
		}
		if !c.authorities.AppendCertsFromPEM(authorities) {
			return c, errors.New("its key ca.crt holds no certificate in PEM")
		}
	}
	if data[corev1.TLSCertKey] != nil || data[corev1.TLSPrivateKeyKey] != nil {
		certificate, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
		if err != nil {
			return c, fmt.Errorf("its keys %s and %s: %w", corev1.TLSCertKey, corev1.TLSPrivateKeyKey, err)
		}
		c.certificates = []tls.Certificate{certificate}
	}
	return c, nil
}

func parseHeaders(data map[string][]byte) (http.Header, error) {
	headers := http.Header{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		name, isHeader := strings.CutPrefix(key, headerPrefix)
		if !isHeader {
			continue
		}
		// Every character that a key can have may be in the name of a header.
		name = http.CanonicalHeaderKey(name)
		value := strings.TrimSpace(string(data[key]))
		switch {
		case name == "" || slices.Contains(ownHeaders, name):
			return nil, fmt.Errorf("its key %s names no header that can be set", key)
		case value == "" || strings.ContainsFunc(value, unicode.IsControl):
			return nil, fmt.Errorf("its key %s must hold one line of text", key)
		}
		headers.Add(name, value)
	}
	return headers, nil
}

// SignsIn reports whether there is a username or a token.
func (c Credentials) SignsIn() bool { return c.Username+c.Token+c.IdentityToken != "" }

// Secrets returns each value that a server is sent, and so could quote. Some may be empty.
func (c Credentials) Secrets() []string {
	all := []string{c.Password, c.Token, c.IdentityToken, string(c.SigningKey)}
	if c.Username != "" {
		all = append(all, base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Password)))
	}
	for _, values := range c.headers {
		all = append(all, values...)
	}
	return all
}

// Authorize gives a request the token, or else the password, if there is one.
func (c Credentials) Authorize(r *http.Request) {
	if c.Token != "" {
		r.Header.Set("Authorization", "Bearer "+c.Token)
	} else if c.Username != "" {
		r.SetBasicAuth(c.Username, c.Password)
	}
}

// dockerLogin is the entry of one registry in a Docker configuration.
type dockerLogin struct {
	Username, Password           string
	IdentityToken, RegistryToken string
	// Auth is the username and the password, in base64.
	Auth string
}

func fromDockerConfig(text []byte, host string) (dockerLogin, error) {
	var config struct {
		Auths map[string]dockerLogin `json:"auths"`
	}
	if json.Unmarshal(text, &config) != nil {
		return dockerLogin{}, errors.New("is not a Docker configuration in JSON")
	}
	// The shortest name goes first, because Docker keeps tokens of its own under longer ones.
	servers := slices.SortedFunc(maps.Keys(config.Auths), func(a, b string) int {
		return cmp.Or(len(a)-len(b), strings.Compare(a, b))
	})
	for _, server := range servers {
		login := config.Auths[server]
		server, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
		if canonicalHost(server) != canonicalHost(host) {
			continue
		}
		pair, err := base64.StdEncoding.DecodeString(login.Auth)
		if err == nil && len(pair) > 0 {
			login.Username, login.Password, _ = strings.Cut(string(pair), ":")
		}
		if login.Username+login.Password+login.IdentityToken+login.RegistryToken != "" {
			return login, nil
		}
	}
	return dockerLogin{}, fmt.Errorf("has no entry for %s", host)
}
