package source

import (
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	helmHook   = "helm.sh/hook"
	helmPolicy = "helm.sh/resource-policy"
)

// isHelmHook reports whether Helm would create the object only to test, delete
// or roll back a release. Delivered with the rest, a clean-up Job would run at once.
func isHelmHook(object map[string]any) bool {
	found := false
	for event := range strings.SplitSeq(manifest.Text(object, "metadata", "annotations", helmHook), ",") {
		switch strings.ToLower(strings.TrimSpace(event)) {
		case "test", "test-success", "test-failure", "pre-delete", "post-delete", "pre-rollback", "post-rollback":
			found = true
		case "":
		default:
			return false
		}
	}
	return found
}

// honourKeepPolicy protects from pruning what Helm would keep, unless the author said otherwise.
func honourKeepPolicy(object map[string]any) {
	annotations := manifest.Map(object, "metadata", "annotations")
	if strings.EqualFold(strings.TrimSpace(manifest.Text(annotations, helmPolicy)), "keep") && annotations[v1alpha1.AnnotationPrune] == nil {
		annotations[v1alpha1.AnnotationPrune] = "false"
	}
}
