package helm

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// clockSkew is how long before its renewal a certificate is valid, for the sake of clients whose clocks are behind.
const clockSkew = 5 * time.Minute

// renew returns a new certificate for each draw of a renewal whose issuer is known.
// It runs in the child process, because a chart chooses the keys, and so how long signing takes.
func renew(draws chart.Draws, renewal *chart.Renewal) map[string]string {
	renewed := map[string]string{}
	for key, issuer := range renewal.Issuers {
		// The status of the member tells of a certificate that stays due.
		if certificate, err := renewOne(draws, draws[key], issuer, renewal.Now); err == nil {
			renewed[key] = certificate
		}
	}
	return renewed
}

// renewOne keeps the key, the subject and the length of life. So whoever trusts an authority's old certificate
// trusts what its new one signs, and the other way round.
func renewOne(draws chart.Draws, draw chart.Draw, issuer chart.Certificate, now time.Time) (string, error) {
	original, err := keyPairOf(draw.Original())
	if err != nil {
		return "", err
	}
	signer := original
	switch {
	case issuer.Cert != "":
		signer, err = keyPairOf(issuer)
	case strings.HasPrefix(draw.Function, "genSignedCert"):
		signer, err = findIssuer(draws, original.Leaf)
	}
	if err != nil {
		return "", err
	}

	next := *original.Leaf
	next.SerialNumber = nil // A random one is made.
	next.NotBefore = now.Add(-clockSkew)
	next.NotAfter = now.Add(original.Leaf.NotAfter.Sub(original.Leaf.NotBefore))
	signed, err := x509.CreateCertificate(rand.Reader, &next, signer.Leaf, original.Leaf.PublicKey, signer.PrivateKey)
	if err != nil {
		return "", err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	if strings.HasPrefix(draw.Function, "genSelfSignedCert") {
		// Such a certificate vouches only for itself. Clients that get the new one must go on trusting servers
		// that have yet to load it, so the one before comes along.
		previous, _ := pem.Decode([]byte(draw.Certificate().Cert))
		text = append(text, pem.EncodeToMemory(previous)...)
	}
	return string(text), nil
}

func keyPairOf(c chart.Certificate) (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(c.Cert), []byte(c.Key))
}

func findIssuer(draws chart.Draws, leaf *x509.Certificate) (tls.Certificate, error) {
	for _, key := range slices.Sorted(maps.Keys(draws)) {
		if !strings.HasPrefix(draws[key].Function, "genCA") {
			continue
		}
		authority, err := keyPairOf(draws[key].Certificate())
		if err == nil && leaf.CheckSignatureFrom(authority.Leaf) == nil {
			return authority, nil
		}
	}
	return tls.Certificate{}, errors.New("its issuer is not among the draws")
}
