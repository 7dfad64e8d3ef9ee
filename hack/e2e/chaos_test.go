package e2e

import (
	"flag"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/chaos"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 2, "the seed of the chaos run")
	chaosFaults = flag.Int("chaos.faults", 40, "the number of faults in the chaos run")
)

func TestChaosLeavesMembersAsDeclared(t *testing.T) {
	t.Logf("SEED=%d FAULTS=%d", *chaosSeed, *chaosFaults)
	options := chaos.Options{Seed: *chaosSeed, Faults: *chaosFaults, Namespace: shared.namespace(t), Log: t.Logf}
	must(t, chaos.Run(t.Context(), shared.Fleet, options))
}
