package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// errNoTarget says that a fault has nothing to act on, so another is drawn.
var errNoTarget = errors.New("the fault has no target")

// step is an edit or a fault.
type step func(context.Context) error

// card is one kind of step. The deck has as many of it as its weight says.
type card struct {
	name   string
	weight int
	take   step
}

func (r *run) cards() []card {
	return []card{
		{"create", 5, r.createBundle}, {"delete", 3, r.deleteBundle}, {"edit", 12, r.editBundle},
		{"move-object", 10, r.moveObject}, {"share-object", 12, r.shareObject},
		{"ship-good", 2, r.shipGood}, {"ship-bad", 6, r.shipBad},
		{"relabel", 11, r.relabel}, {"approve-withdrawals", 3, r.approve},

		{"tamper", 5, r.tamper}, {"delete-object", 5, r.deleteObject}, {"strip-label", 4, r.stripLabel},
		{"plant-foreign", 6, r.plantForeign}, {"evict-foreign", 2, r.evictForeign},

		{"upgrade-app", 24, r.upgradeApp}, {"break-app", 5, r.breakApp}, {"revert-app", 5, r.revertApp},
		{"orphan-app", 3, r.orphanApp}, {"host-secret", 2, r.changeHostSecret},
		{"delete-app-object", 4, r.deleteAppObject}, {"lose-record", 7, r.loseRecord}, {"failback", 9, r.moveHome},

		{"commit", 8, r.commitEdit}, {"commit-flaw", 6, r.commitFlaw}, {"commit-bad-release", 3, r.commitBadRelease},
		{"revert-commit", 4, r.revertCommit}, {"move-file", 2, r.moveFile}, {"move-to-folder", 9, r.moveToOtherFolder},
		{"force-push", 6, r.forcePush}, {"delete-branch", 1, r.deleteBranch},
		{"publish-image", 4, r.publishImage}, {"publish-chart", 3, r.publishChart}, {"publish-decoy", 2, r.publishDecoy},
		{"promote", 7, r.promote},
		{"trouble-git", 5, r.troubleGit}, {"trouble-registry", 3, r.troubleRegistry},
		{"heal-source", 20, r.healSomeSource},

		{"close-gate", 6, r.closeSomeGate}, {"open-gate", 6, r.openSomeGate}, {"approve-app", 16, r.approveForMember},
		{"gated-commit", 2, r.atGate(leftApp, r.commitEdit)},
		{"gated-version", 2, r.atGate(stagingApp, r.publishImage)},
		{"gated-promotion", 2, r.atGate(productionApp, r.promote)},
		{"gated-failback", 2, r.atGate(overflowApp, r.moveHome)},
		{"gated-settings", 3, r.atGate(tunedApp, r.changeSettings)},
		{"gated-host-value", 3, r.atGate(wavesApp, r.changeHostSecret)},
		{"gated-scaling", 3, r.atGate(tunedApp, r.changeShares)},
		{"gated-withdrawal", 3, r.atGate(leavingApp, r.withdrawApp)},
		{"gated-deletion", 1, r.atGate(leavingApp, r.discardApp)},

		{"kill-server", 14, r.killServer}, {"kill-agent", 3, r.killAgent}, {"stop-etcd", 3, r.stopEtcd},
		{"pause-leader", 3, r.pauseLeader}, {"stop-member", 2, r.stopMember}, {"cut-link", 9, r.cutLink},
		{"heal-member", 7, r.healMember}, {"restore", 2, r.restore}, {"gated-restore", 2, r.restoreAtGate},
	}
}

// inject draws one step and takes it.
func (r *run) inject(ctx context.Context) error {
	var deck []card
	for _, c := range r.cards() {
		deck = append(deck, slices.Repeat([]card{c}, c.weight)...)
	}
	for {
		if err := r.take(ctx, pick(r, deck)); !errors.Is(err, errNoTarget) {
			return err
		}
	}
}

// injectNamed takes a step of one kind. It draws again for a while if that has no target, and then passes.
func (r *run) injectNamed(ctx context.Context, name string) error {
	cards := r.cards()
	i := slices.IndexFunc(cards, func(c card) bool { return c.name == name })
	if i < 0 {
		return fmt.Errorf("no kind of step is called %q", name)
	}
	for range 10 {
		if err := r.take(ctx, cards[i]); !errors.Is(err, errNoTarget) {
			return err
		}
	}
	r.note("%s has no target", name)
	return nil
}

func (r *run) take(ctx context.Context, c card) error {
	err := c.take(ctx)
	if !errors.Is(err, errNoTarget) {
		r.taken[c.name]++
	}
	return err
}

// counts returns a line for each name, sorted.
func counts(byName map[string]int) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		fmt.Fprintf(&text, "\n%6d %s", byName[name], name)
	}
	return text.String()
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
