package plan

import (
	"fmt"
	"slices"
	"time"
	"unique"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// survey turns what a division wants to know of one workload into questions, and finds their answers.
type survey struct {
	decision *decision
	template *template.Template
	workload manifest.ID
	podsIn   template.PodsIn
	// err is the first failure to describe the pods.
	err error
	// unmeasured names a member that has failed to count, in words that end a sentence.
	unmeasured string
	// rooms has, by member, the counts that have found any room.
	rooms map[string]assignment.Answer
}

type surveyKey struct {
	template *template.Template
	workload manifest.ID
}

// surveyOf returns the survey of a workload as one revision has it.
func (d *decision) surveyOf(t *template.Template, workload manifest.ID) *survey {
	key := surveyKey{t, workload}
	if d.moves.surveys == nil {
		d.moves.surveys = map[surveyKey]*survey{}
	}
	if d.moves.surveys[key] == nil {
		d.moves.surveys[key] = &survey{
			decision: d, template: t, workload: workload, rooms: map[string]assignment.Answer{},
		}
	}
	return d.moves.surveys[key]
}

// describe returns the workload's pods as a member gets them, or "" if that fails or there is no such workload.
func (s *survey) describe(m *placement.Member) room.Pods {
	if s.podsIn == nil {
		s.podsIn = s.decision.PodsOf(s.template.Generic(), s.workload)
	}
	if s.podsIn == nil || s.err != nil {
		return ""
	}
	pods, err := s.podsIn(template.Member{Name: m.Name, Labels: m.Labels, Annotations: m.Annotations})
	if err != nil {
		s.err = fmt.Errorf("%s: %w", m.Name, err)
	}
	return pods
}

// Room implements placement.Survey.
func (s *survey) Room(m *placement.Member, need placement.Need) (*room.Count, bool) {
	return s.count(m, true, need)
}

// Pods implements placement.Survey.
func (s *survey) Pods(m *placement.Member) (*room.Count, bool) {
	return s.count(m, false, placement.Wanted)
}

func (s *survey) count(m *placement.Member, withRoom bool, need placement.Need) (_ *room.Count, answered bool) {
	d := s.decision
	question := assignment.Question{Member: m.Name, Owner: d.owner, Pods: s.describe(m), Room: withRoom}
	if question.Pods == "" {
		return nil, true
	}
	question.Account = s.accountIn(m)
	d.noteState(&question, need)
	if d.moves.rebalancing {
		question.Rebalance = d.stored.Placement.Rebalance.Requested
	}
	if d.plan.Questions == nil {
		d.plan.Questions = make([]assignment.Question, 0, len(d.members))
	}
	d.plan.Questions = append(d.plan.Questions, question)
	answer, answered := d.Answers[question]
	// A move that waits at a gate must stay on offer while the members count again, or its gate would come and go.
	keepsOffer := need == placement.Wanted && d.moves.scalingWaits
	answered = answered && (!answer.Stale || keepsOffer)
	switch {
	case !answered && (need == placement.Needed || keepsOffer):
		d.moves.unanswered = append(d.moves.unanswered, question)
		return nil, false
	case !answered:
		return nil, false
	case answer.Failure != "":
		s.unmeasured = fmt.Sprintf(" (%s could not be measured: %s)", m.Name, answer.Failure)
		return nil, true
	}
	count := answer.Count
	if len(count.Supplies) > 0 {
		s.rooms[m.Name] = answer
		count.Room = count.RoomBeside(d.moves.promised[m.Name])
	}
	return &count, true
}

// accountIn returns the ServiceAccount that would deliver the workload to a member. It is zero if there is none.
func (s *survey) accountIn(m *placement.Member) (account unique.Handle[assignment.Account]) {
	d := s.decision
	if !d.owner.Namespaced() {
		return account
	}
	name, _ := m.Admits(d.NamespaceLabels)
	if name == "" {
		return account
	}
	user := serviceaccount.MakeUsername(d.owner.Namespace, name)
	return unique.Make(assignment.Account{User: user, Kind: s.workload.GroupKind()})
}

// noteState adds to a question what its member is doing. Answers live on for some seconds, and one from before a move
// must not lead to the next.
func (d *decision) noteState(question *assignment.Question, need placement.Need) {
	entry := Entry(d.stored, question.Member)
	if entry == nil {
		return
	}
	for _, share := range entry.Replicas {
		question.Shares = 31*question.Shares + uint32(toRun(share).Replicas)
	}
	// The pods of the Bundle's other workloads take up room only once they have nodes.
	if len(entry.Replicas) > 1 && need == placement.Wanted {
		last := Find(d.Deliveries, question.Member)
		question.Ready = last != nil && last.Result != nil && last.Result.State == v1alpha1.StateReady
	}
}

// awaitAnswers returns a *Wait if the decision needs an answer that is yet to come.
func (d *decision) awaitAnswers() error {
	if len(d.moves.unanswered) == 0 {
		return nil
	}
	return &Wait{For: "the free capacity of " + d.moves.unanswered[0].Member, Questions: d.moves.unanswered}
}

// mayTakePlace is placement.Request.Fits. A failback does not begin while the member that would take the place
// is in a freeze, or outside its windows, because it could not go on.
func (d *decision) mayTakePlace(challenger, holder *placement.Member) (fits, known bool) {
	policy := challenger.Changes.For(d.owner.Namespace, d.owner.Name)
	if policy == nil || d.moves.rebalancing {
		return d.fitsInPlaceOf(challenger, holder)
	}
	closed := policy.ClosedAt(d.Now)
	if closed.Reason == "" {
		return d.fitsInPlaceOf(challenger, holder)
	}
	d.recheck(closed.Until)
	d.recheckIn(longestSleep)
	return false, false
}

// fitsInPlaceOf reports whether a member has room for the replicas that another has by capacity.
func (d *decision) fitsInPlaceOf(challenger, holder *placement.Member) (fits, known bool) {
	entry := Entry(d.stored, holder.Name)
	latest := d.Revisions[d.stored.Revision].Template
	if entry == nil || latest == nil {
		return true, true
	}
	need := placement.Wanted
	if d.moves.rebalancing {
		need = placement.Needed
	}
	known = true
	// Each count takes all free room for its own workload, so the parts that they need of it are added up.
	const whole = 1 << 30
	var needed int64
	for _, share := range entry.Replicas {
		id := manifest.ID(share.ObjectReference)
		n := slices.IndexFunc(d.spec.Replicas, func(rule v1alpha1.ReplicaRule) bool { return id.Matches(rule.Target) })
		if share.Replicas == 0 || n < 0 || d.spec.Replicas[n].Strategy != v1alpha1.ReplicasCapacity {
			continue
		}
		if after := d.spec.Placement.FailbackAfter; after != nil {
			d.recheckIn(placement.RecountAfter(after.Duration))
		}
		count, answered := d.surveyOf(latest, id).Room(challenger, need)
		if answered && (count == nil || count.Room < share.Replicas) {
			return false, true
		}
		if answered {
			needed += whole * int64(share.Replicas) / int64(count.Room)
		}
		if needed > whole {
			return false, true
		}
		known = known && answered
	}
	return known, known
}

func (d *decision) recheckIn(wait time.Duration) { d.recheck(d.Now.Add(wait)) }
