package placement_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const unbounded = math.MaxInt32

var web = manifest.ID{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}

// weighted takes the weight, the min and the max of each member.
func weighted(total int32, stakes ...[3]int32) placement.Workload {
	rule := &v1alpha1.ReplicaRule{Strategy: v1alpha1.ReplicasWeighted}
	for i, name := range numbered(len(stakes)) {
		rule.Weights = append(rule.Weights, v1alpha1.ReplicaWeight{
			MemberSelector: v1alpha1.MemberSelector{Clusters: []string{name}},
			Weight:         &stakes[i][0], Min: stakes[i][1], Max: &stakes[i][2],
		})
	}
	return placement.Workload{ID: web, Rule: rule, Replicas: total}
}

func byCapacity(total int32) placement.Workload {
	return placement.Workload{ID: web, Rule: &v1alpha1.ReplicaRule{Strategy: v1alpha1.ReplicasCapacity}, Replicas: total}
}

type division struct {
	shares, maxima []int32
	unplaced       int32
}

// rooms tells of the room in each member. It fails the test if it is asked and has none to tell of.
type rooms struct {
	t    testing.TB
	room []int32
}

func (r rooms) Room(m *placement.Member, _ placement.Need) (*room.Count, bool) {
	if r.room == nil {
		r.t.Fatal("room was asked for although no replica is added")
	}
	return &room.Count{Room: r.room[slices.Index(numbered(len(r.room)), m.Name)]}, true
}

func (r rooms) Pods(*placement.Member) (*room.Count, bool) {
	r.t.Fatal("pods were asked for although no rule reschedules")
	return nil, false
}

func sharing(w placement.Workload, members int) placement.Sharing {
	s := placement.Sharing{Owner: manifest.Owner{Name: "app"}, Placement: &v1alpha1.Placement{}, Workload: w}
	for _, name := range numbered(members) {
		member := &placement.Member{Profile: placement.Profile{Name: name, Ready: true}}
		s.Takers = append(s.Takers, placement.Taker{Member: member})
	}
	return s
}

func divide(t testing.TB, w placement.Workload, n int, previous, room []int32) division {
	t.Helper()
	s := sharing(w, n)
	s.Survey = rooms{t, room}
	for i, replicas := range previous {
		s.Takers[i].Previous = &v1alpha1.ReplicaShare{Replicas: replicas}
	}
	got, err := placement.Divide(s)
	if err != nil {
		t.Fatal(err)
	}
	d := division{unplaced: got.Unplaced}
	for _, share := range got.Shares {
		if d.shares = append(d.shares, share.Replicas); share.MaxReplicas != nil {
			d.maxima = append(d.maxima, *share.MaxReplicas)
		}
		if share.ObjectReference != w.ID.Reference() {
			t.Fatalf("a share is for %v", share.ObjectReference)
		}
	}
	return d
}

func sum(numbers []int32) (total int32) {
	for _, n := range numbers {
		total += n
	}
	return total
}

func TestWeightedShares(t *testing.T) {
	type stakes = [][3]int32
	for _, c := range []struct {
		name     string
		total    int32
		stakes   stakes
		want     []int32
		unplaced int32
	}{
		{"in proportion", 8, stakes{{2, 0, unbounded}, {1, 0, unbounded}, {1, 0, unbounded}}, []int32{4, 2, 2}, 0},
		{"nothing", 0, stakes{{1, 2, unbounded}, {1, 0, unbounded}}, []int32{0, 0}, 0},
		{"a min is met first", 10, stakes{{9, 0, unbounded}, {1, 4, unbounded}}, []int32{6, 4}, 0},
		{"a min that is met anyway adds nothing", 10, stakes{{1, 3, unbounded}, {1, 0, unbounded}}, []int32{5, 5}, 0},
		{"too few for the mins", 4, stakes{{1, 5, unbounded}, {9, 5, unbounded}, {9, 0, unbounded}}, []int32{2, 2, 0}, 0},
		{"a max spills over", 10, stakes{{9, 0, 2}, {1, 0, unbounded}}, []int32{2, 8}, 0},
		{"too many for the maxes", 10, stakes{{1, 0, 2}, {1, 0, 3}}, []int32{2, 3}, 5},
		{"weight 0 gets only its min", 5, stakes{{0, 1, unbounded}, {0, 0, unbounded}}, []int32{1, 0}, 4},
		{"no members", 3, nil, nil, 3},
		{"the largest numbers", unbounded, stakes{{unbounded - 1, 0, unbounded}, {1, 0, unbounded}}, []int32{unbounded - 1, 1}, 0},
	} {
		if got := divide(t, weighted(c.total, c.stakes...), len(c.stakes), nil, nil); !slices.Equal(got.shares, c.want) || got.unplaced != c.unplaced {
			t.Errorf("%s: got %+v, want %v and %d unplaced", c.name, got, c.want, c.unplaced)
		}
	}
}

func TestTheFirstWeightThatMatchesCountsAndTheDefaultIsOne(t *testing.T) {
	w := weighted(6, [3]int32{3, 0, unbounded})
	w.Rule.Weights = append(w.Rule.Weights, v1alpha1.ReplicaWeight{MemberSelector: v1alpha1.MemberSelector{Clusters: numbered(2)}, Weight: ptr.To[int32](2)})
	if got := divide(t, w, 3, nil, nil); !slices.Equal(got.shares, []int32{3, 2, 1}) {
		t.Errorf("got %v", got.shares)
	}
}

func TestOneMoreReplicaMovesNoOther(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		stakes := make([][3]int32, 1+random.IntN(6))
		var minima, capacity int32
		for i := range stakes {
			weight, least := random.Int32N(6)*(1+random.Int32N(2)*random.Int32N(1e6)), random.Int32N(3)
			stakes[i] = [3]int32{weight, least, least + random.Int32N(30)}
			minima, capacity = minima+least, capacity+stakes[i][1+min(weight, 1)]
		}
		before := make([]int32, len(stakes))
		for total := range int32(60) {
			got := divide(t, weighted(total, stakes...), len(stakes), nil, nil)
			if sum(got.shares) != min(total, capacity) || sum(got.shares)+got.unplaced != total {
				t.Fatalf("seed %d: %d over %v gives %+v", seed, total, stakes, got)
			}
			for i, share := range got.shares {
				if share < before[i] || share > stakes[i][2] || total >= minima && share < stakes[i][1] {
					t.Fatalf("seed %d: %d over %v gives %v after %v", seed, total, stakes, got.shares, before)
				}
			}
			before = got.shares
		}
	}
}

func TestRemaindersFallOnAllMembersAlike(t *testing.T) {
	load := make([]int32, 4)
	for i := range 1000 {
		w := weighted(1)
		w.ID.Name = fmt.Sprint("web-", i)
		load[slices.Index(divide(t, w, 4, nil, nil).shares, 1)]++
	}
	if slices.Min(load) < 200 || slices.Max(load) > 300 {
		t.Errorf("the load is %v, want about 250 each", load)
	}
}

// A release that broke ties differently would move replicas in every fleet that upgrades to it.
func TestTiesAreBrokenAsInEveryRelease(t *testing.T) {
	if got := divide(t, weighted(4), 8, nil, nil); !slices.Equal(got.shares, []int32{0, 0, 1, 1, 0, 0, 1, 1}) {
		t.Errorf("got %v", got.shares)
	}
}

func TestAnAutoscalersHeadroomGoesWhereItsMinimumDid(t *testing.T) {
	w := weighted(3, [3]int32{2, 0, unbounded}, [3]int32{1, 0, unbounded}, [3]int32{0, 0, unbounded})
	w.MaxReplicas = ptr.To[int32](12)
	if got := divide(t, w, 3, nil, nil); !slices.Equal(got.shares, []int32{2, 1, 0}) || !slices.Equal(got.maxima, []int32{8, 4, 0}) || got.unplaced != 0 {
		t.Errorf("got %+v", got)
	}
	w = weighted(1, [3]int32{5, 0, 4}, [3]int32{1, 0, unbounded})
	w.MaxReplicas = ptr.To[int32](6)
	if got := divide(t, w, 2, nil, nil); !slices.Equal(got.maxima, []int32{4, 0}) || got.unplaced != 2 {
		t.Errorf("got %+v", got)
	}
	w = byCapacity(4)
	w.MaxReplicas = ptr.To[int32](8)
	if got := divide(t, w, 2, []int32{3, 1}, nil); !slices.Equal(got.maxima, []int32{6, 2}) {
		t.Errorf("got %+v", got)
	}
}

func TestCapacityShares(t *testing.T) {
	for _, c := range []struct {
		name                 string
		total                int32
		previous, room, want []int32
		unplaced             int32
	}{
		{"in proportion to room", 8, nil, []int32{30, 10, 0}, []int32{6, 2, 0}, 0},
		{"an unchanged total asks nobody", 8, []int32{1, 7, 0}, nil, []int32{1, 7, 0}, 0},
		{"the largest shrinks first", 6, []int32{1, 7, 2}, nil, []int32{1, 3, 2}, 0},
		{"growth goes where room is left", 14, []int32{10, 0, 0}, []int32{10, 3, 1}, []int32{10, 3, 1}, 0},
		{"a full member keeps what it has", 7, []int32{5, 0, 0}, []int32{1, 1, 0}, []int32{5, 1, 0}, 1},
	} {
		if got := divide(t, byCapacity(c.total), 3, c.previous, c.room); !slices.Equal(got.shares, c.want) || got.unplaced != c.unplaced {
			t.Errorf("%s: got %+v, want %v and %d unplaced", c.name, got, c.want, c.unplaced)
		}
	}
}

func TestCapacitySharesFollowTheTotalAndNotUsage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	shares, room, total := make([]int32, 5), make([]int32, 5), int32(0)
	for step := range 3000 {
		for i := range room {
			room[i] = random.Int32N(30)
		}
		if random.IntN(3) == 0 {
			total = random.Int32N(90)
		}
		got, moved := divide(t, byCapacity(total), 5, shares, room), int32(0)
		for i, share := range got.shares {
			moved += max(share-shares[i], shares[i]-share)
			if share > max(room[i], shares[i]) || got.unplaced > 0 && share < room[i] {
				t.Fatalf("step %d: %v in %v became %+v", step, shares, room, got)
			}
		}
		if change := sum(got.shares) - sum(shares); sum(got.shares)+got.unplaced != total || moved != max(change, -change) {
			t.Fatalf("step %d: for %d, %v became %+v", step, total, shares, got)
		}
		shares = got.shares
	}
}

func BenchmarkDivide5000Members(b *testing.B) {
	s := sharing(weighted(unbounded, [3]int32{7, 0, unbounded}), 5000)
	for b.Loop() {
		if _, err := placement.Divide(s); err != nil {
			b.Fatal(err)
		}
	}
}
