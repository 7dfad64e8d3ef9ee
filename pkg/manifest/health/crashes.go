package health

import (
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// briefRun is how soon a container must exit for its run to count as a failure to start.
	briefRun = 30 * time.Second
	// longestBackOff is how long a kubelet waits at most before it starts a container again.
	longestBackOff = 5 * time.Minute
)

const keepsExiting = "a container keeps exiting"

// ranBriefly reports whether the last run of a container that has ended was brief.
func ranBriefly(container map[string]any) bool {
	exit := lastExit(container)
	return exit != nil && timeAt(exit, "finishedAt").Sub(timeAt(exit, "startedAt")) < briefRun
}

func lastExit(container map[string]any) map[string]any {
	if exit := manifest.Map(container, "state", "terminated"); exit != nil {
		return exit
	}
	return manifest.Map(container, "lastState", "terminated")
}

// crashLoops reports whether a container of a pod keeps exiting. The answer is the same wherever the kubelet is in
// its cycle of starting the container, seeing it exit and backing off, unless it calls the container ready.
func crashLoops(pod map[string]any) bool {
	return !hasEnded(pod) && slices.ContainsFunc(containerStatuses(pod), func(container map[string]any) bool {
		restarts, _ := container["restartCount"].(int64)
		switch {
		case container["ready"] == true:
			return false
		case manifest.Text(container, "state", "waiting", "reason") == "CrashLoopBackOff":
			return true
		case manifest.Map(container, "state", "terminated") != nil:
			return restarts >= 1
		}
		// A kubelet starts a container again at once after its first exit, and backs off only after the second.
		return restarts >= 2 && ranBriefly(container)
	})
}

// JudgeReadyPod returns the verdict on a pod that its kubelet calls ready.
// It has Failed if that is only because a container that keeps exiting has just started again.
func JudgeReadyPod(pod map[string]any, now time.Time) Verdict {
	betweenCrashes := slices.ContainsFunc(containerStatuses(pod), func(container map[string]any) bool {
		restarts, _ := container["restartCount"].(int64)
		started := timeAt(container, "state", "running", "startedAt")
		return restarts >= 2 && ranBriefly(container) && now.Sub(started) < briefRun
	})
	if betweenCrashes {
		return Verdict{State: Failed, Message: keepsExiting}
	}
	return Verdict{}
}

// NeverReady reports whether a pod is not ready, and shows no sign of ever having been so for more than a moment.
func NeverReady(pod map[string]any) bool {
	ready := condition(pod, "Ready")
	if ready["status"] == "True" {
		return false
	}
	// A kubelet writes the condition as it takes the pod, and both times have whole seconds.
	taken := timeAt(pod, "status", "startTime")
	unreadySince := timeAt(ready, "lastTransitionTime")
	if taken.IsZero() || unreadySince.Sub(taken) <= 2*time.Second {
		return true
	}
	// Otherwise its life must be no longer than the brief runs of one container account for.
	return slices.ContainsFunc(containerStatuses(pod), func(container map[string]any) bool {
		restarts, _ := container["restartCount"].(int64)
		crashing := time.Duration(restarts+1) * (briefRun + longestBackOff)
		return restarts >= 1 && ranBriefly(container) && unreadySince.Sub(taken) <= crashing
	})
}
