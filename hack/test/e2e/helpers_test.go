package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// patience is generous, because only a failing test waits for all of it.
const patience = 90 * time.Second

var (
	configMaps  = corev1.SchemeGroupVersion.WithResource("configmaps")
	deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until check returns nil, or fails the test with what it last returned.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(pause)
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// uniqueName returns a new name for an object that tells which test made it.
func uniqueName(t *testing.T) string {
	name := notInName.ReplaceAllString(strings.ToLower(t.Name()), "-")
	return name[:min(len(name), 30)] + "-" + rand.String(5)
}

// namespace makes a host namespace that every member admits. When the test ends, its Bundles are deleted; if the
// test failed, their status is printed first.
func (h *hub) namespace(t *testing.T) string {
	t.Helper()
	return h.tenantNamespace(t, "admitted")
}

// tenantNamespace is namespace for fleet.TenantDenied or fleet.TenantRestricted.
func (h *hub) tenantNamespace(t *testing.T, tenant string) string {
	t.Helper()
	name := uniqueName(t)
	namespaces := h.Host.Client.CoreV1().Namespaces()
	_, err := namespaces.Create(t.Context(), &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{fleet.TenantLabel: tenant}},
	}, metav1.CreateOptions{})
	must(t, err)
	t.Cleanup(func() {
		h.explainFailure(t, name, metav1.ListOptions{})
		// Deleting the namespace would cost the host two requests for each of its kinds.
		mustBeDeleted(t, h.bundles(name).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	return name
}

// bundles returns a client for the Bundles of a namespace. Here and in all helpers below, an empty
// namespace means ClusterBundles.
func (h *hub) bundles(namespace string) dynamic.ResourceInterface {
	if namespace == "" {
		return h.Host.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource("clusterbundles"))
	}
	return h.Host.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource("bundles")).Namespace(namespace)
}

// applyBundle creates or updates a Bundle from the YAML of its spec. A ClusterBundle is deleted when
// the test ends.
func (h *hub) applyBundle(t *testing.T, namespace, name, spec string) {
	t.Helper()
	must(t, h.tryBundle(t.Context(), namespace, name, spec))
	if namespace == "" {
		t.Cleanup(func() {
			h.explainFailure(t, "", metav1.ListOptions{FieldSelector: "metadata.name=" + name})
			mustBeDeleted(t, h.bundles("").Delete(context.Background(), name, metav1.DeleteOptions{}))
		})
	}
}

// tryBundle is applyBundle for a write that may be refused.
func (h *hub) tryBundle(ctx context.Context, namespace, name, spec string) error {
	var fields map[string]any
	if err := yaml.UnmarshalStrict([]byte(spec), &fields); err != nil {
		return fmt.Errorf("the test's own YAML: %w", err)
	}
	kind := v1alpha1.KindBundle
	if namespace == "" {
		kind = v1alpha1.KindClusterBundle
	}
	bundle := &unstructured.Unstructured{Object: map[string]any{"spec": fields}}
	bundle.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(kind))
	bundle.SetName(name)
	_, err := h.bundles(namespace).Apply(ctx, name, bundle, metav1.ApplyOptions{FieldManager: "e2e", Force: true})
	return err
}

// configMapSpec is the spec of a Bundle that delivers one ConfigMap, with data.value, to every member.
func configMapSpec(name, value string) string {
	return fmt.Sprintf(`
placement: {clusterSelector: {}}
resources:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: %q}, data: {value: %q}}
`, name, value)
}

// deleteBundle deletes a Bundle and waits until it is gone.
func (h *hub) deleteBundle(t *testing.T, namespace, name string) {
	t.Helper()
	must(t, h.bundles(namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
	waitNotFound(t, h.bundles(namespace), name)
}

// waitStatus waits until a Bundle's status is about its current generation and passes check.
func (h *hub) waitStatus(t *testing.T, namespace, name string, check func(v1alpha1.BundleStatus) error) (status v1alpha1.BundleStatus) {
	t.Helper()
	eventually(t, func() error {
		var generation int64
		if namespace == "" {
			bundle, err := h.api.ClusterBundles().Get(t.Context(), name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			generation, status = bundle.Generation, bundle.Status
		} else {
			bundle, err := h.api.Bundles(namespace).Get(t.Context(), name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			generation, status = bundle.Generation, bundle.Status
		}
		if status.ObservedGeneration != generation {
			return fmt.Errorf("%s has generation %d, and status for %d", name, generation, status.ObservedGeneration)
		}
		return check(status)
	})
	return status
}

// waitCondition waits until a condition of a Bundle is True.
func (h *hub) waitCondition(t *testing.T, namespace, name, condition string) v1alpha1.BundleStatus {
	t.Helper()
	return h.waitStatus(t, namespace, name, func(status v1alpha1.BundleStatus) error {
		if !meta.IsStatusConditionTrue(status.Conditions, condition) {
			return fmt.Errorf("%s is not %s", name, condition)
		}
		return nil
	})
}

// waitReady waits until a Bundle is Ready.
func (h *hub) waitReady(t *testing.T, namespace, name string) v1alpha1.BundleStatus {
	t.Helper()
	return h.waitCondition(t, namespace, name, v1alpha1.ConditionReady)
}

// waitState waits until a Bundle has a state in one member, and returns that member's entry.
func (h *hub) waitState(t *testing.T, namespace, name, member string, state v1alpha1.ClusterState) (entry v1alpha1.ClusterStatus) {
	t.Helper()
	h.waitStatus(t, namespace, name, func(status v1alpha1.BundleStatus) error {
		for _, entry = range status.Clusters {
			if entry.Name == member && entry.State == state {
				return nil
			}
		}
		return fmt.Errorf("%s is not %s in %s", name, state, member)
	})
	return entry
}

// waitMember waits until a MemberCluster's Ready condition has a reason, such as v1alpha1.ReasonConnected.
func (h *hub) waitMember(t *testing.T, name, reason string) (member *v1alpha1.MemberCluster) {
	t.Helper()
	eventually(t, func() (err error) {
		if member, err = h.api.MemberClusters().Get(context.Background(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		if ready := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionReady); ready == nil || ready.Reason != reason || ready.ObservedGeneration != member.Generation {
			return fmt.Errorf("%s is not %s: %+v", name, reason, ready)
		}
		return nil
	})
	return member
}

// restoreServer has the server running as it did before, once a serial test that disturbs it ends.
func (h *hub) restoreServer(t *testing.T) {
	dataDir := h.Server.DataDir
	t.Cleanup(func() {
		if err := h.Server.Stop(); err != nil {
			t.Error(err)
		}
		h.Server.DataDir = dataDir
		must(t, h.Server.Start(context.Background()))
	})
}

func (h *hub) explainFailure(t *testing.T, namespace string, options metav1.ListOptions) {
	if !t.Failed() {
		return
	}
	list, err := h.bundles(namespace).List(context.Background(), options)
	if err != nil {
		t.Logf("cannot show the Bundles: %v", err)
		return
	}
	for _, bundle := range list.Items[:min(len(list.Items), 10)] {
		status, _ := yaml.Marshal(bundle.Object["status"]) // It was decoded from JSON a moment ago.
		t.Logf("status of %s at generation %d:\n%s", bundle.GetName(), bundle.GetGeneration(), status)
	}
	if namespace != "" {
		lines := h.logLines(t, namespace)
		t.Logf("the server's log on %s ends:\n%s", namespace, strings.Join(lines[max(0, len(lines)-20):], "\n"))
	}
}

// logLines returns the lines of the servers' logs that hold text, in any case.
func (h *hub) logLines(t *testing.T, text string) (lines []string) {
	t.Helper()
	for _, server := range h.Servers {
		log, err := server.Log()
		must(t, err)
		lines = append(lines, strings.Split(log, "\n")...)
	}
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(strings.ToLower(line), strings.ToLower(text)) })
}

// kubectl runs the real kubectl as a cluster's administrator, and returns what it printed.
func kubectl(t *testing.T, cluster *fleet.Cluster, args ...string) string {
	t.Helper()
	out, err := cluster.Kubectl(t.Context(), args...)
	must(t, err)
	return out
}

// kubectlApply sends YAML to a cluster with kubectl apply.
func kubectlApply(t *testing.T, cluster *fleet.Cluster, manifests string, args ...string) string {
	t.Helper()
	out, err := fleet.Kubectl(t.Context(), cluster.Kubeconfig, manifests, append([]string{"apply", "-f", "-"}, args...)...)
	must(t, err)
	return out
}

// waitObject returns an object of a cluster, once it is there.
func waitObject(t *testing.T, cluster *fleet.Cluster, resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	t.Helper()
	return waitField(t, cluster, resource, namespace, name, name, "metadata", "name")
}

// waitField returns an object of a cluster, once the field at path prints as want. One that is
// missing prints as nil does.
func waitField(t *testing.T, cluster *fleet.Cluster, resource schema.GroupVersionResource, namespace, name string, want any, path ...string) (object *unstructured.Unstructured) {
	t.Helper()
	eventually(t, func() (err error) {
		if object, err = cluster.Dynamic.Resource(resource).Namespace(namespace).Get(t.Context(), name, metav1.GetOptions{}); err != nil {
			return fmt.Errorf("in %s: %w", cluster.Name, err)
		}
		got, _, err := unstructured.NestedFieldNoCopy(object.Object, path...)
		if err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
			err = fmt.Errorf("in %s: %s of %s is %v, want %v", cluster.Name, strings.Join(path, "."), name, got, want)
		}
		return err
	})
	return object
}

// waitGone waits until a cluster does not have an object.
func waitGone(t *testing.T, cluster *fleet.Cluster, resource schema.GroupVersionResource, namespace, name string) {
	t.Helper()
	waitNotFound(t, cluster.Dynamic.Resource(resource).Namespace(namespace), name)
}

func waitNotFound(t *testing.T, client dynamic.ResourceInterface, name string) {
	t.Helper()
	eventually(t, func() error {
		object, err := client.Get(t.Context(), name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		return fmt.Errorf("%s %s is still there, with finalizers %v", object.GetKind(), name, object.GetFinalizers())
	})
}

func mustBeDeleted(t *testing.T, err error) {
	t.Helper()
	if err != nil && !apierrors.IsNotFound(err) {
		t.Errorf("cleaning up: %v", err)
	}
}

// writesIn matches the hub's writes into one namespace of a member, for Proxy.Requests and Fault.Match.
func writesIn(namespace string) func(fleet.Request) bool {
	return func(r fleet.Request) bool {
		return r.IsWrite() && strings.Contains(r.Path, "/namespaces/"+namespace+"/")
	}
}
