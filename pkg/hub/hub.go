package hub

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub/compact"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
)

// hostInflight caps concurrent reads of host objects.
const hostInflight = 16

// Config says how to reach the hub's own API, the host and the members.
type Config struct {
	// API reaches the server's own API, and Host the cluster that it is registered with.
	API, Host *rest.Config
	// Members has the hub's name and namespace too.
	Members member.Options
	// Turns is one gate for all heavy decisions and renders, so that together they leave cores to other namespaces.
	Turns *budget.Gate
	// Charts renders those of all Bundles and previews.
	Charts *sandbox.Runner
}

// Clients are the connections to the hub and the host.
type Clients struct {
	Hub         clientset.Interface
	HubMetadata metadata.Interface
	Host        kubernetes.Interface
	// HostObjects reads host objects of any kind.
	HostObjects *member.Client
}

// Clients returns new connections. It sends no request.
func (c Config) Clients() (clients Clients, err error) {
	clients.Hub, err = compact.NewClientset(unthrottled(c.API))
	if err != nil {
		return Clients{}, fmt.Errorf("connecting to the hub: %w", err)
	}
	clients.HubMetadata, err = metadata.NewForConfig(unthrottled(c.API))
	if err != nil {
		return Clients{}, fmt.Errorf("connecting to the hub: %w", err)
	}
	clients.Host, err = kubernetes.NewForConfig(unthrottled(c.Host))
	if err != nil {
		return Clients{}, fmt.Errorf("connecting to the host: %w", err)
	}
	clients.HostObjects, err = member.NewClient(c.Host, hostInflight)
	if err != nil {
		return Clients{}, fmt.Errorf("connecting to the host: %w", err)
	}
	return clients, nil
}

// unthrottled leaves pacing to the number of workers.
func unthrottled(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.RateLimiter = nil
	config.ContentType = runtime.ContentTypeProtobuf
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return config
}
