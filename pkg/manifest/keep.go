package manifest

import "strings"

// AsksToBeKept reports whether a label or an annotation is how another tool is told not to delete an object.
// People who move to Flotilla bring those along, and rely on them.
func AsksToBeKept(key, value string) bool {
	switch key {
	case "kustomize.toolkit.fluxcd.io/prune":
		return strings.EqualFold(value, "disabled")
	case "helm.sh/resource-policy":
		return strings.EqualFold(strings.TrimSpace(value), "keep")
	case "argocd.argoproj.io/sync-options":
		for option := range strings.SplitSeq(value, ",") {
			switch strings.ToLower(strings.TrimSpace(option)) {
			case "prune=false", "prune=confirm", "delete=false", "delete=confirm":
				return true
			}
		}
	}
	return false
}
