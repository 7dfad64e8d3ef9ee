package server

import (
	"context"
	"fmt"

	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/path"
	"k8s.io/apiserver/pkg/authorization/union"
	genericapiserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/servingcert"
)

// Config is what the options come to, once the host has been asked.
type Config struct {
	API *apiserver.Config
	// Host is a client of the host cluster.
	Host    kubernetes.Interface
	HubName string
	// Certificate is nil if the certificate comes from files.
	Certificate *servingcert.Keeper
}

// Config asks the host for what the flags leave open, and opens the port.
func (o *Options) Config(ctx context.Context) (*Config, error) {
	hostConfig, err := loadHostConfig(o.Recommended.CoreAPI.CoreAPIKubeconfigPath)
	if err != nil {
		return nil, err
	}
	host, err := kubernetes.NewForConfig(hostConfig)
	if err != nil {
		return nil, fmt.Errorf("making a client for the host: %w", err)
	}
	dynamicHost, err := dynamic.NewForConfig(hostConfig)
	if err != nil {
		return nil, fmt.Errorf("making a client for the host: %w", err)
	}
	c := &Config{API: apiserver.NewConfig(), Host: host}
	c.API.Namespace = o.Namespace
	c.API.HostDiscovery = host.DiscoveryClient

	err = retryAtStart(ctx, func(ctx context.Context) error {
		unusable, err := unusablePlugins(ctx, host)
		if err != nil {
			return err
		}
		o.Recommended.Admission.DefaultOffPlugins.Insert(unusable...)
		c.HubName, err = recordHubName(ctx, host, o.Namespace, o.HubName)
		return err
	})
	if err != nil {
		return nil, err
	}
	if serving := &o.Recommended.SecureServing.ServerCert; serving.CertKey.CertFile == "" {
		c.Certificate = servingcert.New(host.CoreV1().Secrets(o.Namespace), dynamicHost, o.APIService)
		if err := retryAtStart(ctx, c.Certificate.Sync); err != nil {
			return nil, fmt.Errorf("making a serving certificate, since there is no --tls-cert-file: %w", err)
		}
		serving.GeneratedCert = c.Certificate
	}

	c.API.Generic.ShutdownDelayDuration = o.ShutdownDelay
	if err := apply(*o.Recommended, c.API.Generic, host, dynamicHost, hostConfig); err != nil {
		return nil, err
	}
	return c, nil
}

// apply applies the recommended options, but with clients of the host that have no rate limit.
func apply(
	o genericoptions.RecommendedOptions,
	c *genericapiserver.RecommendedConfig,
	host kubernetes.Interface,
	dynamicHost dynamic.Interface,
	hostConfig *rest.Config,
) error {
	admission := o.Admission
	o.CoreAPI = nil
	o.Admission = nil
	c.ClientConfig = hostConfig
	c.SharedInformerFactory = informers.NewSharedInformerFactory(host, 0)
	err := o.ApplyTo(c)
	if err != nil {
		return fmt.Errorf("applying the flags: %w", err)
	}
	tune(c.LoopbackClientConfig)
	c.LoopbackClientConfig.DisableCompression = true
	c.Authorization.Authorizer, err = newAuthorizer(o.Authorization)
	if err != nil {
		return fmt.Errorf("setting up authorization: %w", err)
	}
	err = admission.ApplyTo(&c.Config, withoutParameters{c.SharedInformerFactory}, host, dynamicHost,
		o.FeatureGate, c.EffectiveVersion, countingObjects{})
	if err != nil {
		return fmt.Errorf("setting up admission: %w", err)
	}
	return nil
}

// newAuthorizer decides as the options' own authorizer does. That one asks the host at most 200 times a
// second, and each apply of a new Bundle takes two questions that no cache can answer.
func newAuthorizer(o *genericoptions.DelegatingAuthorizationOptions) (authorizer.Authorizer, error) {
	config, err := loadHostConfig(o.RemoteKubeConfigFile)
	if err != nil {
		return nil, err
	}
	config.Timeout = o.ClientTimeout
	reviews, err := authorizationv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: reviews,
		AllowCacheTTL:             o.AllowCacheTTL,
		DenyCacheTTL:              o.DenyCacheTTL,
		WebhookRetryBackoff:       o.WebhookRetryBackoff,
	}.New()
	if err != nil {
		return nil, err
	}
	paths, err := path.NewAuthorizer(o.AlwaysAllowPaths)
	if err != nil {
		return nil, err
	}
	groups := authorizerfactory.NewPrivilegedGroups(o.AlwaysAllowGroups...)
	return union.New(
		union.NamedAuthorizer{AuthorizerName: "flotilla.dev/groups", Authorizer: groups},
		union.NamedAuthorizer{AuthorizerName: "flotilla.dev/paths", Authorizer: paths},
		union.NamedAuthorizer{AuthorizerName: "flotilla.dev/host", Authorizer: host},
	)
}
