package apiserver

import (
	"fmt"
	"maps"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	genericadmission "k8s.io/apiserver/pkg/admission"
	endpointsopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/admission"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/bundle"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/chartpart"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/integration"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/membercluster"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/watches"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/storage/store"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxRequestBytes leaves room for a status beside the largest content. With the
// status added again, an object stays below the 16 MiB at which client-go ends a watch.
const maxRequestBytes = validation.MaxContentBytes + 4<<20

// Config is what a server is made from.
type Config struct {
	Generic *genericapiserver.RecommendedConfig
	// Namespace is the host namespace that holds the members' kubeconfigs.
	Namespace string
	// HostDiscovery resolves the kinds that fromHost names.
	HostDiscovery admission.Discovery
	Previewer     bundle.Previewer
	Inspector     bundle.Inspector
	Ancestry      bundle.Ancestry
	Planner       bundle.Planner
	Entrance      Entrance
	Proxy         Proxy
	// Store gets each resource added to it, and must be run once the server is made.
	Store *store.Store
}

// NewConfig returns a Config to which the recommended options are yet to be applied.
func NewConfig() *Config {
	c := genericapiserver.NewRecommendedConfig(codecs)
	c.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	c.MaxRequestBodyBytes = maxRequestBytes
	c.JSONPatchMaxCopyBytes = maxCopyBytes
	// Without these, one open watch holds up a shutdown for a minute.
	c.ShutdownWatchTerminationGracePeriod = time.Second
	c.ShutdownSendRetryAfter = true

	longSubresources := sets.NewString(tunnel.Subresource, "log")
	c.LongRunningFunc = filters.BasicLongRunningRequestCheck(sets.NewString("watch"), longSubresources)

	namer := endpointsopenapi.NewDefinitionNamer(publicScheme())
	c.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(definitions, namer)
	c.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(definitions, namer)
	c.OpenAPIConfig.Info.Title = "Flotilla"
	c.OpenAPIConfig.Info.Version = version.String()
	c.OpenAPIV3Config.Info.Title = "Flotilla"
	c.OpenAPIV3Config.Info.Version = version.String()
	return &Config{Generic: c}
}

// CompletedConfig is a Config that is ready for New.
type CompletedConfig struct {
	generic   genericapiserver.CompletedConfig
	previewer bundle.Previewer
	inspector bundle.Inspector
	ancestry  bundle.Ancestry
	planner   bundle.Planner
	guard     *admission.Guard
}

// Complete adds what no option may take away: admission, the shares of namespaces and compression at rest.
func (c *Config) Complete() CompletedConfig {
	g := c.Generic
	loopback := federation.NewForConfigOrDie(g.LoopbackClientConfig)
	guard := admission.NewGuard(g.Authorization.Authorizer, c.HostDiscovery, loopback, c.Namespace)
	// These validate first, so that a ResourceQuota does not count what they refuse.
	g.AdmissionControl = genericadmission.NewChainHandler(guard, admission.NewRoom(c.Store.Ledger), g.AdmissionControl)
	gates := newGates(c.Store.Ledger)
	entrance, proxy := c.Entrance, c.Proxy
	g.BuildHandlerChainFunc = func(api http.Handler, c *genericapiserver.Config) http.Handler {
		handler := withProxy(withTunnels(gates.guard(api), entrance), proxy)
		handler = genericapiserver.DefaultBuildHandlerChain(handler, c)
		return admission.WithLoopbackMark(cutOffUnread(handler, readTimeout), c.LoopbackClientConfig.BearerToken)
	}
	g.RESTOptionsGetter = storageOptions{flags: g.RESTOptionsGetter, store: c.Store}
	g.RESTOptionsGetter = watches.Options{Inner: g.RESTOptionsGetter, Ledger: c.Store.Ledger, Clock: clock.RealClock{}}
	return CompletedConfig{
		generic:   g.Complete(),
		previewer: c.Previewer,
		inspector: c.Inspector,
		ancestry:  c.Ancestry,
		planner:   c.Planner,
		guard:     guard,
	}
}

// New returns a server that serves the API group.
func (c CompletedConfig) New() (*genericapiserver.GenericAPIServer, error) {
	server, err := c.generic.New("flotilla-apiserver", genericapiserver.NewEmptyDelegate())
	if err != nil {
		return nil, fmt.Errorf("making the server: %w", err)
	}
	c.generic.LoopbackClientConfig.Wrap(func(network http.RoundTripper) http.RoundTripper {
		return shortcut{network: network, handler: server.Handler}
	})
	resources := map[string]rest.Storage{}
	for _, newStorage := range []func(runtime.ObjectTyper, generic.RESTOptionsGetter) (map[string]rest.Storage, error){
		membercluster.NewStorage, integration.NewStorage, chartpart.NewStorage,
	} {
		storages, err := newStorage(scheme, c.generic.RESTOptionsGetter)
		if err != nil {
			return nil, err
		}
		maps.Copy(resources, storages)
	}
	for _, namespaced := range []bool{true, false} {
		bundles, err := bundle.NewStorage(bundle.Config{
			Typer: scheme, Options: c.generic.RESTOptionsGetter, Loopback: c.generic.LoopbackClientConfig,
			Previewer: c.previewer, Inspector: c.inspector, Planner: c.planner, Gatekeeper: c.guard,
			Ancestry: c.ancestry, Authorizer: c.generic.Authorization.Authorizer,
		}, namespaced)
		if err != nil {
			return nil, err
		}
		maps.Copy(resources, bundles)
	}
	group := genericapiserver.NewDefaultAPIGroupInfo(
		v1alpha1.GroupName, scheme, runtime.NewParameterCodec(scheme), codecs,
	)
	group.NegotiatedSerializer = screening{group.NegotiatedSerializer}
	group.VersionedResourcesStorageMap[v1alpha1.SchemeGroupVersion.Version] = resources
	if err := server.InstallAPIGroup(&group); err != nil {
		return nil, fmt.Errorf("installing the API group: %w", err)
	}
	return server, nil
}
