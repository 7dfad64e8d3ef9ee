package apply

import (
	"context"
	"slices"
)

// pruner decides when the objects that the Bundle no longer lists may go.
type pruner struct {
	*scope
	roster      *roster
	ledger      *ledger
	inventory   *inventory
	limit       *pruneLimit
	holders     *holders
	sweeper     *sweeper
	remover     *remover
	uninstaller *uninstaller
}

// prune removes what the owner has in the member beyond the assignment, and returns what is left.
// Until all that is assigned is applied, it only makes room for that, and notes a hold,
// which must be stored before a restart can blur it.
func (p *pruner) prune(ctx context.Context, applied bool) []finding {
	if !applied && !p.limit.applies() && !slices.ContainsFunc(p.roster.tasks, (*task).mayHaveHolder) {
		return nil
	}
	dropped, leftovers := p.inventory.dropped(ctx)
	leftovers = append(leftovers, p.heldDropped(dropped)...)
	if len(leftovers) == 0 {
		leftovers = p.limit.check(dropped)
	}
	switch {
	case !applied && len(leftovers) == 0:
		p.holders.makeRoom(ctx, dropped)
		return nil
	case !applied && p.limit.hold == nil:
		return nil
	case len(leftovers) > 0 && !p.Orphan:
		if p.limit.hold != nil {
			p.holders.blameHold()
		}
		return leftovers
	}
	if p.Orphan && p.Recorded && len(dropped) > 0 {
		p.uninstaller.abandonRecord(ctx, dropped)
	}
	if p.Record == nil {
		return append(leftovers, p.remover.removeInOrder(ctx, dropped)...)
	}
	leftovers = append(p.sweeper.sweep(ctx), p.uninstaller.remove(ctx, dropped)...)
	if len(leftovers) > 0 {
		return leftovers
	}
	if err := p.ledger.forgetLeftByHelm(ctx); err != nil {
		return p.uninstaller.recordInTheWay(err)
	}
	return nil
}
