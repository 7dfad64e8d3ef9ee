// Package entrance is where agents open their tunnels. An agent may open only its own member's tunnel, and keeps it
// only while that member exists, its token is not revoked, and its cluster is the one that has joined.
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
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/member/token"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// answerTimeout is how long the caches, and then the member, may take to answer.
const answerTimeout = 10 * time.Second

// Options are the entrance's connections.
type Options struct {
	Table *tunnel.Table
	// Namespace is the server's own, which has the agents' accounts.
	Namespace string
	Hub       clientset.Interface
	Host      metadata.Interface
	Tokens    authenticationclient.TokenReviewInterface
}

// Entrance is safe for concurrent use.
type Entrance struct {
	Options
	life context.Context
	// watch starts the informers. A hub without agents never does.
	watch                      func()
	members, accounts, secrets cache.SharedIndexInformer

	clock clock.Clock
	slots slots

	mu       sync.Mutex
	refusals map[string]*refusal
	// changed is closed, and replaced, when a member, an account or a Secret goes, or a member becomes another cluster.
	changed chan struct{}
}

// New returns an entrance whose tunnels end with ctx.
func New(ctx context.Context, options Options) *Entrance {
	inHost := func(resource string) cache.SharedIndexInformer {
		return metadatainformer.NewFilteredMetadataInformer(
			options.Host, corev1.SchemeGroupVersion.WithResource(resource), options.Namespace, 0, nil, nil,
		).Informer()
	}
	e := &Entrance{
		Options:  options,
		life:     ctx,
		clock:    clock.RealClock{},
		refusals: map[string]*refusal{},
		changed:  make(chan struct{}),
		accounts: inHost("serviceaccounts"),
		secrets:  inHost("secrets"),
		members:  hubinformers.NewMemberClusterInformer(options.Hub, 0, nil),
	}
	e.watch = sync.OnceFunc(func() {
		for _, informer := range []cache.SharedIndexInformer{e.members, e.accounts, e.secrets} {
			// Neither of these fails before the informer runs.
			_ = informer.SetTransform(keepIdentity)
			_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
				DeleteFunc: func(any) { e.announceChange() },
				UpdateFunc: func(before, after any) {
					if identityOf(before) != identityOf(after) {
						e.announceChange()
					}
				},
			})
			go informer.RunWithContext(ctx)
		}
	})
	return e
}

func (e *Entrance) announceChange() {
	e.mu.Lock()
	defer e.mu.Unlock()
	close(e.changed)
	e.changed = make(chan struct{})
}

func (e *Entrance) nextChange() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.changed
}

// caller is an agent whose token the host has accepted.
type caller struct {
	member  string
	account types.UID
	// secret is the one that the token is bound to.
	secret string
}

// keepIdentity drops all of an object that the entrance does not look at.
func keepIdentity(object any) (any, error) {
	brief := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
	}
	switch whole := object.(type) {
	case *metav1.PartialObjectMetadata:
		whole.ObjectMeta = brief(whole.ObjectMeta)
	case *v1alpha1.MemberCluster:
		status := v1alpha1.MemberClusterStatus{ID: whole.Status.ID}
		return &v1alpha1.MemberCluster{ObjectMeta: brief(whole.ObjectMeta), Status: status}, nil
	}
	return object, nil
}

// identityOf changes when an object is replaced, or a member becomes another cluster.
func identityOf(object any) string {
	identity := string(object.(metav1.Object).GetUID())
	if member, is := object.(*v1alpha1.MemberCluster); is {
		identity += " " + member.Status.ID
	}
	return identity
}

// Open serves a request for a member's tunnel until the tunnel ends. The server has authorized the request already.
// If Open returns an error, it has written nothing.
func (e *Entrance) Open(w http.ResponseWriter, r *http.Request, member string) error {
	agent, err := e.admit(r, member)
	if err != nil {
		return err
	}
	ctx, evict := context.WithCancel(e.life)
	defer evict()
	place := e.slots.take(member, evict)
	if place == nil {
		text := fmt.Sprintf("the member has %d tunnels already", maxTunnels)
		return apierrors.NewTooManyRequests(text, int(answerTimeout.Seconds()))
	}
	defer e.slots.release(place)
	// The agent sends nothing until it has the answer, so the buffer is empty.
	connection, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return apierrors.NewBadRequest("a tunnel needs HTTP/1.1")
	}
	defer connection.Close()
	const switching = "HTTP/1.1 101 Switching Protocols\r\n" +
		"Connection: Upgrade\r\n" +
		"Upgrade: " + tunnel.Protocol + "\r\n\r\n"
	_, err = io.WriteString(connection, switching)
	if err == nil {
		err = e.keep(ctx, connection, agent, place)
	}
	klog.V(1).InfoS("A tunnel has ended", "member", member, "cause", err)
	return nil
}

// admit returns the caller, if that is the member's own account.
func (e *Entrance) admit(r *http.Request, member string) (caller, error) {
	resource := v1alpha1.Resource(tunnel.Resource)
	owner := serviceaccount.MakeUsername(e.Namespace, tunnel.AccountName(member))
	user, _ := request.UserFrom(r.Context())
	switch {
	case r.Method != http.MethodPost:
		return caller{}, apierrors.NewMethodNotSupported(resource, r.Method)
	case user == nil || user.GetName() != owner:
		return caller{}, apierrors.NewForbidden(resource, member, fmt.Errorf("only %s may open it", owner))
	case !strings.EqualFold(r.Header.Get("Upgrade"), tunnel.Protocol):
		return caller{}, apierrors.NewBadRequest("the request must be upgraded to " + tunnel.Protocol)
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	e.watch()
	if !cache.WaitForCacheSync(ctx.Done(), e.members.HasSynced, e.accounts.HasSynced, e.secrets.HasSynced) {
		return caller{}, apierrors.NewServiceUnavailable(
			"the server cannot list the members, or the ServiceAccounts and Secrets of its namespace")
	}
	// The host remembers a token for some seconds. In that time, the token of an account that has been replaced
	// would pass for that of the new account, so the account's UID is asked for.
	presented := r.Header.Get(tunnel.HeaderToken)
	question := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: presented}}
	review, err := e.Tokens.Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return caller{}, apierrors.NewServiceUnavailable(fmt.Sprintf("asking the host about the token: %v", err))
	}
	agent := caller{
		member:  member,
		account: types.UID(review.Status.User.UID),
		secret:  token.Parse(presented).Secret.Name,
	}
	if err := e.review(agent); err != nil {
		return caller{}, apierrors.NewForbidden(resource, member, err)
	}
	return agent, nil
}

// review returns an error unless the caller's member, account and Secret all exist. A token that is bound to no
// Secret is refused, because it could not be revoked by itself.
func (e *Entrance) review(agent caller) error {
	if _, joined, _ := e.members.GetStore().GetByKey(agent.member); !joined {
		return errors.New("there is no such member")
	}
	account, exists, _ := e.accounts.GetStore().GetByKey(e.Namespace + "/" + tunnel.AccountName(agent.member))
	if !exists || account.(metav1.Object).GetUID() != agent.account {
		return errors.New("the token is not one of the member's present account")
	}
	if _, exists, _ := e.secrets.GetStore().GetByKey(e.Namespace + "/" + agent.secret); !exists {
		return errors.New("the token is not bound to a Secret that exists")
	}
	return nil
}

// checkCluster returns an error if a member has joined as another cluster than the one behind a tunnel.
func (e *Entrance) checkCluster(name, clusterID string) error {
	member, exists, _ := e.members.GetStore().GetByKey(name) // A store in memory cannot fail.
	if !exists {
		return errors.New("there is no such member")
	}
	joined := member.(*v1alpha1.MemberCluster).Status.ID
	if joined != "" && joined != clusterID {
		return fmt.Errorf("another cluster has joined as %s; "+
			"if this one takes its place, run `flotilla join %[1]s --agent --replace`", name)
	}
	return nil
}

// keep checks which cluster is behind a tunnel, and keeps the tunnel in the table for as long as it may stay.
// It returns why the tunnel was refused or has ended.
func (e *Entrance) keep(ctx context.Context, connection io.ReadWriteCloser, agent caller, place *slot) error {
	client, closed, err := tunnel.Client(ctx, connection)
	if err != nil {
		return err
	}
	defer client.Close()
	id, err := identify(ctx, client)
	if err != nil {
		err = fmt.Errorf("asking the agent which cluster it is in: %w", err)
		return errors.Join(err, tellVerdict(ctx, client, err))
	}
	if err := e.checkCluster(agent.member, id); err != nil {
		e.noteRefusal(agent, id)
		return errors.Join(err, tellVerdict(ctx, client, err))
	}
	e.slots.accept(place)
	if err := tellVerdict(ctx, client, nil); err != nil {
		return err
	}

	metrics.TunnelsOpened.Inc()
	metrics.Tunnels.Inc()
	defer metrics.Tunnels.Dec()
	remove := e.Table.Add(&tunnel.Tunnel{
		Member: agent.member, ClusterID: id, TokenSecret: agent.secret, RoundTripper: tunnel.Share(client, e.clock),
	})
	defer remove()
	for {
		changed := e.nextChange()
		if err := errors.Join(e.review(agent), e.checkCluster(agent.member, id)); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-closed:
			return errors.New("the connection is closed")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tellVerdict tells an agent why it is refused, or with nil that it is not. The answer does not matter.
func tellVerdict(ctx context.Context, client http.RoundTripper, refusal error) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	verdict, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://agent"+tunnel.VerdictPath, nil)
	if err != nil {
		return err
	}
	if refusal != nil {
		verdict.Header.Set(tunnel.HeaderRefusal, refusal.Error())
	}
	answer, err := client.RoundTrip(verdict)
	if err != nil {
		return fmt.Errorf("telling the agent the verdict: %w", err)
	}
	return answer.Body.Close()
}

// identify returns the UID of the kube-system namespace behind a tunnel.
func identify(ctx context.Context, client http.RoundTripper) (string, error) {
	const maxBytes, maxID = 1 << 20, 64
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	const address = "http://agent/api/v1/namespaces/" + metav1.NamespaceSystem
	question, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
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
