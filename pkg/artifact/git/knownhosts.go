package git

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// knownHost is what a known_hosts file says of one server. The library's own reader takes only files on a disk.
type knownHost struct {
	// name is the server as such a file writes it.
	name                       string
	keys, authorities, revoked []ssh.PublicKey
}

// parseKnownHost reads the lines for the server at a host and port. It is an error if there is none.
func parseKnownHost(text []byte, address string) (*knownHost, error) {
	known := &knownHost{name: knownhosts.Normalize(address)}
	number := 0
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		number++
		marker, patterns, key, _, _, err := ssh.ParseKnownHosts(line)
		switch {
		case errors.Is(err, io.EOF):
			// The line is empty, or a comment.
		case err != nil:
			return nil, fmt.Errorf("line %d of its key %s is not one that ssh-keyscan prints", number, keyKnownHosts)
		case marker == "revoked":
			known.revoked = append(known.revoked, key)
		case !known.isAmong(patterns):
		case marker == "cert-authority":
			known.authorities = append(known.authorities, key)
		case marker == "":
			known.keys = append(known.keys, key)
		}
	}
	if len(known.keys)+len(known.authorities) == 0 {
		return nil, fmt.Errorf("its key %s has no line for %s; ssh-keyscan prints one", keyKnownHosts, known.name)
	}
	return known, nil
}

// isAmong reports whether the patterns of a line name the server. One that begins with "!" rules it out.
func (k *knownHost) isAmong(patterns []string) bool {
	found := false
	for _, pattern := range patterns {
		pattern, isException := strings.CutPrefix(pattern, "!")
		if !k.matches(pattern) {
			continue
		}
		if isException {
			return false
		}
		found = true
	}
	return found
}

func (k *knownHost) matches(pattern string) bool {
	if hashed, isHashed := strings.CutPrefix(pattern, "|1|"); isHashed {
		encodedSalt, want, _ := strings.Cut(hashed, "|")
		salt, err := base64.StdEncoding.DecodeString(encodedSalt)
		sum := hmac.New(sha1.New, salt)
		sum.Write([]byte(k.name))
		return err == nil && base64.StdEncoding.EncodeToString(sum.Sum(nil)) == want
	}
	// Only * and ? are special. Brackets stand around a host that has a port.
	literal := strings.NewReplacer("[", `\[`, "]", `\]`, `\`, `\\`).Replace(strings.ToLower(pattern))
	matched, _ := path.Match(literal, k.name)
	return matched
}

// algorithms returns those with which the server can prove a known key. Left to itself, it may pick another key.
func (k *knownHost) algorithms() []string {
	var all []string
	for _, key := range k.keys {
		if key.Type() == ssh.KeyAlgoRSA {
			all = append(all, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			all = append(all, key.Type())
		}
	}
	for _, algorithm := range ssh.SupportedAlgorithms().HostKeys {
		if len(k.authorities) > 0 && strings.Contains(algorithm, "-cert-") {
			all = append(all, algorithm)
		}
	}
	return all
}

// unknownKeyError is the refusal of a server's key.
type unknownKeyError struct{ host, fingerprint string }

func (e *unknownKeyError) Error() string {
	return fmt.Sprintf("its key %s does not have the key that %s shows, %s; "+
		"replace the line only if the server's key has really changed", keyKnownHosts, e.host, e.fingerprint)
}

// check is an ssh.HostKeyCallback.
func (k *knownHost) check(address string, remote net.Addr, key ssh.PublicKey) error {
	checker := ssh.CertChecker{
		IsHostAuthority: func(authority ssh.PublicKey, _ string) bool { return k.trusts(k.authorities, authority) },
		IsRevoked:       func(certificate *ssh.Certificate) bool { return hasKey(k.revoked, certificate.Key) },
	}
	// The checker accepts nothing but a certificate.
	if k.trusts(k.keys, key) || checker.CheckHostKey(address, remote, key) == nil {
		return nil
	}
	return &unknownKeyError{host: k.name, fingerprint: ssh.FingerprintSHA256(key)}
}

func (k *knownHost) trusts(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return hasKey(keys, key) && !hasKey(k.revoked, key)
}

func hasKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	isSame := func(other ssh.PublicKey) bool { return bytes.Equal(other.Marshal(), key.Marshal()) }
	return slices.ContainsFunc(keys, isSame)
}
