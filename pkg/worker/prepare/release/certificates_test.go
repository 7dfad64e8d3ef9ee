package release

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	day = 24 * time.Hour

	// These give $ca and $cert, for 90 days.
	signed = `{{ $ca := genCAWithKey "ca" 90 (genPrivateKey "ecdsa") }}
{{ $cert := genSignedCertWithKey "web" nil (list "web") 90 $ca (genPrivateKey "ecdsa") }}`
	selfSigned = `{{ $cert := genSelfSignedCertWithKey "web" nil (list "web") 90 (genPrivateKey "ecdsa") }}
{{ $ca := $cert }}`

	certificateData = `{ca.crt: {{ b64enc $ca.Cert }}, tls.crt: {{ b64enc $cert.Cert }}, tls.key: {{ b64enc $cert.Key }} }`
	tlsSecret       = `
{apiVersion: v1, kind: Secret, metadata: {name: tls, annotations: {{ .Values.annotations | toJson }} }, data: `
)

// identity is what the Secret holds at one time.
type identity struct{ authority, certificate, key string }

func (w *world) identity() identity {
	return identity{w.secret("tls", "ca.crt"), w.secret("tls", "tls.crt"), w.secret("tls", "tls.key")}
}

// connect has a client with one state of the Secret call a server with another.
func connect(t *testing.T, client, server identity, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(client.authority))
	pair := must(tls.X509KeyPair([]byte(server.certificate), []byte(server.key)))(t)
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}}))(t)
	defer listener.Close()
	go func() {
		if accepted, err := listener.Accept(); err == nil {
			_ = accepted.(*tls.Conn).HandshakeContext(t.Context())
			_ = accepted.Close()
		}
	}()
	config := &tls.Config{RootCAs: roots, ServerName: "web", Time: func() time.Time { return now }}
	connection, err := (&tls.Dialer{Config: config}).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err == nil {
		_ = connection.Close()
	}
	return err
}

func (w *world) expectRenewalIn(want time.Duration) {
	w.t.Helper()
	if got := w.release.RenewAt.Sub(w.Now); (got - want).Abs() > time.Hour {
		w.t.Fatalf("it is to be rendered again in %s, want %s", got, want)
	}
}

func TestACertificateIsRenewedAndOldAndNewTrustEachOther(t *testing.T) {
	for name, template := range map[string]string{
		"an authority": signed + tlsSecret + certificateData + "}",
		"a lookup": tlsSecret + `{{ with lookup "v1" "Secret" .Release.Namespace "tls" }}{{ toJson .data }}{{ else }}` +
			signed + "\n  " + certificateData + "{{ end }} }",
		"a chain that is looked up": tlsSecret + `{{ with lookup "v1" "Secret" .Release.Namespace "tls" }}` +
			`{{ toJson .data }}{{ else }}` + signed + "\n  " +
			strings.Replace(certificateData, "$cert.Cert", "(print $cert.Cert $ca.Cert)", 1) + "{{ end }} }",
		"no authority": selfSigned + tlsSecret + certificateData + "}",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, charttest.Of(template))
			w.deliver(`{}`)
			for round := range 3 {
				before := w.identity()
				w.expectRenewalIn(60 * day)
				w.Now = w.release.RenewAt.Add(-time.Minute)
				w.restart()
				w.Now = w.Now.Add(2 * time.Minute)
				w.held = round == 1
				w.deliver(w.values)
				w.held = false
				after := w.identity()
				if after.key != before.key || after.certificate == before.certificate || len(w.release.Renewed) == 0 {
					t.Fatalf("round %d: the key is new, or the certificate is not: %q", round, w.release.Renewed)
				}
				if err := connect(t, after, before, w.Now); err != nil {
					t.Errorf("a new client and an old server: %v", err)
				}
				// A certificate that signs itself is no authority, so nothing else can be made to pass for it.
				if err := connect(t, before, after, w.Now); err != nil && name != "no authority" {
					t.Errorf("an old client and a new server: %v", err)
				}
				if err := connect(t, after, after, w.Now.Add(89*day)); err != nil {
					t.Errorf("long after the old one has ended: %v", err)
				}
				w.deliver(fmt.Sprintf(`{"round":%d}`, round))
				w.restart()
				if w.identity() != after || len(w.release.Renewed) > 0 {
					t.Fatalf("round %d: an upgrade has changed the certificate", round)
				}
			}
		})
	}
}

func TestACertificateThatIsDueWhenTheHubIsUpgradedWaits(t *testing.T) {
	for name, goOn := range map[string]func(*world){
		"for an upgrade":    func(w *world) { w.deliver(`{"upgrade":1}`) },
		"for its last week": func(w *world) { w.Now = w.release.RenewAt.Add(time.Minute); w.deliver(w.values) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, charttest.Of(signed+tlsSecret+certificateData+"}"))
			w.deliver(`{}`)
			w.asLegacy()
			w.Now = w.Now.Add(70 * day)
			w.restart()
			w.restart()
			remark := w.release.Remark
			if remark.Reason != v1alpha1.ReasonCertificateDue || !strings.Contains(remark.Message, "Secret tls") {
				t.Errorf("status says %+v", remark)
			}
			w.expectRenewalIn(13 * day)
			goOn(w)
			if len(w.release.Renewed) != 2 || w.release.Remark.Reason != "" {
				t.Errorf("it renews %q, and says %+v", w.release.Renewed, w.release.Remark)
			}
		})
	}
}

func TestACertificateInAHookIsRenewedOnlyWhenThatRuns(t *testing.T) {
	w := newWorld(t, charttest.Of(signed+tlsSecret+certificateData+"}"))
	const hook = `{"annotations":{"helm.sh/hook":"pre-install,pre-upgrade"},"upgrade":%d}`
	w.deliver(fmt.Sprintf(hook, 0))
	w.Now = w.Now.Add(70 * day)
	w.restart()
	if !strings.Contains(w.release.Remark.Message, "in a hook") {
		t.Errorf("status says %+v", w.release.Remark)
	}
	w.deliver(fmt.Sprintf(hook, 1))
	if len(w.release.Renewed) != 2 {
		t.Errorf("it renews %q", w.release.Renewed)
	}
}

func TestACertificateThatTheMemberDoesNotGetIsNotRenewed(t *testing.T) {
	w := newWorld(t, charttest.Of(signed+tlsSecret+"{tls.crt: b3RoZXI=}}"))
	w.deliver(`{}`)
	w.Now = w.Now.Add(70 * day)
	w.restart()
	if len(w.release.Renewed) > 0 || w.release.Remark.Reason != "" {
		t.Errorf("it renews %q, and says %+v", w.release.Renewed, w.release.Remark)
	}
}
