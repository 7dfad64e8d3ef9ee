package plan

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	failbackAfter   = 10 * time.Minute
	rescheduleAfter = 3 * time.Minute
	answerLife      = 10 * time.Second
)

// site is a member as its scheduler sees it.
type site struct {
	// room is what a count finds, and hidden is a bound that no count sees.
	room, hidden int32
	// slow keeps new pods from becoming Ready.
	slow bool
	// updating is true while a rolling update needs room for one more pod.
	updating          bool
	assigned, running int32
	stuckSince        time.Time
}

func (s *site) scheduled() int32 { return min(s.assigned, s.room, s.hidden) }

// movingWorld is a world whose members have room, start pods, and answer questions one decision later.
type movingWorld struct {
	*world
	sites map[string]*site
	total int32
	// answeredAt has the time of each answer. As in the controller, one lives on for answerLife.
	answeredAt map[assignment.Question]time.Time
	// asked counts the questions that have been put.
	asked int
	// observe, if set, is given the input and the outcome of each decision.
	observe func(Input, *Plan)
}

func groupOf(name string) v1alpha1.Preference {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"site": name}}
	return v1alpha1.Preference{Name: name, MemberSelector: v1alpha1.MemberSelector{ClusterSelector: selector}}
}

// newMovingWorld has a member for each description, such as "own:4" for one of that group with room for four pods.
// It has taken no decision yet.
func newMovingWorld(t testing.TB, strategy v1alpha1.ReplicaStrategy, total int32, members ...string) *movingWorld {
	w := &movingWorld{world: newWorld(t, len(members)), sites: map[string]*site{}}
	for i, text := range members {
		group, size, _ := strings.Cut(text, ":")
		s := &site{hidden: math.MaxInt32}
		if _, err := fmt.Sscan(size, &s.room); err != nil {
			t.Fatal(err)
		}
		w.sites[w.clusters[i].Name] = s
		w.clusters[i].Labels = map[string]string{"site": group}
	}
	w.Fleet = placement.NewFleet(w.clusters)
	w.answeredAt = map[assignment.Question]time.Time{}
	w.contents = map[int64]*v1alpha1.Content{}
	w.Bundle.Spec.Placement.Preferences = []v1alpha1.Preference{groupOf("own"), groupOf("cloud")}
	w.Bundle.Spec.Placement.FailoverAfter = &metav1.Duration{Duration: time.Minute}
	w.Bundle.Spec.Placement.FailbackAfter = &metav1.Duration{Duration: failbackAfter}
	w.Bundle.Spec.Replicas = []v1alpha1.ReplicaRule{
		{Strategy: strategy, RescheduleAfter: &metav1.Duration{Duration: rescheduleAfter}},
	}
	w.scaleTo(total)
	return w
}

func (w *movingWorld) scaleTo(total int32) {
	w.total = total
	w.edit(deployment(int(total), "web"))
	w.contents[w.Bundle.Status.Revision] = w.Bundle.Spec.Content.DeepCopy()
}

// alter changes a member, and takes no decision.
func (w *movingWorld) alter(member int, edit func(*v1alpha1.MemberCluster)) {
	w.clusters[member] = w.clusters[member].DeepCopy()
	edit(w.clusters[member])
	w.Fleet = placement.NewFleet(w.clusters)
}

func (w *movingWorld) comesBack(c *v1alpha1.MemberCluster) {
	w.goesDark(c)
	c.Status.Conditions[0].Status = metav1.ConditionTrue
}

func (w *movingWorld) rebalance() { RequestRebalance(&w.Bundle.Status, "ann") }

func (w *movingWorld) answer(questions []assignment.Question) {
	for _, question := range questions {
		if _, known := w.Answers[question]; known && w.Now.Sub(w.answeredAt[question]) < answerLife {
			continue
		}
		w.answeredAt[question] = w.Now
		w.asked++
		s := w.sites[question.Member]
		count := room.Count{Scheduled: s.scheduled(), Updating: s.updating, UnschedulableSince: s.stuckSince}
		if question.Room {
			count.Room = s.room
			count.Supplies = []room.Supply{{Name: "pods", Available: int64(s.room), PerPod: 1}}
		}
		w.Answers[question] = assignment.Answer{Question: question, Count: count}
	}
}

// decide takes one decision as the controller does, and lets the members act on it.
func (w *movingWorld) decide() *Plan {
	w.t.Helper()
	w.Tick++
	w.Revisions = map[int64]Revision{}
	for _, number := range RevisionsOf(w.Bundle) {
		w.Revisions[number] = Revision{Template: w.templates[number], Content: w.contents[number]}
	}
	if w.Answers == nil {
		w.Answers = map[assignment.Question]assignment.Answer{}
	}
	p, err := Decide(w.Input)
	for wait, waits := errors.AsType[*Wait](err); waits; wait, waits = errors.AsType[*Wait](err) {
		w.answer(wait.Questions)
		p, err = Decide(w.Input)
	}
	if err != nil {
		w.t.Fatal(err)
	}
	if w.observe != nil {
		w.observe(w.Input, p)
	}
	w.Bundle.Status = p.Status
	w.Deliveries = nil
	for _, a := range p.Assignments {
		w.Deliveries = append(w.Deliveries, Delivery{a, w.carryOut(a)})
	}
	maps.DeleteFunc(w.Answers, func(question assignment.Question, _ assignment.Answer) bool {
		return w.Now.Sub(w.answeredAt[question]) >= answerLife
	})
	w.answer(p.Questions)
	return p
}

func (w *movingWorld) carryOut(a *assignment.Assignment) *assignment.Result {
	s := w.sites[a.Member.Name]
	if !a.Member.Ready || a.Idle() {
		return nil
	}
	s.assigned = 0
	for _, share := range a.Divided().Shares {
		s.assigned = share.Replicas
	}
	s.running = min(s.running, s.scheduled())
	if !s.slow {
		s.running = s.scheduled()
	}
	s.updating = s.updating && s.assigned >= s.room
	switch {
	case s.scheduled() == s.assigned && !s.updating:
		s.stuckSince = time.Time{}
	case s.stuckSince.IsZero():
		s.stuckSince = w.Now
	}
	if s.running < s.assigned || s.updating {
		return &assignment.Result{State: v1alpha1.StateProgressing, Reason: v1alpha1.ReasonNotReady, Exact: true}
	}
	return &ready
}

// pass lets some time go by, in steps of at most a minute, and lets the decisions come to rest at each.
func (w *movingWorld) pass(length time.Duration) {
	w.t.Helper()
	// The test may have changed the members, and the times that it expects count from when that is seen.
	clear(w.Answers)
	for {
		for range 6 {
			w.decide()
		}
		if length <= 0 {
			return
		}
		w.Now = w.Now.Add(min(length, time.Minute))
		length -= time.Minute
	}
}

// assigned spells out what the members are told to run, as in "4 2 0".
func (w *movingWorld) assigned() string {
	var numbers []string
	for _, cluster := range w.clusters {
		numbers = append(numbers, fmt.Sprint(w.sites[cluster.Name].assigned))
	}
	return strings.Join(numbers, " ")
}

// expectAfter lets some time go by, and compares what the members are told to run.
func (w *movingWorld) expectAfter(length time.Duration, want string) {
	w.t.Helper()
	w.pass(length)
	if got := w.assigned(); got != want {
		w.t.Fatalf("the members are to run %s, want %s; the status is %s", got, want, w.Bundle.Status.String())
	}
}
