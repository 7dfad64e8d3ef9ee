package fromhost

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"math/big"
	"strings"
	"testing"
)

// p256 is the name of that curve in DER.
var p256 = []byte{0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07}

// newKeyPair returns the data of a Secret with a new certificate, which is its own authority.
func newKeyPair(t *testing.T) data {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	encoded := block("CERTIFICATE", certificate)
	return data{"tls.crt": encoded, "tls.key": block("PRIVATE KEY", key), "ca.crt": encoded}
}

func block(kind string, bytes []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: bytes}))
}

func with(values data, key, value string) data {
	values = maps.Clone(values)
	values[key] = value
	return values
}

func TestOnlyAValidCertificateWithItsKeyKeepsTheDigest(t *testing.T) {
	old, renewed := newKeyPair(t), newKeyPair(t)
	certificate, key := renewed["tls.crt"], renewed["tls.key"]
	before := deliveredDigest(t, secret(t, "a", old))
	for name, c := range map[string]struct {
		values data
		passes bool
	}{
		"a renewal":                 {renewed, true},
		"a chain":                   {with(renewed, "tls.crt", certificate+old["ca.crt"]), true},
		"two authorities":           {with(renewed, "ca.crt", certificate+"\n"+old["ca.crt"]), true},
		"the name of a curve":       {with(renewed, "tls.key", block("EC PARAMETERS", p256)+key), true},
		"text as a curve":           {with(renewed, "tls.key", block("EC PARAMETERS", []byte("text"))+key), false},
		"no authority":              {data{"tls.crt": certificate, "tls.key": key}, true},
		"the key of another":        {with(renewed, "tls.key", old["tls.key"]), false},
		"no key":                    {data{"tls.crt": certificate}, false},
		"no certificate":            {data{"tls.key": key}, false},
		"a broken authority":        {with(renewed, "ca.crt", block("CERTIFICATE", []byte("text"))), false},
		"text as the authority":     {with(renewed, "ca.crt", "text"), false},
		"text before":               {with(renewed, "tls.crt", "text\n"+certificate), false},
		"text between":              {with(renewed, "tls.crt", certificate+"text\n"+certificate), false},
		"text after the key":        {with(renewed, "tls.key", key+"text"), false},
		"text in a broken block":    {with(renewed, "tls.crt", "-----BEGIN text\n"+certificate), false},
		"text in a header":          {with(renewed, "tls.key", strings.Replace(key, "\n", "\nNote: text\n\n", 1)), false},
		"text in a second key":      {with(renewed, "tls.key", key+block("PRIVATE KEY", []byte("text"))), false},
		"text as the block's type":  {with(renewed, "ca.crt", strings.ReplaceAll(certificate, "CERTIFICATE", "any text")), false},
		"text as the key's type":    {with(renewed, "tls.key", strings.ReplaceAll(key, "PRIVATE", "any text PRIVATE")), false},
		"another value beside it":   {with(renewed, "password", "one"), false},
		"the marker of a valid one": {data{"tls.crt": renewable, "tls.key": renewable}, false},
	} {
		if passes := deliveredDigest(t, secret(t, "a", c.values)) == before; passes != c.passes {
			t.Errorf("%s passes: %t", name, passes)
		}
	}
}

func TestAnAuthorityAloneIsNotRenewable(t *testing.T) {
	before := deliveredDigest(t, secret(t, "a", data{"ca.crt": newKeyPair(t)["ca.crt"]}))
	after := deliveredDigest(t, secret(t, "a", data{"ca.crt": newKeyPair(t)["ca.crt"]}))
	if before == after {
		t.Error("another authority has the same digest")
	}
}

func TestACertificateThatAChartReadsIsNotRenewable(t *testing.T) {
	before := referencesOf(t, hubKey, valuesFrom("tls.crt"), secret(t, "a", newKeyPair(t)))
	after := referencesOf(t, hubKey, valuesFrom("tls.crt"), secret(t, "a", newKeyPair(t)))
	if before[0].Values[0] == after[0].Values[0] {
		t.Error("another certificate has the same digest")
	}
}

func TestOnlyAPullCredentialThatParsesKeepsTheDigest(t *testing.T) {
	for key, wrap := range map[string]func(string) string{
		".dockerconfigjson": func(logins string) string { return `{"auths":` + logins + `}` },
		".dockercfg":        func(logins string) string { return logins },
	} {
		old := data{key: wrap(`{"registry.example":{"auth":"b25l"}}`)}
		renewed := data{key: wrap(`{"registry.example":{"username":"robot","password":"two"}}`)}
		before := deliveredDigest(t, secret(t, "a", old))
		for name, c := range map[string]struct {
			values data
			passes bool
		}{
			"a renewal":               {renewed, true},
			"no registry":             {data{key: wrap(`{}`)}, false},
			"no JSON":                 {data{key: "text"}, false},
			"text after it":           {data{key: renewed[key] + "text"}, false},
			"a login that is text":    {data{key: wrap(`{"registry.example":"text"}`)}, false},
			"none at all":             {data{}, false},
			"another value beside it": {with(renewed, "password", "one"), false},
		} {
			if passes := deliveredDigest(t, secret(t, "a", c.values)) == before; passes != c.passes {
				t.Errorf("in %s, %s passes: %t", key, name, passes)
			}
		}
	}
}
