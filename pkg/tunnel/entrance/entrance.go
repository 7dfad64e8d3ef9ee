// Package entrance is where agents open their tunnels. It lets each into its own alone, and only for as long as its member and its account exist.
package entrance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/endpoints/request"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/metrics"
	"github.com/flotilla-dev/flotilla/pkg/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxTunnels bounds those of one member on one replica. Two agents that are being replaced have four.
	maxTunnels = 8
	// reviewInterval is how soon an open tunnel ends once its member or its account is gone.
	reviewInterval = 10 * time.Second
	// patience is how long the caches, and then the member, may take to answer.
	patience = 10 * time.Second
)

// Options are the entrance's connections.
type Options struct {
	Table *tunnel.Table
	// Namespace is the server's own, which has the agents' accounts.
	Namespace string
	Hub, Host metadata.Interface
	Tokens    authenticationclient.TokenReviewInterface
}

// Entrance is safe for concurrent use.
type Entrance struct {
	Options
	life context.Context
	// watch starts the informers. A hub without agents never does.
	watch             func()
	members, accounts cache.SharedIndexInformer

	mu   sync.Mutex
	open map[string]int
}

// New returns an entrance whose tunnels end with ctx.
func New(ctx context.Context, options Options) *Entrance {
	e := &Entrance{
		Options: options, life: ctx, open: map[string]int{},
		members:  metadatainformer.NewFilteredMetadataInformer(options.Hub, v1alpha1.SchemeGroupVersion.WithResource("memberclusters"), "", 0, nil, nil).Informer(),
		accounts: metadatainformer.NewFilteredMetadataInformer(options.Host, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), options.Namespace, 0, nil, nil).Informer(),
	}
	e.watch = sync.OnceFunc(func() {
		for _, informer := range []cache.SharedIndexInformer{e.members, e.accounts} {
			_ = informer.SetTransform(keepIdentity) // It fails only once the informer runs.
			go informer.RunWithContext(ctx)
		}
	})
	return e
}

func keepIdentity(object any) (any, error) {
	if whole, ok := object.(*metav1.PartialObjectMetadata); ok {
		whole.ObjectMeta = metav1.ObjectMeta{Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, ResourceVersion: whole.ResourceVersion}
	}
	return object, nil
}

// Open serves a request for a member's tunnel, which the server has authorized, until the tunnel ends. If it returns an error, it has written nothing.
func (e *Entrance) Open(w http.ResponseWriter, r *http.Request, member string) error {
	account, err := e.admit(r, member)
	if err != nil {
		return err
	}
	if !e.count(member, 1) {
		return apierrors.NewTooManyRequests(fmt.Sprintf("the member has %d tunnels already", maxTunnels), int(reviewInterval.Seconds()))
	}
	defer e.count(member, -1)
	// The agent sends nothing until it has the answer, so the buffer is empty.
	connection, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return apierrors.NewBadRequest("a tunnel needs HTTP/1.1")
	}
	defer connection.Close()
	if _, err = io.WriteString(connection, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+tunnel.Protocol+"\r\n\r\n"); err == nil {
		err = e.keep(connection, member, account)
	}
	klog.V(1).InfoS("A tunnel has ended", "member", member, "cause", err)
	return nil
}

// admit returns the UID of the caller's account, if that is the member's own.
func (e *Entrance) admit(r *http.Request, member string) (types.UID, error) {
	resource, owner := v1alpha1.Resource(tunnel.Resource), serviceaccount.MakeUsername(e.Namespace, tunnel.AccountName(member))
	caller, _ := request.UserFrom(r.Context())
	switch {
	case r.Method != http.MethodPost:
		return "", apierrors.NewMethodNotSupported(resource, r.Method)
	case caller == nil || caller.GetName() != owner:
		return "", apierrors.NewForbidden(resource, member, fmt.Errorf("only %s may open it", owner))
	case !strings.EqualFold(r.Header.Get("Upgrade"), tunnel.Protocol):
		return "", apierrors.NewBadRequest("the request must be upgraded to " + tunnel.Protocol)
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	if e.watch(); !cache.WaitForCacheSync(ctx.Done(), e.members.HasSynced, e.accounts.HasSynced) {
		return "", apierrors.NewServiceUnavailable("the server cannot list the members, or the ServiceAccounts of its namespace")
	}
	// The host remembers a token for some seconds. In that time, one whose account has been replaced would pass for the new one's.
	review, err := e.Tokens.Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: r.Header.Get(tunnel.HeaderToken)}}, metav1.CreateOptions{})
	if err != nil {
		return "", apierrors.NewServiceUnavailable(fmt.Sprintf("asking the host about the token: %v", err))
	}
	account := types.UID(review.Status.User.UID)
	if err := e.review(member, account); err != nil {
		return "", apierrors.NewForbidden(resource, member, err)
	}
	return account, nil
}

// review returns an error unless the member exists, and has an account with that UID.
func (e *Entrance) review(member string, account types.UID) error {
	if _, joined, _ := e.members.GetStore().GetByKey(member); !joined {
		return errors.New("there is no such member")
	}
	if current, exists, _ := e.accounts.GetStore().GetByKey(e.Namespace + "/" + tunnel.AccountName(member)); !exists || current.(metav1.Object).GetUID() != account {
		return errors.New("the token is not one of the member's present account")
	}
	return nil
}

// count changes the number of a member's tunnels, unless that would make them too many.
func (e *Entrance) count(member string, change int) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.open[member]+change > maxTunnels {
		return false
	}
	if e.open[member] += change; e.open[member] == 0 {
		delete(e.open, member)
	}
	return true
}

// keep has a tunnel in the table, and returns why it is not any more.
func (e *Entrance) keep(connection io.ReadWriteCloser, member string, account types.UID) error {
	client, closed, err := tunnel.Client(e.life, connection)
	if err != nil {
		return err
	}
	defer client.Close()
	id, err := identify(e.life, client)
	if err != nil {
		return fmt.Errorf("asking which cluster it leads to: %w", err)
	}
	metrics.TunnelsOpened.Inc()
	metrics.Tunnels.Inc()
	defer metrics.Tunnels.Dec()
	defer e.Table.Add(&tunnel.Tunnel{Member: member, ClusterID: id, RoundTripper: client})()
	for ticks := time.Tick(reviewInterval); err == nil; {
		select {
		case <-ticks:
			err = e.review(member, account)
		case <-closed:
			err = errors.New("the connection is closed")
		case <-e.life.Done():
			err = e.life.Err()
		}
	}
	return err
}

// identify returns the UID of the kube-system namespace behind a tunnel.
func identify(ctx context.Context, client http.RoundTripper) (string, error) {
	const maxBytes, maxID = 1 << 20, 64
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	question, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://agent/api/v1/namespaces/"+metav1.NamespaceSystem, nil)
	if err != nil {
		return "", err
	}
	answer, err := client.RoundTrip(question)
	if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxBytes))
	id := gjson.GetBytes(body, "metadata.uid").Str
	if err == nil && (id == "" || len(id) > maxID) {
		err = errors.New("the answer is " + answer.Status)
	}
	return id, err
}
