package member

import (
	"context"
	"fmt"
	"net/url"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member/installed"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// These are the kinds that join installs. They are the same in every cluster.
var (
	bindingResource = &Resource{
		Kind:    schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"},
		Version: "v1", Plural: "clusterrolebindings",
	}
	deploymentResource = &Resource{
		Kind:       schema.GroupKind{Group: "apps", Kind: "Deployment"},
		Version:    "v1",
		Plural:     "deployments",
		Namespaced: true,
	}
	accountResource = &Resource{
		Kind: schema.GroupKind{Kind: "ServiceAccount"}, Version: "v1", Plural: "serviceaccounts", Namespaced: true,
	}
	secretResource = &Resource{
		Kind:       schema.GroupKind{Kind: "Secret"},
		Version:    "v1",
		Plural:     "secrets",
		Namespaced: true,
	}
)

// RemoveAccess deletes the hub's own way into a member, by that way: its agent, or the account that join made for it.
// The error is a *Failure if the member was not reached.
//
// Deleting the binding or the account ends the hub's rights, and deleting an agent's Deployment ends the tunnel. So
// only the binding is deleted, as the owner of the rest, and the member's garbage collector follows.
func RemoveAccess(ctx context.Context, cluster *v1alpha1.MemberCluster, route Route, options Options) error {
	c, err := Connect(ctx, route, options)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := CheckIdentity(cluster, c.ID()); err != nil {
		return err
	}
	name := installed.AccountName(options.Hub)
	if cluster.Spec.Agent != nil {
		name = installed.Name(options.Hub)
	}
	binding := c.installedObject(bindingResource, name)
	owner, err := binding.Get(ctx)
	if err != nil {
		return fmt.Errorf("reading the ClusterRoleBinding %s: %w", name, err)
	}
	if owner == nil {
		return fmt.Errorf("there is no ClusterRoleBinding %s, which join would have made", name)
	}
	// The hub's own account has had its owner since join. An agent's objects may have come from a file, with none.
	if cluster.Spec.Agent != nil {
		if err := c.giveAgentOwner(ctx, owner); err != nil {
			return err
		}
	}
	if _, err := binding.Delete(ctx, owner); err != nil {
		return fmt.Errorf("deleting the ClusterRoleBinding %s: %w", name, err)
	}
	return nil
}

func (c *Cluster) giveAgentOwner(ctx context.Context, binding *Object) error {
	parts, err := c.agentParts(ctx)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil,
		`{"metadata":{"ownerReferences":[{"apiVersion":"rbac.authorization.k8s.io/v1","kind":%q,"name":%q,"uid":%q}]}}`,
		bindingResource.Kind.Kind, binding.ID.Name, binding.UID)
	for _, part := range parts {
		_, err := part.Merge(ctx, patch)
		if err != nil && !IsObjectNotFound(err) {
			return fmt.Errorf("changing %s: %w", part.ID, err)
		}
	}
	return nil
}

func (c *Cluster) installedObject(resource *Resource, name string) Handle {
	id := manifest.ID{Group: resource.Kind.Group, Kind: resource.Kind.Kind, Name: name}
	if resource.Namespaced {
		id.Namespace = installed.Namespace
	}
	return Handle{Client: c.Client, Resource: resource, ID: id}
}

// agentParts returns the objects that the agent may have in its namespace.
func (c *Cluster) agentParts(ctx context.Context) ([]Handle, error) {
	part := c.installedObject
	name := installed.Name(c.options.Hub)
	parts := []Handle{part(deploymentResource, name), part(accountResource, name), part(secretResource, name)}
	secrets, _, err := c.List(ctx, Collection{
		Resource: secretResource, Namespace: installed.Namespace, OnlyMetadata: true,
		Query: url.Values{"labelSelector": {installed.Selector(c.options.Hub)}},
	})
	if err != nil {
		return nil, fmt.Errorf("listing the agent's Secrets: %w", err)
	}
	for _, secret := range secrets {
		parts = append(parts, part(secretResource, secret.ID.Name))
	}
	return parts, nil
}
