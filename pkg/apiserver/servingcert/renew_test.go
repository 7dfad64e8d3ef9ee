package servingcert

import (
	"bytes"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
)

const dnsName = "flotilla.flotilla-system.svc"

var start = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func mustRenew(t *testing.T, data map[string][]byte, name string, now time.Time) map[string][]byte {
	t.Helper()
	renewed, err := renew(data, name, now)
	if err != nil {
		t.Fatal(err)
	}
	if trusted(renewed, name, now) == nil {
		t.Fatalf("on %s the certificate is not trusted", now)
	}
	again, err := renew(renewed, name, now)
	if err != nil || !maps.EqualFunc(again, renewed, bytes.Equal) {
		t.Fatalf("on %s a second replica would renew again: %v", now, err)
	}
	return renewed
}

func TestRenewalsNeverLeaveAReplicaAndTheHostAtOdds(t *testing.T) {
	data := mustRenew(t, nil, dnsName, start)
	newCAs := 0
	for now := start; now.Year() < 2050; now = now.Add(50 * day) {
		next := mustRenew(t, data, dnsName, now)
		// Either of the two may learn of the change first.
		for _, pair := range [][2]map[string][]byte{{data, next}, {next, data}} {
			mixed := maps.Clone(pair[0])
			mixed[caCertKey] = pair[1][caCertKey]
			if trusted(mixed, dnsName, now) == nil {
				t.Fatalf("the change on %s causes an outage", now)
			}
		}
		if !bytes.Equal(data[caKeyKey], next[caKeyKey]) {
			newCAs++
		}
		data = next
	}
	cas, err := certutil.ParseCertsPEM(data[caCertKey])
	if err != nil || len(cas) > 2 || newCAs != 3 {
		t.Errorf("%d new CAs were made, and %d are published: %v", newCAs, len(cas), err)
	}
}

func TestAnUnusableSecretIsRepaired(t *testing.T) {
	good := mustRenew(t, nil, dnsName, start)
	for _, key := range []string{caCertKey, caKeyKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
		damaged := maps.Clone(good)
		damaged[key] = []byte("damaged")
		mustRenew(t, damaged, dnsName, start)
	}
	mustRenew(t, good, dnsName, start.Add(2*caLifetime))
	moved := mustRenew(t, good, "other.flotilla-system.svc", start)
	if !bytes.Equal(moved[caCertKey], good[caCertKey]) {
		t.Error("another service name replaced the CA")
	}
}
