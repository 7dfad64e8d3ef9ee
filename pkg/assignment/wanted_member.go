package assignment

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// In returns the set as it is in one member, which goes without some objects and has some of its own.
func (w *Wanted) In(goesWithout func(manifest.ID) bool, own []manifest.ID) *Wanted {
	inMember := *w
	inMember.IDs = slices.DeleteFunc(slices.Clone(w.IDs), goesWithout)
	inMember.IDs = append(inMember.IDs, own...)
	slices.SortFunc(inMember.IDs, byName)
	return &inMember
}
