package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// history is a random fleet, with the rules that each decision about it must keep.
type history struct {
	*movingWorld
	random *rand.Rand
	// log has what has happened so far.
	log []string
	// mustRun is how many replicas must go on running until the next event.
	mustRun int32
}

// most is the max of the members with weights.
const most = 6

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{random: rand.New(rand.NewPCG(seed, 0))}
	sites := make([]string, 3+h.random.IntN(4))
	for i := range sites {
		sites[i] = fmt.Sprintf("%s:%d", []string{"own", "cloud", "other"}[h.random.IntN(3)], h.random.IntN(12))
	}
	strategy := []v1alpha1.ReplicaStrategy{byCapacity, byWeight}[seed%2]
	h.movingWorld = newMovingWorld(t, strategy, h.random.Int32N(20), sites...)
	for i := 0; strategy == byWeight && i < len(sites); i++ {
		h.Bundle.Spec.Replicas[0].Weights = append(h.Bundle.Spec.Replicas[0].Weights, v1alpha1.ReplicaWeight{
			MemberSelector: on(h.clusters[i].Name), Weight: new(1 + h.random.Int32N(3)), Max: new(int32(most)),
		})
	}
	h.log = []string{fmt.Sprint(strategy, " ", h.total, " ", sites)}
	h.observe = h.check
	return h
}

func (h *history) fail(format string, arguments ...any) {
	h.t.Helper()
	h.t.Fatalf("%s\nafter %q\nfrom %s", fmt.Sprintf(format, arguments...), h.log, h.Bundle.Status.String())
}

// happen makes one random change, and lets some time go by.
func (h *history) happen() {
	i := h.random.IntN(len(h.clusters))
	s := h.sites[h.clusters[i].Name]
	events := []struct {
		name string
		do   func()
	}{
		{"scale", func() { h.scaleTo(h.random.Int32N(20)) }},
		{"room", func() { s.room = h.random.Int32N(12) }},
		{"room", func() { s.room = h.random.Int32N(12) }},
		{"hidden bound", func() { s.hidden = h.random.Int32N(6) }},
		{"slow or fast", func() { s.slow = !s.slow }},
		{"dark", func() { h.alter(i, h.goesDark) }},
		{"back", func() { h.alter(i, h.comesBack) }},
		{"back", func() { h.alter(i, h.comesBack) }},
		{"freeze", func() { h.alter(i, h.frozenFor(20*time.Minute)) }},
		{"freeze in a hand-over", h.freezeKeepers},
		{"maintenance", func() { h.alter(i, inMaintenance(!h.clusters[i].Spec.Maintenance)) }},
		{"rebalance", h.rebalance},
		{"restart", func() { h.Deliveries = nil }},
	}
	event := events[h.random.IntN(len(events))]
	event.do()
	length := time.Duration(h.random.IntN(13)) * time.Minute
	h.log = append(h.log, fmt.Sprintf("%s m%d (%d %+v) %s", event.name, i, h.total, s.room, length))
	// Answers are about the members as they are now.
	h.Answers = nil

	h.mustRun = 0
	for _, entry := range h.Bundle.Status.Clusters {
		s := h.sites[entry.Name]
		s.running = min(s.running, s.scheduled())
		if entry.Placement == v1alpha1.PlacementPlaced {
			h.mustRun += min(s.running, shareIn(&entry))
		}
	}
	h.pass(length)
	h.log = append(h.log, h.assigned())
}

// freezeKeepers closes the gates of the members that keep replicas, and lets the others become Ready.
func (h *history) freezeKeepers() {
	for i, cluster := range h.clusters {
		h.sites[cluster.Name].slow = false
		if keepsReplicas(placedEntry(&h.Bundle.Status, cluster.Name)) {
			h.alter(i, h.frozenFor(20*time.Minute))
		}
	}
}

func shareIn(entry *v1alpha1.ClusterStatus) int32 {
	if entry == nil || len(entry.Replicas) == 0 {
		return 0
	}
	return entry.Replicas[0].Replicas
}

func placedTotal(status *v1alpha1.BundleStatus) (total int32) {
	for i := range status.Clusters {
		total += shareIn(placedEntry(status, status.Clusters[i].Name))
	}
	return total
}

func (h *history) check(in Input, p *Plan) {
	h.checkRestart(in, p)
	h.checkTotal(&in.Bundle.Status, p)
	h.checkGates(&in.Bundle.Status, &p.Status)
	h.checkRunning(&in.Bundle.Status, p)
}

// checkRestart decides again, from the status as it is stored.
func (h *history) checkRestart(in Input, p *Plan) {
	stored, err := in.Bundle.Marshal()
	in.Bundle = &v1alpha1.Bundle{}
	if err == nil {
		err = in.Bundle.Unmarshal(stored)
	}
	if err != nil {
		h.t.Fatal(err)
	}
	again, err := Decide(in)
	if err != nil {
		h.fail("after a restart: %v", err)
	}
	first, _ := p.Status.Marshal()
	second, _ := again.Status.Marshal()
	if !slices.Equal(first, second) {
		h.fail("a restart decides otherwise: %s", cmp.Diff(p.Status, again.Status))
	}
}

// checkTotal holds unless members wait on other revisions or shares, or status says that replicas do not fit.
func (h *history) checkTotal(before *v1alpha1.BundleStatus, p *Plan) {
	for _, entry := range p.Status.Clusters {
		if entry.Gate != nil || entry.Revision != before.Revision || entry.Maintenance != "" {
			return
		}
	}
	total := placedTotal(&p.Status)
	saysSo := slices.ContainsFunc(p.Problems, func(p Problem) bool { return p.Reason == v1alpha1.ReasonReplicasDoNotFit })
	isTimed := func(m *placement.Member) bool { return m.Changes != nil && !m.Ready }
	if slices.ContainsFunc(h.Fleet.Members(), isTimed) {
		// The gate of a member that is down is closed, and does not say so.
		return
	}
	if total > h.total || total < h.total && !saysSo {
		h.fail("the shares sum to %d of %d: %s", total, h.total, p.Status.String())
	}
}

// checkGates lets a share change in a freeze only for a failover or for maintenance.
func (h *history) checkGates(before, after *v1alpha1.BundleStatus) {
	for _, entry := range slices.Concat(before.Clusters, after.Clusters) {
		if entry.Placement == v1alpha1.PlacementFailedOver || entry.Maintenance != "" {
			return
		}
	}
	for _, m := range h.Fleet.Members() {
		frozen := m.Changes != nil && m.Changes.ClosedAt(h.Now).Reason != ""
		was, is := Entry(before, m.Name), Entry(after, m.Name)
		sameContent := was != nil && was.Revision == is.Revision
		if frozen && sameContent && keepsReplicas(was) && toRun(is.Replicas[0]).Replicas < toRun(was.Replicas[0]).Replicas {
			h.fail("%s ends a hand-over in a freeze", m.Name)
		}
		if frozen && sameContent && shareIn(was) != shareIn(is) {
			h.fail("the share of %s goes from %d to %d in a freeze", m.Name, shareIn(was), shareIn(is))
		}
	}
}

// checkRunning lets no move leave fewer replicas running than there were.
func (h *history) checkRunning(before *v1alpha1.BundleStatus, p *Plan) {
	if placedTotal(before) > h.total {
		// There are too many, and those that go need not be the ones that do not run.
		h.mustRun = 0
	}
	var running int32
	for _, a := range p.Assignments {
		for _, share := range a.Divided().Shares {
			running += min(h.sites[a.Member.Name].running, share.Replicas)
		}
	}
	if running < min(h.mustRun, h.total) {
		h.fail("only %d of %d replicas go on running: %s", running, h.mustRun, p.Status.String())
	}
}

// heal ends all trouble but the lack of room, and waits for longer than anything takes to move.
func (h *history) heal() {
	for i, cluster := range h.clusters {
		h.sites[cluster.Name].slow = false
		h.alter(i, func(c *v1alpha1.MemberCluster) {
			c.Spec = v1alpha1.MemberClusterSpec{}
			h.comesBack(c)
		})
	}
	h.log = append(h.log, "heal")
	h.mustRun = 0
	h.pass(5 * failbackAfter)
}

// checkOrder fails if a member could take more while one of a later group has any.
func (h *history) checkOrder() {
	groups, _ := placement.NewGroups(h.Bundle.Spec.Placement.Preferences)
	last := 0
	for _, m := range h.Fleet.Members() {
		if h.sites[m.Name].assigned > 0 {
			last = max(last, groups.Of(m))
		}
	}
	for _, m := range h.Fleet.Members() {
		s := h.sites[m.Name]
		fits := min(s.room, s.hidden)
		if h.Bundle.Spec.Replicas[0].Strategy == byWeight {
			fits = min(fits, most)
		}
		if limit := detailOf(&h.entry(m.Name).Replicas[0]).Limit; limit != nil {
			fits = min(fits, *limit)
		}
		if groups.Of(m) < last && s.assigned < fits {
			h.fail("%s has %d and could have %d, while the members have %s", m.Name, s.assigned, fits, h.assigned())
		}
	}
}

func TestRandomHistoriesKeepTheTotalTheOrderTheGatesAndWhatRuns(t *testing.T) {
	for seed := range uint64(48) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, seed)
			h.pass(0)
			h.checkOrder()
			for range 25 {
				h.happen()
			}
			h.heal()
			if meta.IsStatusConditionTrue(h.Bundle.Status.Conditions, v1alpha1.ConditionReady) {
				h.checkOrder()
			} else {
				h.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonReplicasDoNotFit)
			}
			atRest := h.Bundle.Status
			h.observe = nil
			h.pass(2 * failbackAfter)
			if diff := cmp.Diff(atRest, h.Bundle.Status); diff != "" {
				h.fail("status does not come to rest: %s", diff)
			}
		})
	}
}

func TestNothingMovesBackAndForthWhileAMemberComesAndGoesOrRoomWavers(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			strategy := []v1alpha1.ReplicaStrategy{byCapacity, byWeight}[seed%2]
			w := newMovingWorld(t, strategy, 2+random.Int32N(9), "own:12", "cloud:12", "cloud:12")
			wavers := seed%3 == 0
			if seed%3 == 1 {
				w.Bundle.Spec.Placement.Count = new(int32(1))
			}
			w.pass(0)
			least := int32(math.MaxInt32)
			w.observe = func(_ Input, p *Plan) {
				share := shareIn(placedEntry(&p.Status, "m0"))
				if share > least {
					t.Fatalf("m0 goes from %d back to %d", least, share)
				}
				least = share
			}
			for range 10 {
				if wavers {
					w.sites["m0"].room = 1
				} else {
					w.alter(0, w.goesDark)
				}
				w.pass(time.Duration(1+random.IntN(8)) * time.Minute)
				w.sites["m0"].room = 2 + random.Int32N(12)
				w.alter(0, func(c *v1alpha1.MemberCluster) {
					if !wavers {
						w.comesBack(c)
					}
				})
				w.pass(time.Duration(random.IntN(9)) * time.Minute)
			}
			if least == w.total {
				t.Error("nothing has moved at all")
			}
		})
	}
}
