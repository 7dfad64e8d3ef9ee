package chaos

import (
	"context"
	"errors"
)

// errNoTarget says that a fault has nothing to act on and has done nothing, so another is drawn.
var errNoTarget = errors.New("the fault has no target")

// inject draws one fault and carries it out.
func (r *run) inject(ctx context.Context) error {
	var deck []func(context.Context) error
	for _, fault := range []struct {
		weight int
		inject func(context.Context) error
	}{
		{5, r.createBundle}, {3, r.deleteBundle}, {14, r.editBundle}, {10, r.moveObject}, {12, r.shareObject},
		{2, r.shipGood}, {6, r.shipBad}, {11, r.relabel}, {3, r.approve},
		{5, r.tamper}, {5, r.deleteObject}, {4, r.stripLabel}, {6, r.plantForeign}, {2, r.evictForeign},
		{10, r.killServer}, {2, r.stopMember}, {7, r.cutLink}, {5, r.healMember},
		{22, r.upgradeApp}, {5, r.breakApp}, {5, r.revertApp}, {3, r.orphanApp}, {3, r.changeHostSecret}, {4, r.deleteAppObject},
		{7, r.closeGate}, {4, r.openSomeGate}, {10, r.approveForMember}, {3, r.killAgent}, {3, r.stopEtcd}, {2, r.restore},
	} {
		for range fault.weight {
			deck = append(deck, fault.inject)
		}
	}
	if len(r.fleet.Servers) > 1 {
		deck = append(deck, r.pauseLeader, r.pauseLeader, r.pauseLeader)
	}
	for {
		if err := pick(r, deck)(ctx); !errors.Is(err, errNoTarget) {
			return err
		}
	}
}

// pick returns one of the choices, or the zero value if there are none.
func pick[T any](r *run, choices []T) (chosen T) {
	if draw := r.rand.Uint64(); len(choices) > 0 {
		chosen = choices[draw%uint64(len(choices))]
	}
	return chosen
}

func (r *run) oneIn(n int) bool { return r.rand.IntN(n) == 0 }

func (r *run) next() int {
	r.serial++
	return r.serial
}
