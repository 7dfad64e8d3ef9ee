package manifest

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// referenceFields has, for each kind that pods need, the fields that name one: the last two keys of their paths.
// An empty key stands for any. Custom kinds that make pods mostly use the same.
var referenceFields = map[schema.GroupKind][][2]string{
	configMap:      {{"configMap", "name"}, {"configMapRef", "name"}, {"configMapKeyRef", "name"}},
	Secret:         {{"secret", "secretName"}, {"secret", "name"}, {"secretRef", "name"}, {"secretKeyRef", "name"}, {"imagePullSecrets", "name"}, {"nodePublishSecretRef", "name"}},
	serviceAccount: {{"", "serviceAccountName"}, {"", "serviceAccount"}},
	Claim:          {{"persistentVolumeClaim", "claimName"}},
}

// NeededByPods reports whether pods refer to objects of the kind, and cannot start without them.
func NeededByPods(kind schema.GroupKind) bool { return referenceFields[kind] != nil }

// Needs reports whether a pod, or an object that has the template of one, needs an object of its own namespace.
func Needs(object map[string]any, needed ID) bool {
	found := false
	eachMap(object["spec"], "spec", func(key string, value map[string]any) {
		found = found || value["optional"] != true && slices.ContainsFunc(referenceFields[needed.GroupKind()], func(field [2]string) bool {
			return (field[0] == "" || field[0] == key) && value[field[1]] == needed.Name
		})
	})
	return found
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
