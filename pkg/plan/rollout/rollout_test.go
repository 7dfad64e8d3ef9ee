package rollout_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/pkg/plan/rollout"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// world plays the controller: it feeds each decision into the next.
type world struct {
	rollout.Input
	t        *testing.T
	recheck  time.Time
	requests []analysis.Request
}

// newWorld has members that are Ready on revision 1, and revision 2 to roll out.
// The first letter of a name is its label "tier"; the stages are c and p.
func newWorld(t *testing.T, names ...string) *world {
	w := &world{t: t, Input: rollout.Input{
		Policy: &v1alpha1.Rollout{ProgressDeadline: &metav1.Duration{Duration: time.Minute}},
		Now:    time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Revision: 2, LastGood: 1,
	}}
	for _, tier := range []string{"c", "p"} {
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"tier": tier}}
		w.Policy.Stages = append(w.Policy.Stages, v1alpha1.Stage{
			Name: tier, MemberSelector: v1alpha1.MemberSelector{ClusterSelector: selector},
		})
	}
	w.join(1, names...)
	return w
}

func (w *world) join(revision int64, names ...string) {
	for _, name := range names {
		w.Members = append(w.Members, rollout.Member{
			Name: name, Labels: map[string]string{"tier": name[:1]}, Revision: revision, Health: rollout.Ready,
			Reachable: true,
		})
	}
}

func (w *world) member(name string) *rollout.Member {
	return &w.Members[slices.IndexFunc(w.Members, func(m rollout.Member) bool { return m.Name == name })]
}

func (w *world) report(health rollout.Health, names ...string) {
	for _, name := range names {
		w.member(name).Health = health
	}
}

func (w *world) wait(d time.Duration) { w.Now = w.Now.Add(d) }

func (w *world) approve(stage string, skipped ...string) {
	w.Status.Approvals = append(w.Status.Approvals, v1alpha1.StageApproval{Stage: stage, Skipped: skipped})
}

// decide also checks that the input is left alone, and that deciding again changes nothing.
func (w *world) decide() {
	w.t.Helper()
	var decisions [2]rollout.Decision
	for n := range decisions {
		status := w.Status.DeepCopy()
		members := slices.Clone(w.Members)
		d, err := rollout.Decide(w.Input)
		if err != nil {
			w.t.Fatal(err)
		}
		if !cmp.Equal(status, w.Status) || !cmp.Equal(members, w.Members) {
			w.t.Fatal("Decide changed its input")
		}
		decisions[n] = d
		w.Status = d.Status
		w.LastGood = d.LastGood
		w.recheck = d.Recheck
		w.requests = d.Checks
		for i, a := range d.Assignments {
			m := &w.Members[i]
			m.ProgressingSince = a.ProgressingSince
			m.Relapsed = a.Relapsed
			if m.Revision != a.Revision {
				m.Revision = a.Revision
				m.Health = rollout.Unreported
			}
		}
	}
	if diff := cmp.Diff(decisions[0], decisions[1]); diff != "" {
		w.t.Fatalf("the second decision differs:\n%s", diff)
	}
}

// expect decides, and compares the members' revisions, the phase, the stage and the reason.
func (w *world) expect(want string) {
	w.t.Helper()
	w.decide()
	got := ""
	for _, m := range w.Members {
		got += fmt.Sprint(m.Revision)
	}
	if s := w.Status; s != nil {
		got = strings.Join(strings.Fields(fmt.Sprint(got, " ", s.Phase, " ", s.Stage, " ", s.Reason)), " ")
	}
	if got != want {
		w.t.Fatalf("got %q, want %q; the status is %+v", got, want, w.Status)
	}
}

func (w *world) expectLastGood(want int64) {
	w.t.Helper()
	if w.LastGood != want {
		w.t.Fatalf("the last good revision is %d, want %d", w.LastGood, want)
	}
}

func TestWithoutAPolicyOnlyDependenciesHoldAChangeBack(t *testing.T) {
	w := newWorld(t, "c1", "p1")
	w.Policy = nil
	w.member("p1").Waiting = true
	w.expect("21")
	w.member("p1").Waiting = false
	w.report(rollout.Ready, "c1")
	w.expect("22")
	w.expectLastGood(1)
	w.report(rollout.Ready, "p1")
	w.expect("22")
	w.expectLastGood(2)
}

func TestStagesRunInOrderAndTheRestComeLast(t *testing.T) {
	w := newWorld(t, "x1", "p1", "p2", "p3", "c1")
	w.Policy.Stages[1].MaxUnavailable = ptr.To(intstr.FromString("70%"))
	w.expect("11112 Progressing c")
	w.report(rollout.Ready, "c1")
	w.expect("12212 Progressing p")
	w.report(rollout.Ready, "p2")
	w.expect("12222 Progressing p")
	w.report(rollout.Ready, "p1", "p3")
	w.expect("22222 Progressing rest")
	w.expectLastGood(1)
	w.report(rollout.Ready, "x1")
	w.expect("22222 Complete")
	w.expectLastGood(2)
	w.report(rollout.Failed, "c1")
	w.expect("22222 Complete")
}

func TestTheSoakClockSurvivesARestartButNotARelapse(t *testing.T) {
	w := newWorld(t, "c1", "p1")
	w.Policy.Stages[0].Soak = &metav1.Duration{Duration: time.Hour}
	w.decide()
	w.report(rollout.Ready, "c1")
	w.expect("21 Soaking c")
	w.wait(59 * time.Minute)
	w.report(rollout.Progressing, "c1")
	w.expect("21 Progressing c")
	w.wait(time.Millisecond)
	w.report(rollout.Ready, "c1")
	if w.expect("21 Soaking c"); !w.recheck.Equal(w.Now.Add(time.Hour + 999*time.Millisecond)) {
		t.Errorf("at %v the recheck is at %v, want the first whole second after a full soak", w.Now, w.recheck)
	}
	w.wait(2 * time.Hour)
	w.report(rollout.Unreported, "c1", "p1")
	w.expect("21 Soaking c")
	w.report(rollout.Ready, "c1")
	w.expect("22 Progressing p")
}

func TestAnEditStartsAgainAndDropsApprovals(t *testing.T) {
	w := newWorld(t, "c1", "p1", "p2")
	w.Policy.Stages[1].Approval = true
	w.decide()
	w.report(rollout.Ready, "c1")
	w.expect("211 AwaitingApproval p")
	w.approve("p")
	w.expect("221 Progressing p")
	w.Revision = 3
	w.expect("321 Progressing c")
	w.report(rollout.Ready, "c1")
	w.expect("321 AwaitingApproval p")
	w.Policy.OnFailure = v1alpha1.FailureRollback
	w.report(rollout.Failed, "c1")
	w.expect("111 RolledBack p MemberFailed")
}

func TestAMissedDeadlineRollsBackUntilTheNextEdit(t *testing.T) {
	w := newWorld(t, "c1", "p1")
	w.Policy.OnFailure = v1alpha1.FailureRollback
	if w.expect("21 Progressing c"); !w.recheck.Equal(w.Now.Add(time.Minute)) {
		t.Errorf("the recheck is at %v", w.recheck)
	}
	w.wait(time.Minute)
	w.expect("21 Progressing c")
	w.member("c1").Health = rollout.Progressing
	w.member("c1").Detail = "no pod is up"
	w.expect("11 RolledBack c ProgressDeadlineExceeded")
	if want := "member c1 was not Ready on revision 2 within 1m0s: no pod is up; returned to revision 1"; w.Status.Message != want {
		t.Errorf("the message is %q", w.Status.Message)
	}
	w.report(rollout.Ready, "c1")
	w.expect("11 RolledBack c ProgressDeadlineExceeded")
	w.Revision = 3
	w.expect("31 Progressing c")
}

func TestAPauseLatchesAndARetryGetsAFreshDeadline(t *testing.T) {
	w := newWorld(t, "c1", "p1")
	w.decide()
	w.report(rollout.Failed, "c1")
	w.expect("21 Paused c MemberFailed")
	w.report(rollout.Ready, "c1")
	w.join(0, "c2")
	w.expect("211 Paused c MemberFailed")
	w.wait(time.Hour)
	w.report(rollout.Progressing, "c1")
	w.Status.Phase = ""
	w.expect("211 Progressing c")
}

func TestTheFirstRevisionIsStagedAndCannotRollBack(t *testing.T) {
	w := newWorld(t)
	w.Revision = 1
	w.LastGood = 0
	w.Policy.OnFailure = v1alpha1.FailureRollback
	w.join(0, "c1", "p1")
	w.expect("10 Progressing c")
	w.report(rollout.Failed, "c1")
	w.expect("10 Paused c MemberFailed")
}

func TestAnEmptyStageNeverMeansEverywhere(t *testing.T) {
	newWorld(t, "p1", "x1").expect("11 Blocked c EmptyStage")
	w := newWorld(t)
	w.Policy.Stages = nil
	w.expect("Blocked rest EmptyStage")
	w.Policy = nil
	w.decide()
	w.expectLastGood(1)
}

func TestAnUnreachableMemberBlocksWithoutFailingUntilItIsPassedBy(t *testing.T) {
	w := newWorld(t, "c1", "c2", "p1")
	w.expect("211 Progressing c")
	w.member("c1").Health = rollout.Progressing
	w.member("c1").Reachable = false
	w.wait(time.Hour)
	w.expect("211 Blocked c MemberUnreachable")
	w.member("c1").Reachable = true
	w.expect("211 Progressing c")
	w.report(rollout.Ready, "c1")
	w.member("c2").Reachable = false
	w.expect("211 Blocked c MemberUnreachable")
	w.approve("c", "c2")
	w.expect("222 Progressing p")
	w.report(rollout.Ready, "p1")
	w.expect("222 Complete")
}

func TestPassingEveryMemberByMakesNoRevisionGood(t *testing.T) {
	w := newWorld(t, "c1", "p1")
	w.member("c1").Reachable = false
	w.member("p1").Reachable = false
	w.decide()
	w.approve("c", "c1", "p1")
	w.expect("22 Progressing rest")
	w.expectLastGood(1)
}

func TestALateJoinerGetsWhatItsStageHas(t *testing.T) {
	w := newWorld(t, "c1", "p1", "p2")
	w.decide()
	w.report(rollout.Ready, "c1")
	w.decide()
	w.join(0, "c2", "x1")
	w.report(rollout.Ready, "p1")
	w.expect("22121 Progressing p")
	w.report(rollout.Ready, "c2")
	w.expect("22221 Progressing p")
}

func TestAFixReachesBrokenMembersFirst(t *testing.T) {
	w := newWorld(t, "c1", "c2", "c3", "p1")
	w.report(rollout.Failed, "c2", "c3")
	w.expect("1211 Progressing c")
}

func TestAStageWaitsForDependenciesWithNoDeadline(t *testing.T) {
	w := newWorld(t, "c1", "p1")
	w.member("c1").Waiting = true
	w.decide()
	w.wait(time.Hour)
	if w.expect("11 Progressing c"); !strings.Contains(w.Status.Message, "dependency in member c1") {
		t.Errorf("the message is %q", w.Status.Message)
	}
}

func TestAPolicyAddedToAGoodRevisionIsComplete(t *testing.T) {
	w := newWorld(t, "x1")
	w.Revision = 1
	w.join(0, "x2")
	w.expect("11 Complete")
}

// Every third revision never becomes Ready.
func TestInRandomHistoriesABadRevisionNeverLeavesOneCanary(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t, "c1", "c2", "p1", "p2", "x1")
		w.Policy.OnFailure = []v1alpha1.FailurePolicy{v1alpha1.FailurePause, v1alpha1.FailureRollback}[seed%2]
		w.Policy.Stages[0].Soak = &metav1.Duration{Duration: 20 * time.Second}
		for step := range 150 {
			m := &w.Members[random.IntN(5)]
			event := random.IntN(24)
			switch {
			case event == 0:
				w.Revision++
			case event == 1:
				w.report(rollout.Unreported, "c1", "c2", "p1", "p2", "x1")
			case event < 4:
				m.Reachable = random.IntN(4) > 0
				m.Waiting = random.IntN(6) == 0
			case event < 8:
				w.wait(time.Duration(random.IntN(20_000)) * time.Millisecond)
			case m.Revision%3 == 0:
				m.Health = rollout.Progressing
			default:
				m.Health = rollout.Ready
			}
			w.decide()
			reached := slices.DeleteFunc(slices.Clone(w.Members), func(m rollout.Member) bool {
				return m.Revision != w.Revision
			})
			if w.LastGood%3 == 0 ||
				w.Revision%3 == 0 && (len(reached) > 1 || len(reached) == 1 && reached[0].Name[0] != 'c') {
				t.Fatalf("seed %d, step %d: %+v", seed, step, w.Input)
			}
		}
		for w.Revision++; w.Revision%3 == 0; {
			w.Revision++
		}
		for range 8 {
			for i := range w.Members {
				w.Members[i].Health = rollout.Ready
				w.Members[i].Reachable = true
				w.Members[i].Waiting = false
			}
			w.wait(30 * time.Second)
			w.decide()
		}
		w.expectLastGood(w.Revision)
	}
}

func TestOnlyACycleThroughTheBundleIsItsCycle(t *testing.T) {
	graph := map[string]string{"a": "xb", "b": "c", "c": "ba", "d": "a", "s": "s"}
	for start, want := range map[string]string{"a": "abc", "b": "bc", "d": "", "x": "", "s": "s"} {
		got := ""
		dependencies := func(o manifest.Owner) (next []manifest.Owner) {
			for _, name := range graph[o.Name] {
				next = append(next, manifest.Owner{Name: string(name)})
			}
			return next
		}
		for _, owner := range rollout.Cycle(manifest.Owner{Name: start}, dependencies) {
			got += owner.Name
		}
		if got != want {
			t.Errorf("from %s: got %q, want %q", start, got, want)
		}
	}
}

func TestAHeldMemberBlocksItsStageWithNoDeadline(t *testing.T) {
	w := newWorld(t, "c1", "p1")
	w.Policy.OnFailure = v1alpha1.FailureRollback
	w.decide()
	w.report(rollout.Ready, "c1")
	w.decide()
	w.report(rollout.Progressing, "p1")
	w.member("p1").Held = v1alpha1.ReasonHeld
	w.wait(time.Hour)
	w.expect("22 Blocked p Held")
	w.member("p1").Held = ""
	w.expect("22 Progressing p")
}

func TestContentThatAllMembersRunNeedsNoApproval(t *testing.T) {
	w := newWorld(t, "c1", "p1")
	w.Policy.Stages[1].Approval = true
	w.member("c1").Same = true
	w.member("p1").Same = true
	w.expect("22 Complete")
}
