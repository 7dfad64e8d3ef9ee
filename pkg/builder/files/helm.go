package files

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const helmPolicy = "helm.sh/resource-policy"

// isHelmHook reports whether Helm would create the object only to test, delete
// or roll back a release. Delivered with the rest, a clean-up Job would run at once.
func isHelmHook(object map[string]any) bool {
	found := false
	events := manifest.Text(object, "metadata", "annotations", manifest.HelmHook)
	for event := range strings.SplitSeq(events, ",") {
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
	policy := strings.TrimSpace(manifest.Text(annotations, helmPolicy))
	if strings.EqualFold(policy, "keep") && annotations[v1alpha1.AnnotationPrune] == nil {
		annotations[v1alpha1.AnnotationPrune] = "false"
	}
}

// helmPreamble is what some releases of Helm print before the YAML of a chart from a registry.
var helmPreamble = regexp.MustCompile(`\A((Pulled|Digest): \S+\n)+`)

// withoutHelmPreamble leaves empty lines in its place, so that errors have the right line numbers.
func withoutHelmPreamble(text []byte) []byte {
	return helmPreamble.ReplaceAllFunc(text, func(lines []byte) []byte {
		newline := []byte("\n")
		return bytes.Repeat(newline, bytes.Count(lines, newline))
	})
}
