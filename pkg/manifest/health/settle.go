package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// A kubelet calls a container with no readiness probe ready from the moment that it starts, each time it restarts.
// So the status of its workload cannot tell a container that runs from one that exits at once. Only time can.

// MustSettle reports whether an object that is judged Ready may owe that to containers that have only just started.
func (c *Checks) MustSettle(kind schema.GroupKind, object map[string]any) bool {
	if _, custom := c.lookup(kind); custom {
		return false
	}
	spec := manifest.Map(object, "spec")
	if kind == manifest.Pod {
		return manifest.Text(object, "status", "phase") == "Running" && len(unprobedContainers(spec)) > 0
	}
	if kind == manifest.Job || !RunsPods(kind) || spec["replicas"] == int64(0) {
		return false
	}
	if seconds, _ := spec["minReadySeconds"].(int64); seconds > 0 {
		return false
	}
	// A Rollout with workloadRef has no template of its own, so only its pods can tell.
	return spec["workloadRef"] != nil || len(unprobedContainers(manifest.Map(spec, "template", "spec"))) > 0
}

// unprobedContainers returns the names of the containers that keep running and have no readiness probe.
func unprobedContainers(podSpec map[string]any) []string {
	sidecars := slices.DeleteFunc(manifest.Maps(podSpec, "initContainers"), func(container map[string]any) bool {
		return container["restartPolicy"] != "Always"
	})
	var names []string
	for _, container := range slices.Concat(manifest.Maps(podSpec, "containers"), sidecars) {
		if container["readinessProbe"] == nil {
			names = append(names, manifest.Text(container, "name"))
		}
	}
	return names
}

// Runs describes the containers with no readiness probe in some pods.
type Runs struct {
	// Key is the same at two times only if no container has started in between. It is empty if there is none.
	Key string
	// AllRunning is false if one of them has exited, or has yet to start.
	AllRunning bool
	// LatestStart is by the clock of a node.
	LatestStart time.Time
}

// RunsOf returns the runs of some pods. It leaves out those that have ended, as by eviction, and wait to be collected.
func RunsOf(pods []map[string]any) Runs {
	runs := Runs{AllRunning: true}
	var keys []string
	for _, pod := range pods {
		if hasEnded(pod) {
			continue
		}
		unprobed := unprobedContainers(manifest.Map(pod, "spec"))
		for _, container := range containerStatuses(pod) {
			name := manifest.Text(container, "name")
			if !slices.Contains(unprobed, name) {
				continue
			}
			uid := manifest.Text(pod, "metadata", "uid")
			keys = append(keys, fmt.Sprint(uid, "/", name, "/", container["restartCount"]))
			if manifest.Map(container, "state", "running") == nil {
				runs.AllRunning = false
			}
			if started := timeAt(container, "state", "running", "startedAt"); started.After(runs.LatestStart) {
				runs.LatestStart = started
			}
		}
	}
	slices.Sort(keys)
	runs.Key = strings.Join(keys, " ")
	return runs
}

func hasEnded(pod map[string]any) bool {
	phase := manifest.Text(pod, "status", "phase")
	return phase == "Succeeded" || phase == "Failed"
}

func containerStatuses(pod map[string]any) []map[string]any {
	return slices.Concat(
		manifest.Maps(pod, "status", "initContainerStatuses"),
		manifest.Maps(pod, "status", "containerStatuses"),
	)
}

// timeAt returns the time in a field, or zero.
func timeAt(object map[string]any, path ...string) time.Time {
	at, _ := time.Parse(time.RFC3339, manifest.Text(object, path...))
	return at
}
