package access

import (
	"context"
	_ "embed" // For the agent's manifests.
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	applymetav1 "k8s.io/client-go/applyconfigurations/meta/v1"
	applyrbacv1 "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/tunnel"
)

// AgentName is the name of all of an agent's objects in its member. Two hubs that share a member each have their own.
func AgentName(hub string) string { return "flotilla-agent-" + manifest.HashPrefix(hub) }

// AgentAccount is the account in the host that a member's agent calls as.
type AgentAccount struct{ *Account }

// AgentAccountIn returns that of a member, which need not exist. It sends no request.
func AgentAccountIn(host *rest.Config, hubNamespace, member string) (AgentAccount, error) {
	account, err := newAccount(host, hubNamespace, tunnel.AccountName(member))
	return AgentAccount{account}, err
}

// Grant makes the account, if it is missing, and returns a new token for it. Its one right of its own is to renew that.
func (a AgentAccount) Grant(ctx context.Context) (Token, error) {
	account, err := a.core.ServiceAccounts(a.namespace).Get(ctx, a.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		account = &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: a.name, Annotations: map[string]string{annotationBound: "true"}}}
		account, err = a.core.ServiceAccounts(a.namespace).Create(ctx, account, metav1.CreateOptions{})
	}
	if err != nil {
		return Token{}, fmt.Errorf("creating the ServiceAccount %s/%s: %w", a.namespace, a.name, err)
	}
	// They are applied, so that those of an account that was deleted a moment ago get this one as their owner.
	owner := applymetav1.OwnerReference().WithAPIVersion("v1").WithKind("ServiceAccount").WithName(a.name).WithUID(account.UID)
	options := metav1.ApplyOptions{FieldManager: "flotilla-cli", Force: true}
	_, err = a.rbac.Roles(a.namespace).Apply(ctx, applyrbacv1.Role(a.name, a.namespace).WithOwnerReferences(owner).WithRules(
		applyrbacv1.PolicyRule().WithAPIGroups("").WithResources("serviceaccounts/token").WithResourceNames(a.name).WithVerbs("create")), options)
	if err == nil {
		_, err = a.rbac.RoleBindings(a.namespace).Apply(ctx, applyrbacv1.RoleBinding(a.name, a.namespace).WithOwnerReferences(owner).
			WithRoleRef(applyrbacv1.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("Role").WithName(a.name)).
			WithSubjects(applyrbacv1.Subject().WithKind(rbacv1.ServiceAccountKind).WithNamespace(a.namespace).WithName(a.name)), options)
	}
	if err != nil {
		return Token{}, fmt.Errorf("letting %s/%s renew its token: %w", a.namespace, a.name, err)
	}
	return a.newToken(ctx, account)
}

// Revoke removes the account, and so ends its tunnels. It reports whether there was one.
func (a AgentAccount) Revoke(ctx context.Context) (existed bool, _ error) {
	err := a.core.ServiceAccounts(a.namespace).Delete(ctx, a.name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// Agent is what runs in a member.
type Agent struct {
	Hub, Member, Image string
	// OwnImage is true if the image is not the server's, and so is kept when the member joins again.
	OwnImage bool
	// Host is the address at which it reaches the host.
	Host  *clientcmdapi.Cluster
	Token Token
}

// annotationOwnImage holds Agent.OwnImage on the Deployment.
const annotationOwnImage = "flotilla.dev/own-image"

//go:embed agent.yaml
var agentManifests string

// Manifests returns its objects as YAML. They hold the token.
func (a Agent) Manifests() (string, error) {
	kubeconfig, err := kubeconfigOf(a.Host, a.Token)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = template.Must(template.New("").Parse(agentManifests)).Execute(&text, map[string]string{
		"Name": AgentName(a.Hub), "Namespace": Namespace, "Member": a.Member, "OwnImage": strconv.FormatBool(a.OwnImage), "Image": a.Image, "TokenSecret": a.Token.Secret,
		"Kubeconfig": base64.StdEncoding.EncodeToString(kubeconfig),
	})
	return text.String(), err
}

// Install applies its objects to a member. A binding that exists is left alone: an operator may have pointed it at a narrower role.
func (a Agent) Install(ctx context.Context, member *rest.Config) error {
	return a.each(member, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		if _, err := client.Get(ctx, object.GetName(), metav1.GetOptions{}); err == nil && object.GetKind() == "ClusterRoleBinding" {
			return nil
		}
		_, err := client.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "flotilla-cli", Force: true})
		return err
	})
}

// InstalledAgent returns the host's address that the hub's agent in a member has, and its image if that is its own. What cannot be read is left empty.
func InstalledAgent(ctx context.Context, member *rest.Config, hub string) (image string, host *clientcmdapi.Cluster) {
	client, err := kubernetes.NewForConfig(member)
	if err != nil {
		return "", nil
	}
	if deployment, err := client.AppsV1().Deployments(Namespace).Get(ctx, AgentName(hub), metav1.GetOptions{}); err == nil && deployment.Annotations[annotationOwnImage] == "true" {
		image = deployment.Spec.Template.Spec.Containers[0].Image
	}
	if secret, err := client.CoreV1().Secrets(Namespace).Get(ctx, AgentName(hub), metav1.GetOptions{}); err == nil {
		host, _, _ = Stored(secret)
	}
	return image, host
}

// RemoveAgent deletes a hub's agent from a member, if it is there. The namespace stays: a hub may run in it.
func RemoveAgent(ctx context.Context, member *rest.Config, hub string) error {
	return Agent{Hub: hub, Host: &clientcmdapi.Cluster{}}.each(member, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		if object.GetKind() == "Namespace" {
			return nil
		}
		if err := client.Delete(ctx, object.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

func (a Agent) each(member *rest.Config, visit func(dynamic.ResourceInterface, *unstructured.Unstructured) error) error {
	client, err := dynamic.NewForConfig(member)
	manifests, unrendered := a.Manifests()
	if err = errors.Join(err, unrendered); err != nil {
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
