package template

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const defaultProtocol = "TCP"

// directives are the keys that instruct a strategic merge.
var directives = []string{"$patch", "$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"}

// podSpecPaths are where a Pod, a workload and a CronJob have the spec of their pods.
var podSpecPaths = [][]string{
	{"spec"},
	{"spec", "template", "spec"},
	{"spec", "jobTemplate", "spec", "template", "spec"},
}

// applyStrategicPatch patches an object of a built-in kind. It may change both the object and the patch.
func applyStrategicPatch(kind schema.GroupVersionKind, object, patch map[string]any) (map[string]any, error) {
	typed, err := manifest.Scheme().New(kind)
	if err != nil {
		return nil, err
	}
	qualifyPorts(portLists(object), portLists(patch))
	patched, err := strategicpatch.StrategicMergeMapPatch(object, patch, typed)
	if err != nil {
		return nil, err
	}
	unqualifyPorts(portLists(patched))
	return patched, nil
}

// findDirective returns a key that a merge patch would deliver as data, although it was meant as an instruction.
func findDirective(value any) string {
	var children []any
	switch value := value.(type) {
	case []any:
		children = value
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name, _, _ := strings.Cut(key, "/")
			if slices.Contains(directives, name) {
				return name
			}
			children = append(children, value[key])
		}
	}
	for _, child := range children {
		if directive := findDirective(child); directive != "" {
			return directive
		}
	}
	return ""
}

// portList names a list of ports within an object.
type portList struct {
	container string
	mergeKey  string
}

// portLists finds the ports of a Service and of the containers of a workload.
func portLists(object map[string]any) map[portList][]map[string]any {
	lists := map[portList][]map[string]any{{mergeKey: "port"}: manifest.Maps(object, "spec", "ports")}
	for _, path := range podSpecPaths {
		pod := manifest.Map(object, path...)
		containers := slices.Concat(manifest.Maps(pod, "containers"), manifest.Maps(pod, "initContainers"))
		for _, container := range containers {
			list := portList{container: manifest.Text(container, "name"), mergeKey: "containerPort"}
			lists[list] = manifest.Maps(container, "ports")
		}
	}
	return lists
}

// qualifyPorts makes the protocol part of the merge key, as in "53/UDP". The
// patch schema merges ports by number alone, so a patch for port 53 over TCP
// would land on port 53 over UDP.
func qualifyPorts(object, patch map[portList][]map[string]any) {
	qualify := func(port map[string]any, mergeKey, protocol string) {
		number, isNumber := port[mergeKey].(int64)
		if isNumber && protocol != defaultProtocol {
			port[mergeKey] = fmt.Sprintf("%d/%s", number, protocol)
		}
	}
	for list, ports := range patch {
		for _, port := range ports {
			qualify(port, list.mergeKey, intendedProtocol(port, object[list], list.mergeKey))
		}
	}
	for list, ports := range object {
		for _, port := range ports {
			qualify(port, list.mergeKey, protocolOf(port))
		}
	}
}

// intendedProtocol returns the protocol of the existing port that a port in a patch refers to.
func intendedProtocol(port map[string]any, existing []map[string]any, mergeKey string) string {
	number, _ := port[mergeKey].(int64)
	name := manifest.Text(port, "name")
	var namesakes []map[string]any
	for _, other := range existing {
		if other[mergeKey] != number {
			continue
		}
		if name != "" && manifest.Text(other, "name") == name {
			return protocolOf(other)
		}
		namesakes = append(namesakes, other)
	}
	if len(namesakes) == 1 && port["protocol"] == nil {
		return protocolOf(namesakes[0])
	}
	return protocolOf(port)
}

func protocolOf(port map[string]any) string {
	return cmp.Or(manifest.Text(port, "protocol"), defaultProtocol)
}

// unqualifyPorts undoes qualifyPorts.
func unqualifyPorts(lists map[portList][]map[string]any) {
	for list, ports := range lists {
		for _, port := range ports {
			text, _, qualified := strings.Cut(manifest.Text(port, list.mergeKey), "/")
			number, err := strconv.ParseInt(text, 10, 64)
			if qualified && err == nil {
				port[list.mergeKey] = number
			}
		}
	}
}
