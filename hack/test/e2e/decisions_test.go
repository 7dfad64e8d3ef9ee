package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The helpers here steer and observe the decisions about a Bundle: placement, shares and rollouts.

// applyExample applies a file or folder of artifacts/examples with kubectl.
func applyExample(t *testing.T, namespace, example string) {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", "..", "artifacts", "examples", example))
	must(t, err)
	kubectl(t, shared.Host, "apply", "-n", namespace, "-f", path)
}

// amend merges YAML into the spec of a Bundle.
func amend(t *testing.T, namespace, name, spec string) {
	t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("spec: {" + spec + "}"))
	must(t, err)
	_, err = shared.bundles(namespace).Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	must(t, err)
}

// amendResource sets a field, given as a JSON pointer, of a Bundle's first resource.
func amendResource(t *testing.T, namespace, name, pointer string, value any) {
	t.Helper()
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/spec/resources/0" + pointer, "value": value}})
	must(t, err)
	_, err = shared.bundles(namespace).Patch(t.Context(), name, types.JSONPatchType, patch, metav1.PatchOptions{})
	must(t, err)
}

const firstImage = "/spec/template/spec/containers/0/image"

// amendMember applies a merge patch to a MemberCluster, and another when undo is called or the test ends.
func (h *hub) amendMember(t *testing.T, name, patch, reverse string) (undo func()) {
	t.Helper()
	send := func(text string) {
		encoded, err := yaml.YAMLToJSON([]byte(text))
		must(t, err)
		_, err = h.api.MemberClusters().Patch(context.Background(), name, types.MergePatchType, encoded, metav1.PatchOptions{})
		must(t, err)
	}
	send(patch)
	undo = func() { send(reverse) }
	t.Cleanup(undo)
	return undo
}

func labelWith(t *testing.T, key, value string, members ...string) {
	t.Helper()
	for _, name := range members {
		shared.amendMember(t, name, fmt.Sprintf("metadata: {labels: {%s: %q}}", key, value), fmt.Sprintf("metadata: {labels: {%s: null}}", key))
	}
}

func taintWith(t *testing.T, member, key string, effect v1alpha1.TaintEffect) (undo func()) {
	t.Helper()
	return shared.amendMember(t, member, fmt.Sprintf("spec: {taints: [{key: %s, effect: %s}]}", key, effect), "spec: {taints: null}")
}

// darken breaks the hub's connections to members, until reconnect is called or the test ends.
func darken(t *testing.T, members ...string) (reconnect func()) {
	t.Helper()
	var heals []func()
	for _, name := range members {
		heals = append(heals, shared.Member(name).Proxy.Inject(fleet.Fault{Refuse: true}))
	}
	reconnect = func() {
		for _, heal := range heals {
			heal()
		}
		for _, name := range members {
			shared.waitMember(t, name, v1alpha1.ReasonConnected)
		}
	}
	t.Cleanup(reconnect)
	for _, name := range members {
		shared.waitMember(t, name, v1alpha1.ReasonUnreachable)
	}
	return reconnect
}

// waitEach waits until the entries of status.clusters, each described in a word, read as wanted.
func waitEach(t *testing.T, namespace, name, want string, describe func(v1alpha1.ClusterStatus) string) v1alpha1.BundleStatus {
	t.Helper()
	return shared.waitStatus(t, namespace, name, func(status v1alpha1.BundleStatus) error {
		var words []string
		for _, entry := range status.Clusters {
			words = append(words, describe(entry))
		}
		if got := strings.Join(words, " "); got != want {
			return fmt.Errorf("the members of %s are %q, want %q", name, got, want)
		}
		return nil
	})
}

// waitPlacement waits for a placement such as "eu-1 eu-2:Held", in which eu-1 is Placed.
func waitPlacement(t *testing.T, namespace, name, want string) v1alpha1.BundleStatus {
	t.Helper()
	return waitEach(t, namespace, name, want, func(entry v1alpha1.ClusterStatus) string {
		return strings.TrimSuffix(entry.Name+":"+string(entry.Placement), ":Placed")
	})
}

// waitStalledBy waits until a Bundle is Stalled for a reason, and returns the message.
func waitStalledBy(t *testing.T, namespace, name, reason string) string {
	t.Helper()
	return shared.waitStalledWith(t, namespace, name, reason)
}

// waitImage waits until the first container of a member's Deployment has an image.
func waitImage(t *testing.T, member, namespace, name, want string) {
	t.Helper()
	eventually(t, func() error {
		deployment, err := shared.Member(member).Client.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if got := deployment.Spec.Template.Spec.Containers[0].Image; got != want {
			return fmt.Errorf("%s in %s runs %s, want %s", name, member, got, want)
		}
		return nil
	})
}

// waitSetting waits until a key of the ConfigMap "settings" has a value in a member.
func waitSetting(t *testing.T, member, namespace, key, want string) *unstructured.Unstructured {
	t.Helper()
	return waitField(t, shared.Member(member), configMaps, namespace, "settings", want, "data", key)
}

// countWrites returns a function that says how often the hub has since written into a namespace of some members.
func countWrites(namespace string, members ...string) (since func() int) {
	count := func() (n int) {
		for _, name := range members {
			n += len(shared.Member(name).Proxy.Requests(writesIn(namespace)))
		}
		return n
	}
	before := count()
	return func() int { return count() - before }
}

func sendApproval(t *testing.T, namespace, name string, approval v1alpha1.Approval) error {
	approval.Name = name
	_, err := shared.api.Bundles(namespace).Approve(t.Context(), name, &approval, metav1.CreateOptions{})
	return err
}
