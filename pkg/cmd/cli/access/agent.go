package access

import (
	"context"
	_ "embed" // For the agent's manifests.
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member/installed"
)

// AgentName is the name of an agent's Deployment, ServiceAccount and ClusterRoleBinding in its member.
func AgentName(hub string) string { return installed.Name(hub) }

// Agent is what runs in a member.
type Agent struct {
	Hub, Member, Image string
	// OwnImage is true if the image is not the server's, and so is kept when the member joins again.
	OwnImage bool
	// PullSecrets name Secrets in the member, beside the agent.
	PullSecrets []string
	// Host is the address at which it reaches the host.
	Host  *clientcmdapi.Cluster
	Token Token
}

// annotationOwnImage holds Agent.OwnImage on the Deployment.
const annotationOwnImage = "flotilla.dev/own-image"

// SecretName returns the name of the Secret with the agent's kubeconfig. Each token has its own Secret, so a join
// with a wrong address changes nothing for the agent that works, even if that one restarts.
func (a Agent) SecretName() string {
	return AgentName(a.Hub) + "-" + manifest.HashPrefix(a.Token.Secret)
}

//go:embed agent.yaml
var agentManifests string

// Manifests returns the agent's objects as YAML. They hold the token.
func (a Agent) Manifests() (string, error) {
	kubeconfig, err := kubeconfigOf(a.Host, a.Token)
	if err != nil {
		return "", err
	}
	values := struct {
		Agent
		Name, Namespace, Kubeconfig string
	}{
		Agent:      a,
		Name:       AgentName(a.Hub),
		Namespace:  Namespace,
		Kubeconfig: base64.StdEncoding.EncodeToString(kubeconfig),
	}
	var text strings.Builder
	err = template.Must(template.New("").Parse(agentManifests)).Execute(&text, values)
	return text.String(), err
}

// Install applies the agent's objects to a member.
func (a Agent) Install(ctx context.Context, member *rest.Config) error {
	return a.each(member, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		live, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
		if err == nil && object.GetKind() == "ClusterRoleBinding" {
			// An operator may have pointed it at a narrower role.
			return nil
		}
		if err == nil && isBeingRemoved(live) {
			err = client.Delete(ctx, live.GetName(), *metav1.NewPreconditionDeleteOptions(string(live.GetUID())))
			if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		options := metav1.ApplyOptions{FieldManager: "flotilla-cli", Force: true}
		_, err = client.Apply(ctx, object.GetName(), object, options)
		return err
	})
}

// isBeingRemoved tells whether the hub has left an object of an earlier agent to the garbage collector.
func isBeingRemoved(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Kind == "ClusterRoleBinding" && owner.Name == object.GetName()
	})
}

// RemoveAgent deletes a hub's agent from a member, if it is there. The namespace stays: a hub may run in it.
func RemoveAgent(ctx context.Context, member *rest.Config, hub string) error {
	if err := removeSecrets(ctx, member, hub, ""); err != nil {
		return fmt.Errorf("deleting its Secrets: %w", err)
	}
	agent := Agent{Hub: hub, Host: &clientcmdapi.Cluster{}}
	return agent.each(member, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		if object.GetKind() == "Namespace" || object.GetKind() == "Secret" {
			return nil
		}
		if err := client.Delete(ctx, object.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// each calls visit for each of the agent's objects, with a client for objects of that kind in the member.
func (a Agent) each(
	member *rest.Config, visit func(dynamic.ResourceInterface, *unstructured.Unstructured) error,
) error {
	client, clientErr := dynamic.NewForConfig(member)
	manifests, renderErr := a.Manifests()
	if err := errors.Join(clientErr, renderErr); err != nil {
		return err
	}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(document), object); err != nil {
			return err
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if err := visit(client.Resource(resource).Namespace(object.GetNamespace()), object); err != nil {
			return fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}
