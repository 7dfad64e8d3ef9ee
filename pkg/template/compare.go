package template

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// ChangedSince returns those of a member's divided workloads that differ from what an earlier template gives it.
// A template that is nil, or does not render, counts as having none. The caller must check the meter afterwards.
func (t *Template) ChangedSince(
	earlier *Template, meter *budget.Meter, member Member, shares []Share, scale map[schema.GroupKind]manifest.Pointer,
) sets.Set[manifest.ID] {
	hashesOf := func(t *Template) map[manifest.ID]string {
		if t == nil {
			return nil
		}
		objects, _ := t.Generic().Render(meter, member, shares, scale)
		hashes := map[manifest.ID]string{}
		for _, object := range objects {
			hashes[object.ID] = object.Hash
		}
		return hashes
	}
	before, after := hashesOf(earlier), hashesOf(t)
	changed := sets.New[manifest.ID]()
	for _, share := range shares {
		id := manifest.ID(share.ObjectReference)
		if before[id] != after[id] {
			changed.Insert(id)
		}
	}
	return changed
}
