package draws

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"regexp"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// lastChance is how long before its end a deferred certificate is renewed in any case.
const lastChance = 7 * 24 * time.Hour

// Term is the life of a certificate that a chart drew.
type Term struct {
	Subject string
	// Due is when two thirds of its life are over.
	Due, End time.Time
}

// TermOf returns false unless a draw is a certificate that lasts for some time.
func TermOf(draw chart.Draw) (Term, bool) {
	if !chart.IsCertificate(draw.Function) {
		return Term{}, false
	}
	original, current := parse(draw.Original().Cert), parse(draw.Certificate().Cert)
	if original == nil || current == nil {
		return Term{}, false
	}
	life := original.NotAfter.Sub(original.NotBefore)
	due := current.NotAfter.Add(-life / 3)
	return Term{Subject: current.Subject.CommonName, Due: due, End: current.NotAfter}, life > 0
}

func parse(text string) *x509.Certificate {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil
	}
	certificate, _ := x509.ParseCertificate(block.Bytes) // It is nil with an error.
	return certificate
}

// RenewalTime returns from when a certificate is to be renewed, or false if that would not reach the member now.
// event is the one that begins, such as upgrade, or "".
func RenewalTime(draw chart.Draw, term Term, event string) (time.Time, bool) {
	last := term.End.Add(-lastChance)
	switch {
	case draw.Home.Hook != "":
		// A hook is written only when it runs.
		return term.Due, event != "" && strings.Contains(strings.ToLower(draw.Home.Hook), event)
	case draw.Deferred && event == "" && last.After(term.Due):
		return last, true
	}
	return term.Due, true
}

// Refresh returns a text with a draw's present certificate in place of any that it has had, and whether there was one.
// The text may have a chain, and may be from before the last renewal.
func Refresh(text string, draw chart.Draw) (_ string, found bool) {
	own := parse(draw.Text())
	refreshed := certificateBlock.ReplaceAllStringFunc(text, func(block string) string {
		other := parse(block)
		isOurs := other != nil && bytes.Equal(other.RawSubjectPublicKeyInfo, own.RawSubjectPublicKeyInfo) &&
			bytes.Equal(other.RawSubject, own.RawSubject)
		switch {
		case !isOurs || draw.Renewed == "":
			found = found || isOurs
			return block
		case found:
			// The present one brings along its predecessor, if it needs that.
			return ""
		}
		found = true
		return draw.Text()
	})
	return refreshed, found
}

var certificateBlock = regexp.MustCompile(`-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----\n?`)
