package rollout

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Cycle returns a shortest chain of dependencies that leads from start back to
// start, or nil. The chain begins with start and does not repeat it.
func Cycle(start manifest.Owner, dependencies func(manifest.Owner) []manifest.Owner) []manifest.Owner {
	reachedFrom := map[manifest.Owner]manifest.Owner{}
	for queue := []manifest.Owner{start}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		for _, next := range dependencies(at) {
			if next == start {
				chain := []manifest.Owner{at}
				for at != start {
					at = reachedFrom[at]
					chain = append(chain, at)
				}
				slices.Reverse(chain)
				return chain
			}
			if _, seen := reachedFrom[next]; !seen {
				reachedFrom[next] = at
				queue = append(queue, next)
			}
		}
	}
	return nil
}
