// Package hub is the CLI's client for the host cluster. It hides the difference
// between a Bundle and a ClusterBundle: both are a *v1alpha1.Bundle here, and
// one that has no namespace is a ClusterBundle.
package hub

import (
	"context"
	"fmt"

	"github.com/tidwall/gjson"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	federationclient "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// APIService is the name under which the host knows the server.
	APIService = "v1alpha1." + v1alpha1.GroupName

	defaultNamespace = "flotilla-system"
	nameConfigMap    = "flotilla-hub"
)

// Client talks to the host cluster and, through it, to the server.
type Client struct {
	API         federationclient.FederationV1alpha1Interface
	Core        corev1client.CoreV1Interface
	APIServices dynamic.ResourceInterface

	anyKind  dynamic.Interface
	metadata metadata.Interface
	reviews  authorizationv1client.AuthorizationV1Interface
	users    authenticationv1client.SelfSubjectReviewsGetter
}

// New returns a client for the host. It sends no request.
func New(config *rest.Config) (*Client, error) {
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{}
	c.API, err = federationclient.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	c.Core, err = corev1client.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	c.metadata, err = metadata.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	c.reviews, err = authorizationv1client.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	c.users, err = authenticationv1client.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	c.anyKind, err = dynamic.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	apiServices := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	c.APIServices = c.anyKind.Resource(apiServices)
	return c, nil
}

// Identity says which hub a host runs, and where.
type Identity struct {
	// Name is what the hub marks its objects with.
	Name string
	// Namespace is the server's own, which holds the members' kubeconfigs.
	Namespace string
}

// Identity reads what the server recorded in the host. It works while the server is down.
func (c *Client) Identity(ctx context.Context) (Identity, error) {
	id := Identity{Namespace: defaultNamespace}
	service, err := c.APIServices.Get(ctx, APIService, metav1.GetOptions{})
	switch {
	case err == nil:
		id.Namespace = manifest.Text(service.Object, "spec", "service", "namespace")
	case !apierrors.IsForbidden(err):
		return Identity{}, err
	}
	record, err := c.Core.ConfigMaps(id.Namespace).Get(ctx, nameConfigMap, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return Identity{}, fmt.Errorf("reading the hub's name: %w", err)
	}
	if err != nil || record.Data["name"] == "" {
		return Identity{}, fmt.Errorf("the server has not recorded its name in the ConfigMap %s/%s, "+
			"as it does when it starts; check that it runs", id.Namespace, nameConfigMap)
	}
	id.Name = record.Data["name"]
	return id, nil
}

// ServerImage returns the image of the Deployment that the chart makes.
func (c *Client) ServerImage(ctx context.Context, id Identity) (string, error) {
	deployments := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	server, err := c.anyKind.Resource(deployments).Namespace(id.Namespace).Get(ctx, "flotilla", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	text, err := server.MarshalJSON()
	return gjson.GetBytes(text, `spec.template.spec.containers.0.image`).Str, err
}

// Members lists the MemberClusters by name.
func (c *Client) Members(ctx context.Context) ([]v1alpha1.MemberCluster, error) {
	list, err := c.API.MemberClusters().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Names lists one of Flotilla's resources without its content, for completion. An error yields no names.
func (c *Client) Names(ctx context.Context, resource, namespace string) (names []string) {
	client := c.metadata.Resource(v1alpha1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

// IsMissing reports whether an object does not exist, as opposed to the whole API.
func IsMissing(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// Denies reports whether the host says that the user lacks a right.
func (c *Client) Denies(ctx context.Context, right authorizationv1.ResourceAttributes) bool {
	allowed, err := c.Allows(ctx, right)
	return err == nil && !allowed
}

// Allows asks the host whether the user has a right.
func (c *Client) Allows(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
	}
	review, err := c.reviews.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	return review.Status.Allowed, nil
}
