package plan

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// reportUnusedImages stalls a Bundle with an image that its charts have rendered for none of its members.
// Where charts differ by member, only all members together can tell that.
func (d *decision) reportUnusedImages() {
	if len(d.spec.Images) == 0 {
		return
	}
	var unused []string
	for i, m := range d.placed() {
		result := m.last.Result
		if result == nil || m.last.Assignment.Revision != d.stored.Revision {
			return
		}
		if i == 0 {
			unused = slices.Clone(result.UnusedImages)
		}
		unused = slices.DeleteFunc(unused, func(name string) bool { return !slices.Contains(result.UnusedImages, name) })
	}
	if len(unused) > 0 {
		d.problem(v1alpha1.ReasonRenderFailed, "spec.images: %s %s", unused[0], template.UnusedImageAdvice)
	}
}
