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

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	applymetav1 "k8s.io/client-go/applyconfigurations/meta/v1"
	applyrbacv1 "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member/installed"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// AgentName is the name of an agent's Deployment, ServiceAccount and ClusterRoleBinding in its member.
func AgentName(hub string) string { return installed.Name(hub) }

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
	// PullSecrets name Secrets in the member, beside the agent.
	PullSecrets []string
	// Host is the address at which it reaches the host.
	Host  *clientcmdapi.Cluster
	Token Token
}

// annotationOwnImage holds Agent.OwnImage on the Deployment.
const annotationOwnImage = "flotilla.dev/own-image"

// SecretName is that of the Secret with the agent's kubeconfig. Each token has its own, so a join with a wrong address
// changes nothing for the agent that works, even if that one restarts.
func (a Agent) SecretName() string {
	return AgentName(a.Hub) + "-" + manifest.HashPrefix(a.Token.Secret)
}

//go:embed agent.yaml
var agentManifests string

// Manifests returns its objects as YAML. They hold the token.
func (a Agent) Manifests() (string, error) {
	kubeconfig, err := kubeconfigOf(a.Host, a.Token)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = template.Must(template.New("").Parse(agentManifests)).Execute(&text, struct {
		Agent
		Name, Namespace, Kubeconfig string
	}{a, AgentName(a.Hub), Namespace, base64.StdEncoding.EncodeToString(kubeconfig)})
	return text.String(), err
}

// Install applies its objects to a member.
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
		_, err = client.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "flotilla-cli", Force: true})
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
	return Agent{Hub: hub, Host: &clientcmdapi.Cluster{}}.each(member, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		if object.GetKind() == "Namespace" || object.GetKind() == "Secret" {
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
