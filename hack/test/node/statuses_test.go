package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// The same pod runs on both nodes until it reaches a state. A real kubelet may miss a state that passes quickly, so
// the two need not report the same list. But the simulated node must hide nothing that the real one shows.
func TestTheSimulatedNodeShowsAllThatTheRealOneDoes(t *testing.T) {
	const serves = "name: main, image: " + fleet.ServingImage
	const exits = "name: main, image: " + fleet.ExitingImage
	const probe = "readinessProbe: {httpGet: {port: 8080}, initialDelaySeconds: 2, timeoutSeconds: 30}"
	const task = "image: " + fleet.ServingImage + ", command: [sleep, '2']"
	tests := map[string]struct{ spec, until string }{
		"no-probe": {"containers: [{" + serves + "}]", "Ready=True"},
		"probe": {
			"containers: [{" + serves + ", " + probe + "}]",
			"Ready=True",
		},
		"exits": {"containers: [{" + exits + "}]", "restarts=2"},
		"exits-with-probe": {
			"containers: [{" + exits + ", " + probe + "}]",
			"restarts=2",
		},
		"task-fails":    {"restartPolicy: Never, containers: [{" + exits + "}]", "phase=Failed"},
		"task-retries":  {"restartPolicy: OnFailure, containers: [{" + exits + "}]", "restarts=2"},
		"missing-image": {"containers: [{name: main, image: " + fleet.BadImage + "}]", "ImagePullBackOff"},
		"init-and-task": {
			"restartPolicy: Never, initContainers: [{name: init, " + task + "}], containers: [{name: main, " + task + "}]",
			"phase=Succeeded",
		},
		"missing-secret": {
			"containers: [{" + serves + ", envFrom: [{secretRef: {name: absent}}]}]", `secret "absent" not found`,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
			must(t, yaml.UnmarshalStrict([]byte("{"+test.spec+"}"), &pod.Spec))
			actual := life(t, machine.Cluster, pod, test.until, 0)
			// The real node may first show the state at a later step of the same restart.
			simulated := life(t, machine.Simulated, pod, test.until, strings.Count(test.until, "restarts")*2)
			for _, state := range actual {
				if !slices.Contains(simulated, state) {
					t.Errorf("only the real node shows %s", state)
				}
			}
			t.Logf("real:\n%s\nsimulated:\n%s", strings.Join(actual, "\n"), strings.Join(simulated, "\n"))
		})
	}
}

// life runs a pod, and returns its states up to the first that has a text, and some more.
func life(t *testing.T, cluster *fleet.Cluster, pod *corev1.Pod, until string, more int) []string {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	pods := cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	created, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	must(t, err)
	defer func() { must(t, pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{})) }()
	changes, err := pods.Watch(ctx, metav1.SingleObject(created.ObjectMeta))
	must(t, err)
	defer changes.Stop()

	var states []string
	for change := range changes.ResultChan() {
		if change.Type != watch.Modified {
			break
		}
		status := change.Object.(*corev1.Pod).Status
		if status.StartTime == nil || isWindingUp(status) {
			continue
		}
		states = slices.Compact(append(states, describe(status)))
		reached := slices.IndexFunc(states, func(state string) bool { return strings.Contains(state, until) })
		if reached >= 0 && len(states) > reached+more {
			return states
		}
	}
	t.Fatalf("in %s, the pod never shows %q:\n%s", cluster.Name, until, strings.Join(states, "\n"))
	return nil
}

// isWindingUp tells whether a pod's containers have ended and its phase does not say so yet. That lasts for as long
// as a real kubelet takes to remove the pod's network, of which the simulated node has none.
func isWindingUp(status corev1.PodStatus) bool {
	ended := slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Reason == "PodFailed" || c.Reason == "PodCompleted"
	})
	return ended && status.Phase != corev1.PodFailed && status.Phase != corev1.PodSucceeded
}

// describe leaves out what differs from run to run: times, addresses and IDs.
func describe(status corev1.PodStatus) string {
	text := "phase=" + string(status.Phase)
	conditions := slices.SortedFunc(slices.Values(status.Conditions), func(a, b corev1.PodCondition) int {
		return strings.Compare(string(a.Type), string(b.Type))
	})
	for _, c := range conditions {
		if c.Type != corev1.PodScheduled {
			text += strings.TrimRight(fmt.Sprintf(", %s=%s %s %s", c.Type, c.Status, c.Reason, c.Message), " ")
		}
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		text += fmt.Sprintf(" | %s ready=%t started=%t restarts=%d last=%s", describeState(c.State),
			c.Ready, c.Started != nil && *c.Started, c.RestartCount, describeState(c.LastTerminationState))
	}
	return text
}

func describeState(state corev1.ContainerState) string {
	switch {
	case state.Running != nil:
		return "running"
	case state.Terminated != nil:
		return fmt.Sprintf("%s(%d)", state.Terminated.Reason, state.Terminated.ExitCode)
	case state.Waiting == nil:
		return "none"
	case state.Waiting.Reason == "CreateContainerConfigError":
		return state.Waiting.Reason + ": " + state.Waiting.Message
	default:
		return state.Waiting.Reason
	}
}
