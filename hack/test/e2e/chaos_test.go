package e2e

import (
	"errors"
	"flag"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/chaos"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 2, "the seed of the chaos run")
	chaosFaults = flag.Int("chaos.faults", 40, "the number of faults in the chaos run")
	chaosSteps  = flag.String("chaos.steps", "", "kinds of step, with spaces between them, to take in turn in place of random ones")
)

func TestChaosLeavesMembersAsDeclared(t *testing.T) {
	t.Logf("SEED=%d FAULTS=%d", *chaosSeed, *chaosFaults)
	// The hub is the run's own, because its data gets lost. An odd seed gives it two replicas and an external etcd.
	h := newHub(t, fleet.Options{
		Borrow: shared.Members, NoJoin: true, Replicas: 1 + int(*chaosSeed%2),
		// The fleet's balancer drops a replica as soon as that is stopped, so there is nothing to wait for.
		ServerArgs: []string{"--shutdown-delay-duration=0"},
	})
	_, err := h.JoinByAgent(t.Context(), h.Members[0])
	must(t, errors.Join(err, h.Join(t.Context(), h.Members[1]), h.Join(t.Context(), h.Members[2])))
	must(t, chaos.Run(t.Context(), h.Fleet, chaos.Options{
		Seed: *chaosSeed, Faults: *chaosFaults, Steps: strings.Fields(*chaosSteps), Namespace: h.namespace(t), Log: t.Logf,
	}))
	for _, member := range shared.Members {
		shared.waitMember(t, member.Name, v1alpha1.ReasonConnected)
	}
}
