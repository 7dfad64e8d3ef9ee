package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type stage struct {
	v1alpha1.Stage
	// members are indexes into Input.Members.
	members []int
	// width is how many members may be changing at once.
	width int
}

// sortIntoStages returns the listed stages, followed by the one for all other members.
func sortIntoStages(policy *v1alpha1.Rollout, members []Member) ([]stage, error) {
	listed := len(policy.Stages)
	stages := make([]stage, listed+1)
	selectors := make([]placement.Selector, listed)
	stages[listed].Name = v1alpha1.LastStage
	for i, spec := range policy.Stages {
		selector, err := placement.NewSelector(spec.MemberSelector)
		if err != nil {
			return nil, fmt.Errorf("stage %s: %w", spec.Name, err)
		}
		selectors[i] = selector
		stages[i].Stage = spec
	}
	for i, m := range members {
		n := slices.IndexFunc(selectors, func(s placement.Selector) bool { return s.Matches(m.Name, m.Labels) })
		if n < 0 {
			n = listed
		}
		stages[n].members = append(stages[n].members, i)
	}
	for i := range stages {
		s := &stages[i]
		limit := intstr.ValueOrDefault(s.MaxUnavailable, intstr.FromString("25%"))
		width, err := intstr.GetScaledValueFromIntOrPercent(limit, len(s.members), false)
		if err != nil {
			return nil, fmt.Errorf("stage %s: maxUnavailable: %w", s.Name, err)
		}
		s.width = max(width, 1)
	}
	return stages, nil
}

// advance takes the revision through as many stages as will let it pass.
func (r *run) advance(stages []stage) {
	current := max(slices.IndexFunc(stages, func(s stage) bool { return s.Name == r.Status.Stage }), 0)
	// laggard is a member of a stage already passed that is not Ready. It holds up the later ones.
	var laggard *Member
	for i, s := range stages {
		if i >= current {
			if r.Status.Stage != s.Name {
				r.enter(s.Name)
			}
			if !r.pass(s, i == 0, i == len(stages)-1, laggard) {
				return
			}
		}
		for _, n := range s.members {
			m := &r.Members[n]
			if m.Revision != r.Revision && !m.Waiting && r.admits(m, r.Revision) {
				r.assign(m)
			}
			lags := m.Revision == r.Revision && m.Reachable && m.Health != Ready
			if laggard == nil && lags {
				laggard = m
			}
		}
	}
	// Approvals may pass every member by, but cannot make a revision good.
	runsRevision := func(m Member) bool { return m.Revision == r.Revision && m.Reachable && m.Health == Ready }
	if !slices.ContainsFunc(r.Members, runsRevision) {
		r.report(v1alpha1.RolloutProgressing, "", "waiting for any member to be Ready")
		return
	}
	r.complete()
}

// pass works on one stage, and reports whether the revision is through it.
func (r *run) pass(s stage, first, last bool, laggard *Member) bool {
	if len(s.members) == 0 && (!last || len(r.Members) == 0) {
		r.report(v1alpha1.RolloutBlocked, v1alpha1.ReasonEmptyStage, fmt.Sprintf(
			"stage %s has none of the Bundle's members; correct spec.rollout or the members' labels", s.Name))
		return false
	}
	if laggard == nil && r.changesNothing(s) {
		// Nothing changes in these members, so there is nothing to approve or to watch.
		for _, i := range s.members {
			r.Members[i].Revision = r.Revision
		}
		return true
	}
	approvesStage := func(a v1alpha1.StageApproval) bool { return a.Stage == s.Name }
	approved := r.Emergency || slices.ContainsFunc(r.Status.Approvals, approvesStage)
	if s.Approval && !approved {
		text := fmt.Sprintf("stage %s of revision %d needs approval", s.Name, r.Revision)
		r.report(v1alpha1.RolloutAwaitingApproval, "", text)
		return false
	}
	members, unreachable, drained := r.sortByReach(s)
	switch {
	case len(unreachable) > 0:
		r.block(s, unreachable)
		return false
	case len(members) == 0 && drained != nil:
		r.admits(drained, r.Revision) // This notes the member's gate, if it has one.
		r.wait(s, drained, &Gate{
			GateStatus: v1alpha1.GateStatus{Reason: v1alpha1.ReasonMaintenance},
			Message: "is in maintenance and is all that the stage has; " +
				"undrain it, or approve the stage to pass it by",
		})
		return false
	case len(s.Checks)*len(s.members) > maxChecks && !r.Emergency:
		text := fmt.Sprintf("the checks of stage %s times its members exceed %d; split the stage", s.Name, maxChecks)
		r.report(v1alpha1.RolloutBlocked, v1alpha1.ReasonStatusTooLarge, text)
		return false
	}
	if laggard == nil {
		r.update(members, s.width)
	}

	if !r.sample(s, members) {
		return false
	}

	var gated *Member
	done := true
	unreported := false
	for _, m := range members {
		if r.closed[m.Name] != nil {
			gated = cmp.Or(gated, m)
			continue
		}
		done = done && m.Revision == r.Revision && (m.Health == Ready || m.Health == Unreported)
		unreported = unreported || m.Health == Unreported
	}
	// A member that has not reported yet neither begins a wait or a soak, nor ends one that has begun.
	mayWait := !unreported || r.Status.Phase == v1alpha1.RolloutWaiting
	maySoak := !unreported || r.Status.SoakStartedAt != nil
	switch {
	case gated != nil && done && mayWait:
		r.wait(s, gated, gated.Gate)
		return false
	case gated != nil || !done || !maySoak:
		r.report(v1alpha1.RolloutProgressing, "", describeProgress(s, members, laggard, r.Revision))
		return false
	}
	workload := untried(members)
	mustTryChange := first && !approved && len(s.members) < len(r.Members)
	if workload != "" && mustTryChange {
		r.report(v1alpha1.RolloutBlocked, v1alpha1.ReasonEmptyStage, fmt.Sprintf(
			"stage %s runs no replica of %s, so it says nothing of the change; "+
				"give it a min in spec.replicas, or approve the stage", s.Name, workload))
		return false
	}
	var end time.Time
	if s.Soak != nil && s.Soak.Duration > 0 && !r.Emergency {
		if r.Status.SoakStartedAt == nil {
			r.Status.SoakStartedAt = r.stamp()
		}
		end = r.Status.SoakStartedAt.Add(s.Soak.Duration)
		for i := range r.requests {
			r.requests[i].Final = end
		}
		if r.Now.Before(end) || unreported || laggard != nil {
			text := fmt.Sprintf("stage %s must stay Ready for %s", s.Name, s.Soak.Duration)
			r.report(v1alpha1.RolloutSoaking, "", text)
			r.recheckAt(end)
			return false
		}
	}
	if unreported || laggard != nil {
		r.report(v1alpha1.RolloutProgressing, "", describeProgress(s, members, laggard, r.Revision))
		return false
	}
	return r.checksPass(s, end)
}

// changesNothing reports whether a stage has members, and all of them are Ready on the same content already.
func (r *run) changesNothing(s stage) bool {
	for _, i := range s.members {
		m := &r.Members[i]
		if !m.Same || m.Health != Ready || m.Gate != nil {
			return false
		}
	}
	return len(s.members) > 0
}

// wait reports that nothing is left to do in a stage until a member's owner lets the revision in.
func (r *run) wait(s stage, m *Member, gate *Gate) {
	text := fmt.Sprintf("stage %s of revision %d waits for member %s, which %s",
		s.Name, r.Revision, m.Name, gate.Message)
	r.report(v1alpha1.RolloutWaiting, gate.Reason, text)
}

// untried returns a changed workload that none of the members runs, or "".
func untried(members []*Member) string {
	if len(members) == 0 {
		return ""
	}
	for _, workload := range members[0].Untried {
		if !slices.ContainsFunc(members, func(m *Member) bool { return !slices.Contains(m.Untried, workload) }) {
			return workload
		}
	}
	return ""
}

// sortByReach returns a stage's reachable members, its unreachable ones, and the first that is in maintenance.
// It leaves out a member that cannot be reached if an approval has skipped it.
func (r *run) sortByReach(s stage) (reachable, unreachable []*Member, drained *Member) {
	skipped := sets.New[string]()
	for _, approval := range r.Status.Approvals {
		skipped.Insert(approval.Skipped...)
	}
	for _, i := range s.members {
		m := &r.Members[i]
		switch {
		case m.Reachable:
			reachable = append(reachable, m)
		case skipped.Has(m.Name):
		case m.Maintenance:
			drained = cmp.Or(drained, m)
		default:
			unreachable = append(unreachable, m)
		}
	}
	return reachable, unreachable, drained
}

// block reports the members that a stage cannot go on without. A held member is reported in preference to
// unreachable ones, because a hold has its own remedy.
func (r *run) block(s stage, members []*Member) {
	var names []string
	for _, m := range members {
		if m.Held != "" {
			text := fmt.Sprintf("stage %s waits for member %s: %s", s.Name, m.Name, m.Detail)
			r.report(v1alpha1.RolloutBlocked, m.Held, strings.TrimSuffix(text, ": "))
			return
		}
		names = append(names, m.Name)
	}
	r.report(v1alpha1.RolloutBlocked, v1alpha1.ReasonMemberUnreachable, fmt.Sprintf(
		"stage %s waits for unreachable or paused members: %s; approve the stage to pass them by",
		s.Name, message.Some(names)))
}

// update gives the revision to as many members as may be changing at once.
// Those that are down on another revision use up none of that allowance, or a
// fix could never reach them, and go first because they have the least to lose.
func (r *run) update(members []*Member, width int) {
	var down, up []*Member
	for _, m := range members {
		switch {
		case m.Revision == r.Revision:
			if m.Health != Ready {
				width--
			}
		case m.Waiting || !r.admits(m, r.Revision):
		case m.Revision == 0 || m.Health == Failed || m.Health == Progressing:
			down = append(down, m)
		default:
			up = append(up, m)
		}
	}
	queue := slices.Concat(down, up)
	for _, m := range queue[:min(max(width, 0), len(queue))] {
		r.assign(m)
	}
}

func (r *run) assign(m *Member) {
	m.Revision = r.Revision
	m.Health = Progressing
	m.stopDeadline()
	if m.Reachable {
		m.ProgressingSince = r.stamp()
	}
}

// describeProgress says what a stage is doing. It gives no counts, so that status does not change with every member.
func describeProgress(s stage, members []*Member, laggard *Member, revision int64) string {
	if laggard != nil {
		return fmt.Sprintf("stage %s waits for member %s of an earlier stage to be Ready", s.Name, laggard.Name)
	}
	for _, m := range members {
		if m.Waiting && m.Revision != revision {
			return fmt.Sprintf("stage %s waits for a dependency in member %s", s.Name, m.Name)
		}
	}
	return "updating the members of stage " + s.Name
}
