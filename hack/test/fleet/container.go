package fleet

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A simulated container behaves as the name of its image says, with any tag. With any other image it works: it runs
// for good in a pod that always restarts it, and otherwise exits with success.
const (
	// BadImage can never be pulled.
	BadImage = "example.invalid/never-starts"
	// ExitingImage runs for about a second and exits with an error, each time that it is started. Without a
	// readiness probe it is Ready for that second. With one it never is.
	ExitingImage = "example.invalid/exits"
	// CrashingImage exits with an error at once. The simulated node never sees it run, and a real one sometimes does.
	CrashingImage = "example.invalid/crashes"
	// FailingImage does the same as CrashingImage. It reads better in a Job.
	FailingImage = "example.invalid/fails"
)

const (
	// exitingLifetime is counted from a start that the API has rounded down to a second.
	exitingLifetime = 1500 * time.Millisecond
	// relistPeriod is how often a kubelet looks at its containers, and so how long a passing state is on show.
	relistPeriod = time.Second
	firstBackOff = 10 * time.Second
	maxBackOff   = 5 * time.Minute

	reasonCreating         = "ContainerCreating"
	reasonInitializing     = "PodInitializing"
	reasonConfigError      = "CreateContainerConfigError"
	reasonPullFailed       = "ErrImagePull"
	reasonPullBackOff      = "ImagePullBackOff"
	reasonCrashLoopBackOff = "CrashLoopBackOff"
)

// container is one container of a pod on the simulated node.
type container struct {
	corev1.Container
	pod *corev1.Pod
	// policy says when the container is restarted. For an init container it differs from the pod's.
	policy corev1.RestartPolicy
	// prepares is set for an init container that has to finish before the next container starts.
	prepares bool
	// lacks says which ConfigMap or Secret of its environment does not exist, if any.
	lacks string
}

// step returns the status that a kubelet would report next. If it is too early for a change, it returns the same
// status and the time of the change. That time is zero if the status will never change.
func (c container) step(status corev1.ContainerStatus, now time.Time) (corev1.ContainerStatus, time.Time) {
	due, change := c.nextChange(status, now)
	if change == nil {
		return status, time.Time{}
	}
	if now.Before(due) {
		return status, due
	}
	change(&status, metav1.NewTime(now))
	return status, time.Time{}
}

// statusChange is one thing that happens to a container.
type statusChange func(status *corev1.ContainerStatus, now metav1.Time)

// nextChange returns what will happen to the container next, and when. The zero time means at once.
func (c container) nextChange(status corev1.ContainerStatus, now time.Time) (time.Time, statusChange) {
	var atOnce time.Time
	state := status.State
	switch {
	case c.hasEnded(status):
		return atOnce, nil
	case status.Image != c.Image && state.Running != nil:
		return atOnce, c.replace
	case status.Image != c.Image:
		return atOnce, c.start
	case state.Running != nil:
		return c.nextWhileRunning(status)
	case state.Terminated != nil && status.RestartCount == 0:
		// A kubelet restarts a container once without backing off.
		return state.Terminated.FinishedAt.Add(relistPeriod), c.start
	case state.Terminated != nil:
		return state.Terminated.FinishedAt.Add(relistPeriod), c.backOff
	case waitsFor(status, reasonCrashLoopBackOff) && status.LastTerminationState.Terminated != nil:
		return status.LastTerminationState.Terminated.FinishedAt.Add(backOffAfter(status.RestartCount)), c.start
	case waitsFor(status, reasonPullFailed):
		last, _ := c.pullsAround(now)
		return last.Add(relistPeriod), c.backOffPulling
	case waitsFor(status, reasonPullBackOff):
		// The pull that is due may have begun a moment ago.
		_, next := c.pullsAround(now.Add(-relistPeriod))
		return next, c.start
	case waitsFor(status, reasonConfigError) && c.lacks != "":
		return now.Add(relistPeriod), c.start
	default:
		return atOnce, c.start
	}
}

func (c container) nextWhileRunning(status corev1.ContainerStatus) (time.Time, statusChange) {
	started := status.State.Running.StartedAt.Time
	switch {
	case c.is(ExitingImage):
		return started.Add(exitingLifetime), exitWith(1)
	case c.policy != corev1.RestartPolicyAlways:
		return started, c.complete
	case !status.Ready:
		return started.Add(c.probeDelay()), passProbes
	default:
		return time.Time{}, nil
	}
}

// pullsAround returns when a kubelet last tried to pull an image that is missing, and when it will try next.
func (c container) pullsAround(now time.Time) (last, next time.Time) {
	next = c.pod.Status.StartTime.Time
	for tries := int32(1); !next.After(now); tries++ {
		last, next = next, next.Add(backOffAfter(tries))
	}
	return last, next
}

// hasEnded tells whether the container has exited and will not be restarted.
func (c container) hasEnded(status corev1.ContainerStatus) bool {
	exit := status.State.Terminated
	if exit == nil || c.policy == corev1.RestartPolicyAlways {
		return false
	}
	return c.policy == corev1.RestartPolicyNever || exit.ExitCode == 0
}

func (c container) start(status *corev1.ContainerStatus, now metav1.Time) {
	status.Image = c.Image
	if c.is(BadImage) {
		wait(status, reasonPullFailed, fmt.Sprintf("failed to pull and unpack image %q: not found", c.Image))
		return
	}
	if c.lacks != "" {
		wait(status, reasonConfigError, c.lacks)
		return
	}
	if status.State.Terminated != nil || status.LastTerminationState.Terminated != nil {
		status.RestartCount++
	}
	rememberExit(status)
	status.ImageID = c.Image
	status.ContainerID = fmt.Sprintf("simulated://%s-%s-%d", c.pod.UID, c.Name, status.RestartCount)
	status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	status.Started = new(c.StartupProbe == nil)
	// This is what lets a container that exits at once pass for healthy: no probe means Ready.
	status.Ready = !c.prepares && c.StartupProbe == nil && c.ReadinessProbe == nil
	if c.exitsUnseen() {
		exitWith(1)(status, now)
	}
}

// replace restarts a running container whose image was changed.
func (c container) replace(status *corev1.ContainerStatus, now metav1.Time) {
	exitWith(0)(status, now)
	c.start(status, now)
}

func (c container) complete(status *corev1.ContainerStatus, now metav1.Time) {
	exitWith(0)(status, now)
	// A kubelet calls an init container ready once it has succeeded.
	status.Ready = c.prepares
}

func (c container) backOff(status *corev1.ContainerStatus, _ metav1.Time) {
	message := fmt.Sprintf("back-off %s restarting failed container=%s pod=%s",
		backOffAfter(status.RestartCount), c.Name, kubeletName(c.pod))
	wait(status, reasonCrashLoopBackOff, message)
}

func (c container) backOffPulling(status *corev1.ContainerStatus, _ metav1.Time) {
	message := fmt.Sprintf("Back-off pulling image %q: %s: %s", c.Image, reasonPullFailed, status.State.Waiting.Message)
	wait(status, reasonPullBackOff, message)
}

// stop ends the container of a pod that is being deleted. A server shuts down cleanly, and a task is cut short.
func (c container) stop(status *corev1.ContainerStatus, now metav1.Time) {
	const terminated, killed = 143, 137
	switch {
	case status.State.Running != nil && c.policy == corev1.RestartPolicyAlways:
		exitWith(0)(status, now)
	case status.State.Running != nil:
		exitWith(terminated)(status, now)
	case status.State.Terminated != nil:
	case status.LastTerminationState.Terminated != nil:
		status.State, status.LastTerminationState = status.LastTerminationState, corev1.ContainerState{}
	default:
		status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			Reason: "ContainerStatusUnknown", ExitCode: killed,
			Message: "The container could not be located when the pod was terminated",
		}}
	}
}

// probeDelay is how long after its start a container that works passes its probes.
func (c container) probeDelay() time.Duration {
	var seconds int32
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
		if probe != nil {
			seconds = max(seconds, probe.InitialDelaySeconds)
		}
	}
	return time.Duration(seconds) * time.Second
}

func (c container) is(image string) bool { return strings.HasPrefix(c.Image, image) }

func (c container) exitsUnseen() bool { return c.is(CrashingImage) || c.is(FailingImage) }

func passProbes(status *corev1.ContainerStatus, _ metav1.Time) {
	status.Started, status.Ready = new(true), true
}

// exitWith ends a running container.
func exitWith(code int32) statusChange {
	return func(status *corev1.ContainerStatus, now metav1.Time) {
		exit := &corev1.ContainerStateTerminated{
			Reason: "Completed", ExitCode: code, ContainerID: status.ContainerID,
			StartedAt: status.State.Running.StartedAt, FinishedAt: now,
		}
		if code != 0 {
			exit.Reason = "Error"
		}
		status.State = corev1.ContainerState{Terminated: exit}
		status.Started, status.Ready = new(false), false
	}
}

func wait(status *corev1.ContainerStatus, reason, message string) {
	rememberExit(status)
	status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	status.Started, status.Ready = new(false), false
}

func rememberExit(status *corev1.ContainerStatus) {
	if status.State.Terminated != nil {
		status.LastTerminationState = status.State
	}
}

func waitsFor(status corev1.ContainerStatus, reason string) bool {
	return status.State.Waiting != nil && status.State.Waiting.Reason == reason
}

// backOffAfter is how long a kubelet waits before it restarts a container that it has restarted so many times.
func backOffAfter(restarts int32) time.Duration {
	delay := firstBackOff
	for range restarts - 1 {
		delay = min(2*delay, maxBackOff)
	}
	return delay
}

// kubeletName is how a kubelet names a pod in its messages.
func kubeletName(pod *corev1.Pod) string {
	return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
}
