package fleet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// nextStatus returns the status that a kubelet would report next for a pod that is bound to it. If a later change
// is only a matter of time, it also returns that time.
func nextStatus(pod *corev1.Pod, lacking lacks, now time.Time) (corev1.PodStatus, time.Time) {
	if isFinal(pod.Status.Phase) {
		return pod.Status, time.Time{}
	}
	run := newPodRun(pod)
	for i, c := range run.containers {
		run.containers[i].lacks = lacking.environment[c.Name]
	}
	var due time.Time
	switch {
	case pod.DeletionTimestamp != nil:
		run.stop(now)
	case pod.Status.StartTime == nil:
		// The first status only says that the kubelet has the pod.
	case lacking.volume != "":
		due = now.Add(relistPeriod)
	default:
		run.hasSandbox = true
		due = run.step(now)
	}
	return run.status(metav1.NewTime(now)), due
}

// podRun is a pod's containers, init containers first, each with its status at the same index.
type podRun struct {
	pod        *corev1.Pod
	containers []container
	statuses   []corev1.ContainerStatus
	// inits is the number of init containers.
	inits int
	// hasSandbox is set once the pod's volumes are mounted, so that containers can start.
	hasSandbox bool
}

func newPodRun(pod *corev1.Pod) *podRun {
	run := &podRun{pod: pod, inits: len(pod.Spec.InitContainers)}
	for _, spec := range pod.Spec.InitContainers {
		c := container{Container: spec, pod: pod, policy: corev1.RestartPolicyOnFailure, prepares: true}
		if spec.RestartPolicy != nil {
			c.policy, c.prepares = corev1.RestartPolicyAlways, false
		} else if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			c.policy = corev1.RestartPolicyNever
		}
		run.add(c, pod.Status.InitContainerStatuses)
	}
	for _, spec := range pod.Spec.Containers {
		run.add(container{Container: spec, pod: pod, policy: pod.Spec.RestartPolicy}, pod.Status.ContainerStatuses)
	}
	return run
}

func (r *podRun) add(c container, reported []corev1.ContainerStatus) {
	status := corev1.ContainerStatus{Name: c.Name, Image: c.Image}
	i := slices.IndexFunc(reported, func(s corev1.ContainerStatus) bool { return s.Name == c.Name })
	switch {
	case i >= 0:
		status = reported[i]
	case r.inits > 0:
		wait(&status, reasonInitializing, "")
	default:
		wait(&status, reasonCreating, "")
	}
	r.containers = append(r.containers, c)
	r.statuses = append(r.statuses, status)
}

// step moves on each container whose turn has come, and returns the earliest time at which one of the others moves.
func (r *podRun) step(now time.Time) time.Time {
	var earliest time.Time
	for i, c := range r.containers {
		blocksTheRest := r.isInitializing(i)
		status, due := c.step(r.statuses[i], now)
		r.statuses[i] = status
		if !due.IsZero() && (earliest.IsZero() || due.Before(earliest)) {
			earliest = due
		}
		if blocksTheRest {
			break
		}
	}
	if isFinal(r.phase()) {
		r.stopSidecars(now)
	}
	return earliest
}

func (r *podRun) stop(now time.Time) {
	for i, c := range r.containers {
		c.stop(&r.statuses[i], metav1.NewTime(now))
	}
}

func (r *podRun) stopSidecars(now time.Time) {
	for i, c := range r.containers[:r.inits] {
		if r.statuses[i].State.Running != nil {
			c.stop(&r.statuses[i], metav1.NewTime(now))
		}
	}
}

// isInitializing tells whether the container at an index is an init container that those after it still wait for.
func (r *podRun) isInitializing(i int) bool {
	if i >= r.inits || slices.ContainsFunc(r.statuses[r.inits:], hasRun) {
		return false
	}
	status := r.statuses[i]
	if r.containers[i].prepares {
		return !succeeded(status)
	}
	return status.Started == nil || !*status.Started
}

func (r *podRun) phase() corev1.PodPhase {
	deleted := r.pod.DeletionTimestamp != nil
	for i, c := range r.containers[:r.inits] {
		if c.hasEnded(r.statuses[i]) && !succeeded(r.statuses[i]) {
			return corev1.PodFailed
		}
	}
	phase := corev1.PodSucceeded
	for i := r.inits; i < len(r.containers); i++ {
		status := r.statuses[i]
		switch {
		case !deleted && !hasRun(status):
			return corev1.PodPending
		case !deleted && !r.containers[i].hasEnded(status):
			phase = corev1.PodRunning
		case !succeeded(status) && phase != corev1.PodRunning:
			phase = corev1.PodFailed
		}
	}
	return phase
}

func (r *podRun) status(now metav1.Time) corev1.PodStatus {
	status := *r.pod.Status.DeepCopy()
	status.ObservedGeneration = r.pod.Generation
	status.Phase = r.phase()
	status.InitContainerStatuses, status.ContainerStatuses = r.statuses[:r.inits], r.statuses[r.inits:]
	hasSandbox := r.hasSandbox && !isFinal(status.Phase)
	if status.StartTime == nil {
		status.StartTime = &now
	}

	ready := r.readiness(status.Phase)
	setCondition(&status, corev1.PodReadyToStartContainers, verdict{holds: hasSandbox}, now)
	setCondition(&status, corev1.PodInitialized, r.initialization(status.Phase), now)
	setCondition(&status, corev1.PodReady, ready, now)
	setCondition(&status, corev1.ContainersReady, ready, now)
	setCondition(&status, corev1.PodScheduled, verdict{holds: true}, now)
	return status
}

// verdict is what a condition says.
type verdict struct {
	holds           bool
	reason, message string
}

func (r *podRun) initialization(phase corev1.PodPhase) verdict {
	var incomplete []string
	for i, c := range r.containers {
		if r.isInitializing(i) {
			incomplete = append(incomplete, c.Name)
		}
	}
	switch {
	case phase == corev1.PodSucceeded:
		return verdict{holds: true, reason: "PodCompleted"}
	case len(incomplete) > 0:
		message := fmt.Sprintf("containers with incomplete status: %s", incomplete)
		return verdict{reason: "ContainersNotInitialized", message: message}
	default:
		return verdict{holds: true}
	}
}

func (r *podRun) readiness(phase corev1.PodPhase) verdict {
	var unready []string
	for i, c := range r.containers {
		if !c.prepares && !r.statuses[i].Ready {
			unready = append(unready, c.Name)
		}
	}
	switch {
	case phase == corev1.PodSucceeded:
		return verdict{reason: "PodCompleted"}
	case phase == corev1.PodFailed:
		return verdict{reason: "PodFailed"}
	case len(unready) > 0:
		return verdict{reason: "ContainersNotReady", message: fmt.Sprintf("containers with unready status: %s", unready)}
	default:
		return verdict{holds: true}
	}
}

// setCondition keeps the time of the last transition unless the condition's status changes.
func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, says verdict, now metav1.Time) {
	condition := corev1.PodCondition{
		Type: kind, Status: corev1.ConditionFalse, Reason: says.reason, Message: says.message,
		LastTransitionTime: now, ObservedGeneration: status.ObservedGeneration,
	}
	if says.holds {
		condition.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if status.Conditions[i].Status == condition.Status {
		condition.LastTransitionTime = status.Conditions[i].LastTransitionTime
	}
	status.Conditions[i] = condition
}

func isFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func hasRun(status corev1.ContainerStatus) bool { return status.ContainerID != "" }

func succeeded(status corev1.ContainerStatus) bool {
	return status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
}
