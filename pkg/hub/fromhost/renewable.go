package fromhost

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	caKey = "ca.crt"
	// renewable takes the place of a credential that is valid. It is no base64, so no real value can equal it.
	renewable = "(renewable)"
	// maxKeyBytes has room for an RSA key of 8,192 bits, and keyWork is about what checking one takes.
	maxKeyBytes = 8 << 10
	keyWork     = 256 << 10
)

var endOfKey = regexp.MustCompile(`-----END [A-Z ]*PRIVATE KEY-----`)

// blankRenewable takes a valid certificate and a valid pull credential out of the data of a Secret.
// Those expire, so a gate that held them back would break what runs.
func blankRenewable(meter *budget.Meter, data map[string]any) error {
	value := func(key string) []byte {
		decoded, _ := base64.StdEncoding.DecodeString(manifest.Text(data, key)) // What does not decode is not valid.
		return decoded
	}
	if data[corev1.TLSPrivateKeyKey] != nil {
		if err := meter.Charge(keyWork); err != nil {
			return err
		}
		if isKeyPair(value(corev1.TLSCertKey), value(corev1.TLSPrivateKeyKey), value(caKey)) {
			data[corev1.TLSCertKey] = renewable
			data[corev1.TLSPrivateKeyKey] = renewable
			delete(data, caKey)
		}
	}
	var config struct {
		Auths logins `json:"auths"`
	}
	if json.Unmarshal(value(corev1.DockerConfigJsonKey), &config) == nil && len(config.Auths) > 0 {
		data[corev1.DockerConfigJsonKey] = renewable
	}
	var legacy logins
	if json.Unmarshal(value(corev1.DockerConfigKey), &legacy) == nil && len(legacy) > 0 {
		data[corev1.DockerConfigKey] = renewable
	}
	return nil
}

// logins are by registry.
type logins map[string]struct{ Auth, Username, Password string }

// isKeyPair reports whether the texts hold a certificate with its key, any authorities, and nothing else.
func isKeyPair(certificate, key, authorities []byte) bool {
	if len(key) > maxKeyBytes || !hasOnly(key, isKey) {
		return false
	}
	// Only the first key is checked against the certificate, so a second one could hold anything.
	if len(endOfKey.FindAll(key, 2)) != 1 {
		return false
	}
	if !hasOnly(certificate, isCertificate) || !hasOnly(authorities, isCertificate) {
		return false
	}
	_, err := tls.X509KeyPair(certificate, key)
	return err == nil
}

func isKey(block *pem.Block) bool {
	switch block.Type {
	case "PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY":
		return true
	case "EC PARAMETERS":
		// OpenSSL writes the name of the curve ahead of the key.
		rest, err := asn1.Unmarshal(block.Bytes, new(asn1.ObjectIdentifier))
		return err == nil && len(rest) == 0
	}
	return false
}

func isCertificate(block *pem.Block) bool {
	_, err := x509.ParseCertificate(block.Bytes)
	return err == nil && block.Type == "CERTIFICATE"
}

// hasOnly reports whether a text has nothing but some sort of PEM blocks. The decoder would pass over any other text,
// which a program that reads the file may not.
func hasOnly(text []byte, wanted func(*pem.Block) bool) bool {
	begin := []byte("-----BEGIN ")
	for {
		text = bytes.TrimSpace(text)
		if len(text) == 0 {
			return true
		}
		block, rest := pem.Decode(text)
		if block == nil || len(block.Headers) > 0 || !wanted(block) {
			return false
		}
		if read := text[:len(text)-len(rest)]; bytes.LastIndex(read, begin) != 0 {
			return false
		}
		text = rest
	}
}
