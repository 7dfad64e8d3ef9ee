package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// life returns each status that the simulated node reports for a pod in its first 20 seconds.
func life(pod *corev1.Pod) []string {
	start := time.Unix(0, 0)
	var lines []string
	for now := start; now.Sub(start) < 20*time.Second; {
		status, due := nextStatus(pod, lacks{}, now)
		if !equality.Semantic.DeepEqual(status, pod.Status) {
			pod.Status = status
			lines = append(lines, fmt.Sprint(now.Sub(start), " ", describe(status)))
		} else if due.IsZero() {
			break
		} else {
			now = due
		}
	}
	return lines
}

func describe(status corev1.PodStatus) string {
	words := []string{string(status.Phase)}
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			words = append(words, "Ready")
		}
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		state := "running"
		if c.State.Waiting != nil {
			state = c.State.Waiting.Reason
		} else if c.State.Terminated != nil {
			state = c.State.Terminated.Reason
		}
		words = append(words, fmt.Sprintf("%s/%d", state, c.RestartCount))
	}
	return strings.Join(words, " ")
}

func TestTheSimulatedNodeReportsAPodsLifeAsAKubeletDoes(t *testing.T) {
	probe := &corev1.Probe{InitialDelaySeconds: 3}
	tests := map[string]struct {
		policy corev1.RestartPolicy
		init   []corev1.Container
		main   corev1.Container
		want   []string
	}{
		"with no probe, a container is Ready as it starts": {
			policy: corev1.RestartPolicyAlways, main: corev1.Container{Image: "web"},
			want: []string{"0s Pending ContainerCreating/0", "0s Running Ready running/0"},
		},
		"with a probe, it is Ready once that has passed": {
			policy: corev1.RestartPolicyAlways, main: corev1.Container{Image: "web", ReadinessProbe: probe},
			want: []string{"0s Pending ContainerCreating/0", "0s Running running/0", "3s Running Ready running/0"},
		},
		"one that exits is Ready again at each restart": {
			policy: corev1.RestartPolicyAlways, main: corev1.Container{Image: ExitingImage},
			want: []string{
				"0s Pending ContainerCreating/0", "0s Running Ready running/0", "1.5s Running Error/0",
				"2.5s Running Ready running/1", "4s Running Error/1", "5s Running CrashLoopBackOff/1",
				"14s Running Ready running/2", "15.5s Running Error/2", "16.5s Running CrashLoopBackOff/2",
			},
		},
		"one that exits never passes a probe": {
			policy: corev1.RestartPolicyNever, main: corev1.Container{Image: ExitingImage, ReadinessProbe: probe},
			want: []string{"0s Pending ContainerCreating/0", "0s Running running/0", "1.5s Failed Error/0"},
		},
		"a task that fails is restarted in its pod if the policy says so": {
			policy: corev1.RestartPolicyOnFailure, main: corev1.Container{Image: FailingImage},
			want: []string{
				"0s Pending ContainerCreating/0", "0s Running Error/0", "1s Running Error/1",
				"2s Running CrashLoopBackOff/1", "11s Running Error/2", "12s Running CrashLoopBackOff/2",
			},
		},
		"an image that is missing": {
			policy: corev1.RestartPolicyAlways, main: corev1.Container{Image: BadImage},
			want: []string{
				"0s Pending ContainerCreating/0", "0s Pending ErrImagePull/0", "1s Pending ImagePullBackOff/0",
				"10s Pending ErrImagePull/0", "11s Pending ImagePullBackOff/0",
			},
		},
		"an init container finishes first": {
			policy: corev1.RestartPolicyNever, main: corev1.Container{Image: "task"},
			init: []corev1.Container{{Name: "init", Image: "task"}},
			want: []string{
				"0s Pending PodInitializing/0 PodInitializing/0", "0s Pending running/0 PodInitializing/0",
				"0s Pending Completed/0 PodInitializing/0", "0s Running Ready Completed/0 running/0",
				"0s Succeeded Completed/0 Completed/0",
			},
		},
		"a sidecar ends with its task": {
			policy: corev1.RestartPolicyNever, main: corev1.Container{Image: FailingImage},
			init: []corev1.Container{{Name: "proxy", Image: "web", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
			want: []string{
				"0s Pending PodInitializing/0 PodInitializing/0", "0s Pending running/0 PodInitializing/0",
				"0s Failed Completed/0 Error/0",
			},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			spec := corev1.PodSpec{RestartPolicy: test.policy, InitContainers: test.init}
			spec.Containers = []corev1.Container{test.main}
			if diff := cmp.Diff(test.want, life(&corev1.Pod{Spec: spec})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAPodThatIsDeletedEndsFirst(t *testing.T) {
	for image, want := range map[string]string{
		"web":         "Succeeded Completed/0",
		BadImage:      "Failed ContainerStatusUnknown/0",
		CrashingImage: "Failed Error/2",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyAlways, Containers: []corev1.Container{{Image: image}},
		}}
		life(pod)
		pod.DeletionTimestamp = new(metav1.Now())
		status, _ := nextStatus(pod, lacks{}, time.Now())
		if got := describe(status); got != want {
			t.Errorf("%s: got %q, want %q", image, got, want)
		}
	}
}
