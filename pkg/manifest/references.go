package manifest

import (
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// referenceFields lists, for each kind that pods need, the fields that name an object of that kind. A field is given
// as the last two keys of its path, and an empty key matches any. Custom kinds that make pods mostly use these fields.
var referenceFields = map[schema.GroupKind][][2]string{
	configMap: {{"configMap", "name"}, {"configMapRef", "name"}, {"configMapKeyRef", "name"}},
	Secret: {
		{"secret", "secretName"}, {"secret", "name"}, {"secretRef", "name"}, {"secretKeyRef", "name"},
		{"imagePullSecrets", "name"}, {"nodePublishSecretRef", "name"},
	},
	serviceAccount: {{"", "serviceAccountName"}, {"", "serviceAccount"}},
	Claim:          {{"persistentVolumeClaim", "claimName"}},
}

// NeededByPods reports whether pods refer to objects of the kind, and cannot start without them.
func NeededByPods(kind schema.GroupKind) bool { return referenceFields[kind] != nil }

// Needs reports whether a pod, or an object that has the template of one, needs an object of its own namespace.
func Needs(object map[string]any, needed ID) bool {
	found := false
	eachMap(object["spec"], "spec", func(key string, value map[string]any) {
		if found || value["optional"] == true {
			return
		}
		found = slices.ContainsFunc(referenceFields[needed.GroupKind()], func(field [2]string) bool {
			return (field[0] == "" || field[0] == key) && value[field[1]] == needed.Name
		})
	})
	return found
}

// Configuration returns, sorted, the ConfigMaps and Secrets that the containers of a workload in the namespace read.
// A Secret for pulling images is not among them, because running pods have no more use for it.
func Configuration(workload map[string]any, namespace string) []ID {
	var ids []ID
	eachMap(workload["spec"], "spec", func(key string, value map[string]any) {
		for _, kind := range []schema.GroupKind{configMap, Secret} {
			for _, field := range referenceFields[kind] {
				name := Text(value, field[1])
				if field[0] == key && key != "imagePullSecrets" && name != "" {
					ids = append(ids, ID{Kind: kind.Kind, Namespace: namespace, Name: name})
				}
			}
		}
	})
	slices.SortFunc(ids, ID.Compare)
	return slices.Compact(ids)
}

// Rolls reports whether objects of the kind replace their pods when their pod template changes.
func Rolls(kind schema.GroupKind) bool {
	return kind.Group == "apps" && (kind.Kind == "Deployment" || kind.Kind == "StatefulSet" || kind.Kind == "DaemonSet")
}

// TemplateSource returns the object whose pod template a Rollout, given as JSON, runs by its workloadRef.
func TemplateSource(rollout ID, body []byte) (ID, bool) {
	if rollout.GroupKind() != Rollout {
		return ID{}, false
	}
	reference := gjson.GetBytes(body, "spec.workloadRef")
	kind := schema.FromAPIVersionAndKind(reference.Get("apiVersion").Str, reference.Get("kind").Str)
	source := ID{Group: kind.Group, Kind: kind.Kind, Namespace: rollout.Namespace, Name: reference.Get("name").Str}
	return source, reference.Exists()
}

// Annotations returns the annotations of an object. It adds an empty map to an object that has none.
func Annotations(object map[string]any) map[string]any {
	return ensureMap(ensureMap(object, "metadata"), "annotations")
}

// PodAnnotations is Annotations for a workload's pod template.
func PodAnnotations(workload map[string]any) map[string]any {
	return Annotations(ensureMap(ensureMap(workload, "spec"), "template"))
}

// eachMap visits all maps in a value, each with the key that it, or the list that it is in, lies under.
func eachMap(value any, key string, visit func(key string, value map[string]any)) {
	switch value := value.(type) {
	case map[string]any:
		visit(key, value)
		for key, child := range value {
			eachMap(child, key, visit)
		}
	case []any:
		for _, item := range value {
			eachMap(item, key, visit)
		}
	}
}
