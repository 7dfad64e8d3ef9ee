package chaos

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// sourceServers are the run's Git server and its registry.
type sourceServers struct {
	git        *sources.Server
	repository *sources.Repository
	// The run pushes to registry, and the hub reads through front, which can be troubled.
	registry    *fleet.Registry
	front       *httptest.Server
	interceptor atomic.Pointer[sources.Interceptor]
}

func startSources(ctx context.Context, f *fleet.Fleet) (*sourceServers, error) {
	dir, err := os.MkdirTemp(f.Dir, "git")
	if err != nil {
		return nil, err
	}
	s := &sourceServers{}
	if s.registry, err = f.StartRegistry(ctx); err != nil {
		return nil, err
	}
	if err := s.startFront(); err != nil {
		return nil, err
	}
	if s.git, err = sources.StartServer(dir); err != nil {
		s.front.Close()
		return nil, err
	}
	if s.repository, err = s.git.NewRepository("shop/web"); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *sourceServers) startFront() error {
	ca, err := os.ReadFile(s.registry.CAFile)
	if err != nil {
		return err
	}
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(ca)
	// A hub that is killed hangs up, which is no news.
	quiet := log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: s.registry.Address})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities}}
	proxy.ErrorLog = quiet
	s.interceptRegistry(nil)
	s.front = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := *s.interceptor.Load(); intercept != nil {
			intercept(w, r, proxy)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	s.front.Config.ErrorLog = quiet
	s.front.StartTLS()
	return nil
}

func (s *sourceServers) interceptRegistry(interceptor sources.Interceptor) {
	s.interceptor.Store(&interceptor)
}

func (s *sourceServers) registryAddress() string { return s.front.Listener.Addr().String() }

func (s *sourceServers) stop() {
	s.git.Stop()
	s.front.CloseClientConnections()
	s.front.Close()
	s.registry.Stop()
}

// offerSources gives the hub the Integrations for the Git server and the registry.
func (r *run) offerSources(ctx context.Context) error {
	s := r.sources
	registry := "oci://" + s.registryAddress() + "/shop"
	login := map[string][]byte{
		"username": []byte(s.registry.Username), "password": []byte(s.registry.Password),
		"ca.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.front.Certificate().Raw}),
	}
	return errors.Join(
		r.offer(ctx, v1alpha1.IntegrationGitRepository, s.git.URL+"/shop", s.git.Secret()),
		r.offer(ctx, v1alpha1.IntegrationRegistry, registry, login),
		r.offer(ctx, v1alpha1.IntegrationChartRepository, registry, login),
	)
}

func (r *run) offer(ctx context.Context, kind v1alpha1.IntegrationType, address string, login map[string][]byte) error {
	named := metav1.ObjectMeta{Name: strings.ToLower(string(kind))}
	secrets := r.fleet.Host.Client.CoreV1().Secrets(fleet.Namespace)
	if _, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: named, Data: login}, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := r.api.Integrations().Create(ctx, &v1alpha1.Integration{ObjectMeta: named, Spec: v1alpha1.IntegrationSpec{
		Type: kind, URL: address, SecretRef: &v1alpha1.SecretReference{Name: named.Name},
		NamespaceSelector: &metav1.LabelSelector{},
	}}, metav1.CreateOptions{})
	return err
}

// refresh has the hub look at the sources of an app now, and does not wait for that.
func (r *run) refresh(ctx context.Context, a *app) error {
	refresh := &v1alpha1.Refresh{ObjectMeta: metav1.ObjectMeta{Name: r.nameOf(a)}}
	return persist(ctx, func() error {
		_, err := r.api.Bundles(r.namespace).Refresh(ctx, refresh.Name, refresh, metav1.CreateOptions{})
		return err
	})
}

// mayRefresh mostly refreshes one of some apps. Otherwise the news is left to the next poll, or the next refresh.
func (r *run) mayRefresh(ctx context.Context, names ...string) error {
	a := r.pickApp(names...)
	// An app with no value has not been created yet.
	if r.oneIn(5) || a.value == "" {
		return nil
	}
	return r.refresh(ctx, a)
}

// mendSources leaves the repositories with something that all apps can take, and has the hub look at them.
func (r *run) mendSources(ctx context.Context) error {
	if err := r.mendBranch(ctx); err != nil {
		return err
	}
	for _, a := range r.apps {
		// The apps that follow folders share the polls of staging.
		if a.name != stagingApp && a.name != automaticApp {
			continue
		}
		if err := r.refresh(ctx, a); err != nil {
			return err
		}
	}
	return nil
}
