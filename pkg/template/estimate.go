package template

import (
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// MatchingWork estimates what it takes to find the objects that some replica rules match, in the bytes of a meter.
func (t *Template) MatchingWork(rules []v1alpha1.ReplicaRule) int {
	return matchWork * t.listed * len(rules)
}

// Matched returns how many objects each replica rule is the first to match, and their weight once they are decoded.
// They include all that Workloads can return.
func (t *Template) Matched(rules []v1alpha1.ReplicaRule) (counts []int, weight int) {
	counts = make([]int, len(rules))
	for _, object := range t.objects[:t.listed] {
		rule := firstRule(rules, object.ID)
		if rule < 0 {
			continue
		}
		path, known := t.scalePath(object.ID.GroupKind(), nil)
		if known && path == nil {
			continue
		}
		counts[rule]++
		weight += manifest.Weigh(object.Body)
	}
	return counts, weight
}
