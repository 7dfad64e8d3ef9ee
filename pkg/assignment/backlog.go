package assignment

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Backlog says how far the controller has decided. Bundles are decided one by one, so
// the Bundle that drops an object can reach a member before the one that is to take it
// over. The backlog is how the member's worker knows to wait for the second.
type Backlog struct {
	// Taken is when the backlog was drawn up. Every edit that was stored before an
	// earlier decision is either in the workers' assignments or in Undecided.
	Taken Tick
	// Bundles are all that the hub has.
	Bundles sets.Set[manifest.Owner]
	// Undecided are the Bundles whose assignments may be out of date, with what each now wants.
	Undecided map[manifest.Owner]*Wanted
	// Stopped are those among them for which status says that no decision can be made until something changes.
	Stopped sets.Set[manifest.Owner]
	// Lagging has the followers of each ref whose newest commit some of them have not resolved.
	Lagging []Followers
	// Failure, if set, is why no later backlog could be drawn up.
	Failure string
}

// Followers are the Bundles that follow one ref of one repository. One commit can move an object between them.
type Followers struct {
	// Resolved has, for each, the newest commit that it has resolved.
	Resolved map[manifest.Owner]string
	// Behind are those for which that is not known to be the ref's newest.
	Behind []manifest.Owner
	// Paused are those that stay behind on purpose.
	Paused []manifest.Owner
}

// AwaitedBy returns, in any order, the Bundles that may be about to take what one has dropped with its commit.
func (b *Backlog) AwaitedBy(owner manifest.Owner) (awaited []manifest.Owner) {
	for _, followers := range b.Lagging {
		commit := followers.Resolved[owner]
		if commit == "" {
			continue
		}
		others := followers.Behind
		if slices.Contains(followers.Behind, owner) && !slices.Contains(followers.Paused, owner) {
			// Those that are ahead may have skipped its commit, and the newest may have moved the object back.
			others = slices.Collect(maps.Keys(followers.Resolved))
		}
		for _, other := range others {
			if followers.Resolved[other] != commit {
				awaited = append(awaited, other)
			}
		}
	}
	return awaited
}
