package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// apiSpec is a spec that names a member that never exists, so that nothing is delivered.
func apiSpec(manifests ...string) v1alpha1.BundleSpec {
	spec := v1alpha1.BundleSpec{Placement: v1alpha1.Placement{MemberSelector: v1alpha1.MemberSelector{Clusters: []string{"nowhere"}}}}
	for _, manifest := range manifests {
		spec.Resources = append(spec.Resources, runtime.RawExtension{Raw: []byte(manifest)})
	}
	return spec
}

func apiConfigMap(name, value string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","data":{"value":%q},"kind":"ConfigMap","metadata":{"name":%q}}`, value, name)
}

func apiBundle(name string, spec v1alpha1.BundleSpec) *v1alpha1.Bundle {
	return &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

func apiCreate(t *testing.T, namespace, name string, spec v1alpha1.BundleSpec) *v1alpha1.Bundle {
	t.Helper()
	b, err := shared.api.Bundles(namespace).Create(t.Context(), apiBundle(name, spec), metav1.CreateOptions{})
	must(t, err)
	return b
}

func apiGet(t *testing.T, namespace, name string) *v1alpha1.Bundle {
	t.Helper()
	b, err := shared.api.Bundles(namespace).Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	return b
}

// apiWaitRevision waits until the controller has stored a revision.
func apiWaitRevision(t *testing.T, namespace, name string) (r *v1alpha1.BundleRevision) {
	t.Helper()
	eventually(t, func() (err error) {
		r, err = shared.api.BundleRevisions(namespace).Get(t.Context(), name, metav1.GetOptions{})
		return err
	})
	return r
}

// apiRefused checks the HTTP status of an error and that its message holds each of the texts.
func apiRefused(t *testing.T, err error, code int32, texts ...string) {
	t.Helper()
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Code != code {
		t.Errorf("got %.500v, want status %d", fmt.Sprint(err), code)
		return
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%.500q does not say %q", err, text)
		}
	}
}

// apiRule allows verbs, separated by spaces, on resources of Flotilla's group, or on Secrets.
func apiRule(verbs string, resources ...string) rbacv1.PolicyRule {
	group := v1alpha1.GroupName
	if resources[0] == "secrets" {
		group = ""
	}
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: strings.Fields(verbs)}
}

// apiUser returns a client for a new user who has only these rights, in one namespace or, with none, everywhere.
func apiUser(t *testing.T, namespace string, rules ...rbacv1.PolicyRule) (name string, client federation.FederationV1alpha1Interface) {
	t.Helper()
	name = uniqueName(t)
	rbac, meta := shared.Host.Client.RbacV1(), metav1.ObjectMeta{Name: name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}
	role := rbacv1.RoleRef{Kind: "ClusterRole", Name: name}
	_, err := rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	must(t, err)
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, metav1.CreateOptions{})
	} else {
		_, err = rbac.RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, metav1.CreateOptions{})
	}
	must(t, err)
	// The server remembers a refusal, so the user may not call before the host knows the role.
	resource, subresource, _ := strings.Cut(rules[0].Resources[0], "/")
	eventually(t, func() error {
		review, err := shared.Host.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: name, ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: rules[0].Verbs[0], Group: rules[0].APIGroups[0], Resource: resource, Subresource: subresource,
			}},
		}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			err = errors.New("the role is not in force yet")
		}
		return err
	})
	config, _, err := shared.Host.User(name)
	must(t, err)
	return name, federation.NewForConfigOrDie(config)
}

// apiWarnings collects the warnings that its client is sent.
type apiWarnings struct {
	mu    sync.Mutex
	texts []string
}

func (w *apiWarnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.texts = append(w.texts, text)
}

func (w *apiWarnings) client() federation.FederationV1alpha1Interface {
	config := rest.CopyConfig(shared.Host.Config)
	config.WarningHandlerWithContext = w
	return federation.NewForConfigOrDie(config)
}

func (w *apiWarnings) has(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.texts, func(warning string) bool { return strings.Contains(warning, text) })
}
