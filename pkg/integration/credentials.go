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

	corev1 "k8s.io/api/core/v1"
)

// Credentials are what the Secret of an Integration holds. The zero value is none.
type Credentials struct {
	Username, Password, Token string
	SigningKey                []byte

	// authorities is nil if the system's will do.
	authorities  *x509.CertPool
	certificates []tls.Certificate
}

// ParseCredentials reads the data of a Secret for a server with a host and port. No error quotes a value.
func ParseCredentials(data map[string][]byte, host string) (c Credentials, err error) {
	// A file that was made with echo ends with a line break, which no header can hold.
	text := func(key string) string { return strings.TrimRight(string(data[key]), "\r\n") }
	c = Credentials{Username: text(corev1.BasicAuthUsernameKey), Password: text(corev1.BasicAuthPasswordKey), Token: text("token"), SigningKey: []byte(text("signingKey"))}
	if config := data[corev1.DockerConfigJsonKey]; config != nil && c.Username == "" {
		if c.Username, c.Password, err = fromDockerConfig(config, host); err != nil {
			return c, fmt.Errorf("its key %s %w", corev1.DockerConfigJsonKey, err)
		}
	}
	if c.Username == "" && c.Password != "" {
		return c, errors.New("it has a password and no username")
	}
	if authorities := data["ca.crt"]; authorities != nil {
		if c.authorities, err = x509.SystemCertPool(); err != nil {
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

// Authorize gives a request the token, or else the password, if there is one.
func (c Credentials) Authorize(r *http.Request) {
	if c.Token != "" {
		r.Header.Set("Authorization", "Bearer "+c.Token)
	} else if c.Username != "" {
		r.SetBasicAuth(c.Username, c.Password)
	}
}

func fromDockerConfig(text []byte, host string) (username, password string, _ error) {
	var config struct {
		Auths map[string]struct{ Username, Password, Auth string } `json:"auths"`
	}
	if json.Unmarshal(text, &config) != nil {
		return "", "", errors.New("is not a Docker configuration in JSON")
	}
	// The shortest name goes first, because Docker keeps tokens of its own under longer ones.
	servers := slices.SortedFunc(maps.Keys(config.Auths), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	for _, server := range servers {
		entry := config.Auths[server]
		server, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
		// Docker Hub goes by several names.
		if !strings.EqualFold(server, host) && (!strings.HasSuffix("."+server, ".docker.io") || !strings.HasSuffix("."+host, ".docker.io")) {
			continue
		}
		if pair, err := base64.StdEncoding.DecodeString(entry.Auth); err == nil && len(pair) > 0 {
			entry.Username, entry.Password, _ = strings.Cut(string(pair), ":")
		}
		if entry.Username+entry.Password != "" {
			return entry.Username, entry.Password, nil
		}
	}
	return "", "", fmt.Errorf("has no entry for %s", host)
}
