package hub

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Connect returns a connection to a member for one request, on any replica. It lasts until ctx ends or it is closed.
// The caller may be a tenant, so an error gives the reason alone: the rest names the
// member's Secret and may quote its server.
func (c Clients) Connect(
	ctx context.Context, cluster *v1alpha1.MemberCluster, options member.Options,
) (connected *member.Cluster, err error) {
	if !meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady) || cluster.Status.ID == "" {
		return nil, errors.New("the member is not Ready")
	}
	route, err := member.RouteTo(cluster, options, member.Lookup{
		Secret: func(name string) (*corev1.Secret, error) {
			return c.Host.CoreV1().Secrets(options.HubNamespace).Get(ctx, name, metav1.GetOptions{})
		},
		Source: func(kind source.Kind, namespace, name string) (string, error) {
			resource, err := c.HostObjects.Resolve(ctx, kind.GroupKind(), "")
			if err != nil {
				return "", err
			}
			object, err := member.Handle{
				Client: c.HostObjects, Resource: resource, ID: manifest.ID{Namespace: namespace, Name: name},
			}.Get(ctx)
			if object == nil {
				return "", err
			}
			return object.Raw, nil
		},
	})
	if err == nil {
		connected, err = member.Connect(ctx, route, options)
	}
	if err == nil {
		err = member.CheckIdentity(cluster, connected.ID())
	}
	if failure, failed := errors.AsType[*member.Failure](err); failed {
		return nil, errors.New("the member cannot be used: " + failure.Reason)
	}
	return connected, err
}
