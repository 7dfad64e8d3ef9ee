package e2e

import (
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestHostAcceptsTheChartAtTheRestrictedLevel(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		values  map[string]any
		refusal string
	}{
		"default": {},
		"highly available": {values: map[string]any{
			"replicas":         3,
			"etcd":             map[string]any{"servers": []string{"https://etcd-0:2379", "https://etcd-1:2379"}, "tlsSecret": "etcd"},
			"encryptionSecret": "keys",
		}},
		// This one shows that the level is enforced.
		"host network": {values: map[string]any{"hostNetwork": true, "port": 9443}, refusal: "violates PodSecurity"},
	} {
		t.Run(name, func(t *testing.T) {
			manifests, err := fleet.RenderChart(t.Context(), test.values)
			must(t, err)
			kubectlApply(t, shared.Host, manifests, "--server-side", "--field-manager=local-fleet", "--dry-run=server")

			// Pod Security only warns about a Deployment, so the host is asked for its pod.
			_, err = shared.Host.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(fleet.Namespace).
				Create(t.Context(), podOf(t, manifests), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if test.refusal == "" {
				must(t, err)
			} else if err == nil || !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("got %v, want %q", err, test.refusal)
			}
		})
	}
}

func podOf(t *testing.T, manifests string) *unstructured.Unstructured {
	objects, err := fleet.Decode(manifests)
	must(t, err)
	for _, object := range objects {
		if template, found, _ := unstructured.NestedMap(object.Object, "spec", "template"); found {
			pod := &unstructured.Unstructured{Object: template}
			pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
			pod.SetName(object.GetName())
			return pod
		}
	}
	t.Fatal("the chart has no workload")
	return nil
}

func TestShippedRolesGrantWhatTheySay(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	roles := []string{"flotilla:admin", "flotilla:tenant", "flotilla:approver", "flotilla:viewer", "admin"}
	for _, role := range roles {
		kubectl(t, shared.Host, "create", "rolebinding", role, "-n", namespace, "--clusterrole", role, "--user", role)
	}
	for request, allowed := range map[string]string{
		"list bundles":             "flotilla:admin flotilla:tenant flotilla:approver flotilla:viewer",
		"create bundles":           "flotilla:admin flotilla:tenant",
		"create bundles/preview":   "flotilla:admin flotilla:tenant flotilla:approver",
		"create bundles/rollback":  "flotilla:admin flotilla:tenant",
		"create bundles/promote":   "flotilla:admin",
		"create bundles/rebalance": "flotilla:admin flotilla:tenant",
		"create bundles/refresh":   "flotilla:admin flotilla:tenant",
		"create bundles/approve":   "flotilla:admin flotilla:approver",
		"create bundles/restore":   "flotilla:admin",
		"update bundles/status":    "flotilla:admin",
		"emergency bundles":        "flotilla:admin",
		"create bundlerevisions":   "flotilla:admin",
	} {
		eventually(t, func() error {
			var got []string
			for _, role := range roles {
				ok, err := can(t, role, namespace, request)
				if err != nil {
					return err
				}
				if ok {
					got = append(got, role)
				}
			}
			if strings.Join(got, " ") != allowed {
				return fmt.Errorf("%v may %s, want %s", got, request, allowed)
			}
			return nil
		})
	}
}

// can asks the host whether a user may do "verb resource[/subresource]".
func can(t *testing.T, user, namespace, request string) (bool, error) {
	verb, path, _ := strings.Cut(request, " ")
	resource, subresource, _ := strings.Cut(path, "/")
	review, err := shared.Host.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: v1alpha1.GroupName, Resource: resource, Subresource: subresource,
		}},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
