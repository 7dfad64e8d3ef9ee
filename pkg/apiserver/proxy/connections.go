package proxy

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// connectionLasts is for how long new requests use a connection. The next one reads the credential again.
	connectionLasts = 2 * time.Minute
	connectTimeout  = 20 * time.Second
)

// connectFunc returns a connection to a member that lasts until ctx ends.
type connectFunc func(ctx context.Context, cluster *v1alpha1.MemberCluster) (*member.Cluster, error)

// connections holds the proxy's connections to members. They are apart from those of deliveries.
type connections struct {
	life    context.Context
	connect connectFunc
	clock   clock.WithDelayedExecution

	mu sync.Mutex
	// current has the connections that new requests use.
	current map[destination]*connection
}

func newConnections(ctx context.Context, connect connectFunc, clock clock.WithDelayedExecution) *connections {
	return &connections{life: ctx, connect: connect, clock: clock, current: map[destination]*connection{}}
}

// destination is all of a MemberCluster that says which cluster it is, and how the hub gets in.
type destination struct {
	uid                    types.UID
	clusterID, tokenSecret string
	kubeconfig             v1alpha1.SecretKeyReference
	source                 v1alpha1.Source
	hasAgent               bool
}

func destinationOf(cluster *v1alpha1.MemberCluster) destination {
	return destination{
		uid:         cluster.UID,
		clusterID:   cluster.Status.ID,
		tokenSecret: cluster.Status.TokenSecret,
		kubeconfig:  cluster.Spec.KubeconfigSecretRef,
		source:      ptr.Deref(cluster.Spec.Source, v1alpha1.Source{}),
		hasAgent:    cluster.Spec.Agent != nil,
	}
}

// connection is shared by the requests to one member. It is closed when it is retired and the last of them has ended.
type connection struct {
	// made is closed once cluster or err is set.
	made    chan struct{}
	cluster *member.Cluster
	err     error
	// retire keeps new requests from using the connection.
	retire func()
	close  context.CancelFunc
	// holders counts the requests that use the connection, and one more until it is retired.
	holders atomic.Int64
	// impersonates is true once the member has been seen to take a guest for that guest.
	impersonates atomic.Bool
}

// use returns a connection to a member, which stays open until release is called.
func (cs *connections) use(
	ctx context.Context, cluster *v1alpha1.MemberCluster,
) (_ *connection, release func(), _ error) {
	if !isReady(cluster) {
		return nil, nil, notReady(cluster)
	}
	c := cs.hold(cluster)
	var err error
	select {
	case <-c.made:
		err = c.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		c.release()
		return nil, nil, err
	}
	return c, c.release, nil
}

func notReady(cluster *v1alpha1.MemberCluster) error {
	ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil {
		return errors.New("the member is not Ready yet")
	}
	return errors.New("the member is not Ready: " + ready.Reason)
}

// hold returns the current connection to a member, which may still be being made.
func (cs *connections) hold(cluster *v1alpha1.MemberCluster) *connection {
	to := destinationOf(cluster)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.current[to]; c != nil {
		c.holders.Add(1)
		return c
	}
	ctx, cancel := context.WithCancel(cs.life)
	c := &connection{made: make(chan struct{}), close: cancel}
	c.holders.Store(2)
	c.retire = sync.OnceFunc(func() {
		cs.mu.Lock()
		delete(cs.current, to)
		cs.mu.Unlock()
		c.release()
	})
	cs.current[to] = c
	go cs.open(ctx, c, cluster)
	return c
}

func (cs *connections) open(ctx context.Context, c *connection, cluster *v1alpha1.MemberCluster) {
	defer close(c.made)
	timeout := cs.clock.AfterFunc(connectTimeout, c.close)
	c.cluster, c.err = cs.connect(ctx, cluster)
	if !timeout.Stop() {
		c.err = errors.New("the member does not answer in time")
	}
	if c.err != nil {
		c.retire()
		return
	}
	cs.clock.AfterFunc(connectionLasts, c.retire)
}

func (c *connection) release() {
	if c.holders.Add(-1) == 0 {
		c.close()
	}
}

// checkImpersonation makes sure, once for each connection, that guests do not arrive with the hub's own rights.
func (c *connection) checkImpersonation(ctx context.Context, name string, guest member.Guest) error {
	if c.impersonates.Load() {
		return nil
	}
	knownAs, err := guest.KnownAs(ctx)
	switch {
	case apierrors.IsForbidden(err):
		return forbidden("%s does not let the hub act as you: %v", name, err)
	case err != nil:
		return c.failed(ctx, name, err)
	case knownAs != guest.User:
		return refusal(http.StatusBadGateway, metav1.StatusReasonInternalError,
			"%s ignores whom the hub impersonates, so its proxy cannot be used; join it at the address of its "+
				"API server, and not of a gateway, or with --agent", name)
	}
	c.impersonates.Store(true)
	return nil
}
