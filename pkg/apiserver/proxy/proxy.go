// Package proxy serves memberclusters/NAME/proxy, which passes a user's request on to that member's API server.
//
// The host says who may use the proxy, the member's gate says whether a change may pass, and the member's own RBAC
// decides the rest, because the hub impersonates the user. It needs no controller, so it works on any replica.
package proxy

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxRequestTime leaves a slow client time to read an answer that the member has sent within its own minute.
	maxRequestTime = 5 * time.Minute
	// maxStreamTime is also for how long a stream can outlast its caller's credential, which the hub never sees.
	maxStreamTime = 4 * time.Hour
	// streamBuffer is how much of an answer a member that is dialled may send ahead of its reader.
	streamBuffer = 256 << 10
)

// Proxy is safe for concurrent use.
type Proxy struct {
	host        authorizer.UnconditionalAuthorizer
	members     memberSource
	connections *connections
	limits      limits
	clock       clock.Clock
}

// New returns a Proxy whose connections end with ctx. It sends no request until it is used.
func New(ctx context.Context, config hub.Config, host authorizer.UnconditionalAuthorizer) (*Proxy, error) {
	clients, err := config.Clients()
	if err != nil {
		return nil, err
	}
	options := config.Members
	options.StreamBuffer = streamBuffer
	connect := func(ctx context.Context, cluster *v1alpha1.MemberCluster) (*member.Cluster, error) {
		return clients.Connect(ctx, cluster, options)
	}
	return &Proxy{
		host:        host,
		members:     newMembers(ctx, clients.Hub),
		connections: newConnections(ctx, connect, clock.RealClock{}),
		limits:      newLimits(),
		clock:       clock.RealClock{},
	}, nil
}

// Serve answers a request below the proxy path of a member.
// The server has already checked that the caller has the verb of the request's method on memberclusters/proxy.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, name string) {
	c, err := readCall(r, name)
	if err == nil {
		err = p.pass(w, r, c)
	}
	if err != nil {
		writeError(w, err, c != nil && !c.action.IsResourceRequest)
	}
}

// pass returns an error only if it has written nothing.
func (p *Proxy) pass(w http.ResponseWriter, r *http.Request, c *call) error {
	leave, err := p.limits.enter(c)
	if err != nil {
		return err
	}
	defer leave()
	ctx, end := context.WithTimeout(r.Context(), c.timeLimit())
	defer end()

	if err := c.readDeleteOptions(r); err != nil {
		return err
	}
	admitted, err := p.admit(ctx, c)
	if err != nil {
		return err
	}
	connection, release, err := p.connections.use(ctx, admitted.cluster)
	if err != nil {
		return unreachable(c.member, err)
	}
	defer release()
	guest := c.guestIn(connection.cluster)
	if err := connection.checkImpersonation(ctx, c.member, guest); err != nil {
		return err
	}

	if admitted.closure != "" {
		p.announceEmergency(ctx, c, admitted)
	}
	if c.isStream() {
		metrics.ProxyStreams.Inc()
		defer metrics.ProxyStreams.Dec()
		go func() {
			defer end()
			p.awaitLossOfRight(ctx, c, guest)
		}()
	}
	return forward(ctx, w, r, c, connection)
}
