package bundle

import (
	"context"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
)

// Peers implements dispatch.Bundles.
func (c *Controller) Peers(member string) delivery.Peers { return peers{c, member} }

// peers tells one Bundle in a member what the others want there. It goes by the
// specs as well as by the plans, so the order in which Bundles are reconciled,
// after a restart above all, cannot turn a hand-over into a deletion.
type peers struct {
	*Controller
	member string
}

// intent is what one Bundle wants in the member.
type intent struct {
	wishes   plan.Wishes
	deleting bool
	// planned is true if assignment follows from the latest spec.
	planned    bool
	assignment *plan.Assignment
	// fleetEdition is that of the members that the assignment was decided on.
	fleetEdition uint64
}

func (p peers) intent(owner manifest.Owner) (intent, bool) {
	p.catalog.mu.RLock()
	e := p.catalog.entries[owner]
	if e == nil {
		p.catalog.mu.RUnlock()
		return intent{}, false
	}
	i := intent{wishes: e.wishes, deleting: e.bundle.DeletionTimestamp != nil, planned: e.assigned == e.bundle.Generation, fleetEdition: e.fleetEdition}
	p.catalog.mu.RUnlock()
	i.assignment = p.dispatcher.Assignment(owner, p.member)
	return i, true
}

// Claim implements delivery.Peers.
func (p peers) Claim(owner manifest.Owner, id manifest.ID) delivery.Claim {
	switch i, known := p.intent(owner); {
	case !known:
		return delivery.ClaimUnknown
	case !i.planned || i.assignment == nil || !i.assignment.Remove && i.wishes.Names(id):
		return delivery.ClaimKept
	default:
		return i.assignment.Claim(id)
	}
}

// CatchUp implements delivery.Peers. Only a Bundle can have an heir of the other kind.
func (p peers) CatchUp(ctx context.Context, owner manifest.Owner) error {
	if !owner.Namespaced() {
		return nil
	}
	return p.catchUp.await(ctx)
}

// Heir implements delivery.Peers.
func (p peers) Heir(owner manifest.Owner, id manifest.ID) (manifest.Owner, bool) {
	named := manifest.ID{Group: id.Group, Kind: id.Kind, Name: id.Name}
	selected := manifest.ID{Group: id.Group, Kind: id.Kind}
	candidates := slices.Concat(p.catalog.concerned(topic{object: named}), p.catalog.concerned(topic{object: selected}))
	slices.SortFunc(candidates, manifest.Owner.Compare)
	for _, candidate := range candidates {
		if candidate == owner || !delivery.MayInherit(candidate, owner) {
			continue
		}
		i, known := p.intent(candidate)
		if known && !i.inherits(id) && p.fleet.changedSince(i.fleetEdition, p.member) {
			// The change that takes the member from the owner may be about to give it to the candidate.
			i.planned = false
			p.decisions.Add(candidate)
		}
		if known && i.inherits(id) {
			p.dispatcher.Nudge(p.member, candidate)
			return candidate, true
		}
	}
	return manifest.Owner{}, false
}

func (i intent) inherits(id manifest.ID) bool {
	a := i.assignment
	switch {
	case i.deleting || i.planned && a == nil:
		return false
	case i.planned && !a.Placed:
		// One whose withdrawal waits gets no later revision, but still delivers the one that it has.
		return a.Template != nil && a.Template.Lists(id)
	case i.wishes.Names(id):
		return true
	case i.planned && a.Template != nil:
		return a.Template.Lists(id)
	}
	return i.wishes.MaySelect(id)
}
