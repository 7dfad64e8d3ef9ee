package member

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Route is a way to reach a member's API server. It is immutable.
type Route interface {
	// Config returns the address and the credentials. Its errors never quote a credential.
	Config(Options) (*rest.Config, error)
	// SameConnection reports whether a connection that was made by the other route serves for this one too.
	SameConnection(other Route) bool
	// Renew returns a credential to store in place of one that is ageing, or nil if none is due.
	Renew(context.Context, *Client) ([]byte, error)
	// String says where the route comes from, for messages.
	String() string
}

// Failure is why a member cannot be used.
type Failure struct {
	// Reason is one of those of a MemberCluster's Ready condition.
	Reason string
	error
}

// Unwrap returns the cause.
func (f *Failure) Unwrap() error { return f.error }

// Fail returns a *Failure.
func Fail(reason, format string, arguments ...any) error {
	return &Failure{reason, fmt.Errorf(format, arguments...)}
}

// Lookup reads the objects of the host that say how members are reached.
type Lookup struct {
	// Secret reads from the server's own namespace.
	Secret func(name string) (*corev1.Secret, error)
	Source source.Reader
}

// RouteTo returns the route that a MemberCluster names. An error is a *Failure, or source.ErrNotListed.
func RouteTo(cluster *v1alpha1.MemberCluster, options Options, lookup Lookup) (Route, error) {
	switch {
	case cluster.Spec.Agent != nil:
		return agent{cluster.Name, cluster.Status.ID}, nil
	case cluster.Spec.Source != nil:
		return routeFrom(*cluster.Spec.Source, options, lookup.Source)
	}
	reference := cluster.Spec.KubeconfigSecretRef
	secret, err := lookup.Secret(reference.Name)
	if apierrors.IsNotFound(err) {
		return nil, Fail(v1alpha1.ReasonKubeconfigMissing,
			"there is no Secret %s in namespace %s", reference.Name, options.HubNamespace)
	}
	if err != nil {
		return nil, Fail(v1alpha1.ReasonKubeconfigMissing,
			"Secret %s/%s cannot be read: %w", options.HubNamespace, reference.Name, err)
	}
	return kubeconfigIn(secret, reference.Key)
}

// Connect returns a connection to an API server that answers and has finished starting.
// It lasts until ctx ends or it is closed. Nothing may be written to it before
// CheckIdentity has passed. An error is a *Failure.
func Connect(ctx context.Context, route Route, options Options) (*Cluster, error) {
	var c *Cluster
	config, err := route.Config(options)
	if err == nil {
		c, err = newCluster(ctx, config, options)
	}
	if err != nil {
		return nil, Fail(v1alpha1.ReasonKubeconfigInvalid, "%s is refused: %w", route, err)
	}
	c.route.Store(&route)
	c.mayWrite = options.MayWrite
	c.id, err = c.identify(ctx)
	if err == nil {
		err = c.checkReady(ctx)
	}
	if err != nil {
		c.Close()
		return nil, c.explain(err)
	}
	return c, nil
}

// CheckIdentity fails, with a *Failure, if the cluster that answered is not the one that joined.
func CheckIdentity(cluster *v1alpha1.MemberCluster, answered string) error {
	joined := cluster.Status.ID
	if joined != "" && joined != answered {
		return Fail(v1alpha1.ReasonIdentityChanged, "cluster %s joined under this name, but cluster %s answers; "+
			"correct the kubeconfig, or, if the cluster was rebuilt, run `flotilla join %s --replace`",
			joined, answered, cluster.Name)
	}
	return nil
}

// explain turns the error of a probe into a *Failure.
func (c *Cluster) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, tunnel.ErrNone):
		return Fail(v1alpha1.ReasonAgentNotConnected, "no agent of the member is connected; its log says why")
	case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
		return Fail(v1alpha1.ReasonUnauthorized, "the member refuses the credentials of %s: %w", *c.route.Load(), err)
	}
	return Fail(v1alpha1.ReasonUnreachable, "the member does not answer: %w", err)
}
