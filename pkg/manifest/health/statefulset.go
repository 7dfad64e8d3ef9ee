package health

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// StuckOn reports whether a StatefulSet waits for ever for a pod. Its controller replaces no pod while one is not
// ready, not even that one. So a pod that never became ready stays after its template is corrected or rolled back.
func StuckOn(statefulSet, pod map[string]any) bool {
	strategy := manifest.Map(statefulSet, "spec", "updateStrategy")
	if strategy["type"] == string(appsv1.OnDeleteStatefulSetStrategyType) {
		return false
	}
	status := manifest.Map(statefulSet, "status")
	if status["observedGeneration"] != manifest.Map(statefulSet, "metadata")["generation"] {
		return false
	}
	wanted := manifest.Text(status, "updateRevision")
	has := manifest.Text(pod, "metadata", "labels", appsv1.StatefulSetRevisionLabel)
	if wanted == "" || has == "" || has == wanted {
		return false
	}
	// A pod below the partition is meant to keep the earlier template.
	partition, _ := manifest.Map(strategy, "rollingUpdate")["partition"].(int64)
	if strategy["rollingUpdate"] == nil {
		// The controller then makes the pods below currentReplicas from the earlier template again.
		partition, _ = status["currentReplicas"].(int64)
		if has == manifest.Text(status, "currentRevision") {
			partition = max(partition-1, 0)
		}
	}
	first, _ := manifest.Map(statefulSet, "spec", "ordinals")["start"].(int64)
	return controls(statefulSet, pod) && ordinalOf(pod) >= first+partition && NeverReady(pod)
}

func controls(owner, pod map[string]any) bool {
	return slices.ContainsFunc(manifest.Maps(pod, "metadata", "ownerReferences"), func(reference map[string]any) bool {
		return reference["controller"] == true && reference["uid"] == manifest.Text(owner, "metadata", "uid")
	})
}

// ordinalOf returns -1 for a pod whose name does not end in a number.
func ordinalOf(pod map[string]any) int64 {
	name := manifest.Text(pod, "metadata", "name")
	ordinal, err := strconv.ParseInt(name[strings.LastIndex(name, "-")+1:], 10, 64)
	if err != nil {
		return -1
	}
	return ordinal
}
