package servingcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The keys of the Secret, beside tls.crt and tls.key.
const (
	// caCertKey holds the CA that signs, followed by earlier ones that have not expired.
	caCertKey = "ca.crt"
	caKeyKey  = "ca.key"
)

const (
	day          = 24 * time.Hour
	caLifetime   = 3650 * day
	certLifetime = 365 * day
	// clockSkew is how far a certificate is dated back.
	clockSkew = time.Hour
	// settleTime is how long a new CA is published before it signs, so that every host trusts it by then.
	settleTime = time.Hour
)

// renew returns the Secret's data with whatever is missing, unusable or in the last third of its life replaced.
func renew(old map[string][]byte, dnsName string, now time.Time) (map[string][]byte, error) {
	data := map[string][]byte{}
	maps.Copy(data, old)

	ca, err := tls.X509KeyPair(data[caCertKey], data[caKeyKey])
	if err != nil || due(ca.Leaf, now) {
		cert, key, err := issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: fmt.Sprintf("flotilla-ca@%d", now.Unix())},
			IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}, nil, now, caLifetime)
		if err != nil {
			return nil, err
		}
		data[caCertKey] = append(cert, unexpired(data[caCertKey], now)...)
		data[caKeyKey] = key
		ca, err = tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("reading the new CA: %w", err)
		}
	}

	settled := now.Sub(ca.Leaf.NotBefore) > clockSkew+settleTime
	serving := trusted(data, dnsName, now)
	if serving == nil || (due(serving, now) && settled) {
		data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey], err = issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: "flotilla-apiserver"}, DNSNames: []string{dnsName},
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, &ca, now, certLifetime)
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

func due(cert *x509.Certificate, now time.Time) bool {
	return cert.NotAfter.Sub(now) < cert.NotAfter.Sub(cert.NotBefore)/3
}

// trusted returns the serving certificate, if a host that has the CAs would accept it.
func trusted(data map[string][]byte, dnsName string, now time.Time) *x509.Certificate {
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(data[caCertKey])
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: dnsName, CurrentTime: now}); err != nil {
		return nil
	}
	return pair.Leaf
}

// unexpired returns the certificates of a PEM bundle that have not expired. It drops a bundle that does not parse.
func unexpired(bundle []byte, now time.Time) []byte {
	certs, err := certutil.ParseCertsPEM(bundle)
	if err != nil {
		return nil
	}
	certs = slices.DeleteFunc(certs, func(c *x509.Certificate) bool { return now.After(c.NotAfter) })
	kept, err := certutil.EncodeCertificates(certs...)
	if err != nil {
		return nil
	}
	return kept
}

// issue makes a key and its certificate, which signs itself if there is no CA.
func issue(
	template *x509.Certificate, ca *tls.Certificate, now time.Time, lifetime time.Duration,
) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("making a key: %w", err)
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = now.Add(-clockSkew)
	template.NotAfter = now.Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return nil, nil, fmt.Errorf("signing a certificate: %w", err)
	}
	certPEM, err = certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	if err != nil {
		return nil, nil, fmt.Errorf("encoding a certificate: %w", err)
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, nil, fmt.Errorf("encoding a key: %w", err)
	}
	return certPEM, keyPEM, nil
}
