package health

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// RunsPods reports whether objects of the kind run the pods that spec.selector selects.
func RunsPods(kind schema.GroupKind) bool {
	switch kind {
	case manifest.Job, manifest.Rollout, schema.GroupKind{Kind: "ReplicationController"}:
		return true
	}
	return kind.Group == "apps" &&
		slices.Contains([]string{"DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"}, kind.Kind)
}

// ExplainPod says what keeps a pod from running, or returns "" if nothing is known
// to. The text stays the same while the cause does: it names no pod and no count,
// and ignores where a kubelet is in its cycle of trying and backing off. It never
// quotes a container's output, which may hold secrets. Of a pod with a confidential
// value, it quotes neither the image nor the kubelet.
func ExplainPod(pod map[string]any, confidential bool) string {
	if scheduled := condition(pod, "PodScheduled"); scheduled["status"] == "False" {
		return "a pod is not scheduled: " + explain(scheduled)
	}
	for _, container := range containerStatuses(pod) {
		name := container["name"]
		waiting := manifest.Map(container, "state", "waiting")
		exit := lastExit(container)
		reason := manifest.Text(waiting, "reason")
		pulling := reason == "ErrImagePull" || reason == "ImagePullBackOff"
		stuck := !slices.Contains([]string{"", "ContainerCreating", "PodInitializing", "CrashLoopBackOff"}, reason)
		switch {
		case container["ready"] == true:
		case pulling && confidential:
			return fmt.Sprintf("container %s cannot pull its image (ImagePullBackOff)", name)
		case pulling:
			return fmt.Sprintf("container %s cannot pull image %s (ImagePullBackOff)", name, container["image"])
		case stuck && confidential:
			return fmt.Sprintf("container %s cannot start (%s)", name, reason)
		case stuck:
			return fmt.Sprintf("container %s cannot start (%s): %s", name, reason, explain(waiting))
		case exit != nil && exit["exitCode"] != int64(0):
			cause := manifest.Text(exit, "reason")
			return fmt.Sprintf("container %s exits with code %v (%s)", name, exit["exitCode"], cause)
		case exit != nil && manifest.Text(pod, "spec", "restartPolicy") == "Always":
			return fmt.Sprintf("container %s exits with code 0, though it is meant to keep running", name)
		}
	}
	return ""
}
