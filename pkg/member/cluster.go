package member

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"unique"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Options configure the connection to a member.
type Options struct {
	// Hub is the name of this hub.
	Hub string
	// HubNamespace is the server's namespace in the host, which may be a member too.
	HubNamespace string
	// Inflight caps concurrent requests.
	Inflight int
	// StreamBuffer, if set, is how many bytes of an answer a member that is dialled may send ahead of their reader.
	StreamBuffer int
	// AllowExec lists the credential plugins that a kubeconfig may run.
	AllowExec []string
	// Tunnels are those that agents have opened.
	Tunnels *tunnel.Table
	// Sources are those that the server's flags list.
	Sources *source.Config
	// MayWrite, if set, is asked as each write is sent. It fails once this replica no longer leads.
	MayWrite func() error
	// Changed, if set, is told whose objects changed other than by a request of ours.
	Changed func(manifest.Owner)
	// WatchBroke, if set, is told when a watch breaks.
	WatchBroke func()
}

// Cluster is the connection to a member, with a cache of the hub's
// objects in it. The member is the inventory: the hub stores no such list.
type Cluster struct {
	*Client
	options Options
	// id tells which cluster answered when the connection was made.
	id string
	// route is where its credentials last came from.
	route atomic.Pointer[Route]
	// life ends when the connection is closed.
	life context.Context
	stop context.CancelFunc

	mu      sync.RWMutex
	watches map[schema.GroupKind]*kindWatch
	// owned holds slices, because most Bundles are small and a map of one entry takes ten times the room.
	// Its keys are handles for the same reason as an objectName is.
	owned map[unique.Handle[manifest.Owner]][]*Metadata
	// records is nil unless some Bundle has a record in the member.
	records *recordWatch

	namespaces sync.Map
	facts      *lru.Cache
	// sharing lets callers who need the same request wait for one.
	sharing singleflight.Group
}

// newCluster returns a connection that lasts until ctx ends or it is closed. It sends no request.
func newCluster(ctx context.Context, config *rest.Config, options Options) (*Cluster, error) {
	if options.StreamBuffer > 0 {
		config.Wrap(withStreamBuffer(options.StreamBuffer))
	}
	client, err := NewClient(config, options.Inflight)
	if err != nil {
		return nil, err
	}
	client.metered = true
	c := &Cluster{
		Client: client, options: options, facts: lru.New(maxFacts),
		watches: map[schema.GroupKind]*kindWatch{},
		owned:   map[unique.Handle[manifest.Owner]][]*Metadata{},
	}
	c.life, c.stop = context.WithCancel(ctx)
	context.AfterFunc(c.life, client.Close)
	return c, nil
}

// Close ends the connection's watches and requests.
func (c *Cluster) Close() { c.stop() }

// Context returns a context that ends with the connection.
func (c *Cluster) Context() context.Context { return c.life }

// ID returns the UID of the kube-system namespace of the cluster that the connection was made to.
func (c *Cluster) ID() string { return c.id }

// Hub returns the name of the hub that the connection works for.
func (c *Cluster) Hub() string { return c.options.Hub }

// Reserved reports whether a namespace is closed to namespaced Bundles, because
// a pod in it could act as the cluster or as the hub.
func (c *Cluster) Reserved(namespace string) bool {
	if manifest.SystemNamespace(namespace) || namespace == RecordNamespace {
		return true
	}
	return namespace == c.credential.Load().claims.Namespace || namespace == c.options.HubNamespace
}

// EnsureNamespace creates a namespace unless it is known to exist.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) error {
	if _, known := c.namespaces.Load(name); known {
		return nil
	}
	_, err, _ := c.sharing.Do(name, func() (any, error) {
		_, err := c.call(ctx, request{verb: "get", method: http.MethodGet, path: "/api/v1/namespaces/" + name})
		if apierrors.IsNotFound(err) {
			_, err = c.call(ctx, request{
				verb:        "create",
				method:      http.MethodPost,
				path:        "/api/v1/namespaces",
				contentType: runtime.ContentTypeJSON,
				body: fmt.Appendf(nil,
					`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q,"annotations":{%q:%q}}}`,
					name, v1alpha1.AnnotationCreatedBy, c.options.Hub),
			})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, fmt.Errorf("creating namespace %s: %w", name, err)
		}
		c.namespaces.Store(name, struct{}{})
		return nil, nil
	})
	return err
}

// ForgetNamespace makes EnsureNamespace look again.
func (c *Cluster) ForgetNamespace(name string) { c.namespaces.Delete(name) }
