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
	stages, selectors := make([]stage, listed+1), make([]placement.Selector, listed)
	stages[listed].Name = v1alpha1.LastStage
	for i, spec := range policy.Stages {
		var err error
		if selectors[i], err = placement.NewSelector(spec.MemberSelector); err != nil {
			return nil, fmt.Errorf("stage %s: %w", spec.Name, err)
		}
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
			if laggard == nil && m.Revision == r.Revision && m.Reachable && m.Health != Ready {
				laggard = m
			}
		}
	}
	// Approvals may pass every member by, but cannot make a revision good.
	if !slices.ContainsFunc(r.Members, func(m Member) bool { return m.Revision == r.Revision && m.Reachable && m.Health == Ready }) {
		r.report(v1alpha1.RolloutProgressing, "", "waiting for any member to be Ready")
		return
	}
	r.complete()
}

// pass works on one stage, and reports whether the revision is through it.
func (r *run) pass(s stage, first, last bool, laggard *Member) bool {
	if len(s.members) == 0 && (!last || len(r.Members) == 0) {
		r.report(v1alpha1.RolloutBlocked, v1alpha1.ReasonEmptyStage,
			fmt.Sprintf("stage %s has none of the Bundle's members; correct spec.rollout or the members' labels", s.Name))
		return false
	}
	if laggard == nil && len(s.members) > 0 && !slices.ContainsFunc(s.members, func(i int) bool { m := &r.Members[i]; return !m.Same || m.Health != Ready || m.Gate != nil }) {
		// Nothing changes in these members, so there is nothing to approve or to watch.
		for _, i := range s.members {
			r.Members[i].Revision = r.Revision
		}
		return true
	}
	approved := r.Emergency || slices.ContainsFunc(r.Status.Approvals, func(a v1alpha1.StageApproval) bool { return a.Stage == s.Name })
	if s.Approval && !approved {
		r.report(v1alpha1.RolloutAwaitingApproval, "", fmt.Sprintf("stage %s of revision %d needs approval", s.Name, r.Revision))
		return false
	}
	members, unreachable, drained := r.muster(s)
	switch {
	case len(unreachable) > 0:
		r.block(s, unreachable)
		return false
	case len(members) == 0 && drained != nil:
		r.admits(drained, r.Revision)
		r.wait(s, drained, &Gate{v1alpha1.GateStatus{Reason: v1alpha1.ReasonMaintenance}, "is in maintenance and is all that the stage has; undrain it, or approve the stage to pass it by"})
		return false
	case len(s.Checks)*len(s.members) > maxChecks && !r.Emergency:
		r.report(v1alpha1.RolloutBlocked, v1alpha1.ReasonStatusTooLarge, fmt.Sprintf("the checks of stage %s times its members exceed %d; split the stage", s.Name, maxChecks))
		return false
	}
	if laggard == nil {
		r.update(members, s.width)
	}

	if !r.sample(s, members) {
		return false
	}

	var gated *Member
	done, unreported := true, false
	for _, m := range members {
		if r.closed[m.Name] != nil {
			gated = cmp.Or(gated, m)
			continue
		}
		done = done && m.Revision == r.Revision && (m.Health == Ready || m.Health == Unreported)
		unreported = unreported || m.Health == Unreported
	}
	switch {
	case gated != nil && done && (!unreported || r.Status.Phase == v1alpha1.RolloutWaiting):
		r.wait(s, gated, gated.Gate)
		return false
	case gated != nil || !done || unreported && r.Status.SoakStartedAt == nil:
		r.report(v1alpha1.RolloutProgressing, "", describeProgress(s, members, laggard, r.Revision))
		return false
	}
	if workload := untried(members); workload != "" && first && !approved && len(s.members) < len(r.Members) {
		r.report(v1alpha1.RolloutBlocked, v1alpha1.ReasonEmptyStage, fmt.Sprintf(
			"stage %s runs no replica of %s, so it says nothing of the change; give it a min in spec.replicas, or approve the stage", s.Name, workload))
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
			r.report(v1alpha1.RolloutSoaking, "", fmt.Sprintf("stage %s must stay Ready for %s", s.Name, s.Soak.Duration))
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

// wait reports that nothing is left to do in a stage until a member's owner lets the revision in.
func (r *run) wait(s stage, m *Member, gate *Gate) {
	r.report(v1alpha1.RolloutWaiting, gate.Reason, fmt.Sprintf("stage %s of revision %d waits for member %s, which %s", s.Name, r.Revision, m.Name, gate.Message))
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

// muster returns the stage's reachable members, and the others that no approval passes by. Of those in maintenance it returns one.
func (r *run) muster(s stage) (reachable, unreachable []*Member, drained *Member) {
	skipped := sets.New[string]()
	for _, approval := range r.Status.Approvals {
		skipped.Insert(approval.Skipped...)
	}
	for _, i := range s.members {
		switch m := &r.Members[i]; {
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

// block reports the members that a stage cannot go on without. A hold comes first, as it has its own way out.
func (r *run) block(s stage, members []*Member) {
	var names []string
	for _, m := range members {
		if m.Held != "" {
			r.report(v1alpha1.RolloutBlocked, m.Held, strings.TrimSuffix(fmt.Sprintf("stage %s waits for member %s: %s", s.Name, m.Name, m.Detail), ": "))
			return
		}
		names = append(names, m.Name)
	}
	r.report(v1alpha1.RolloutBlocked, v1alpha1.ReasonMemberUnreachable, fmt.Sprintf(
		"stage %s waits for unreachable or paused members: %s; approve the stage to pass them by", s.Name, message.Some(names)))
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
	m.Revision, m.Health = r.Revision, Progressing
	m.stopDeadline()
	if m.Reachable {
		m.ProgressingSince = r.stamp()
	}
}

// describeProgress counts nothing, so that the message does not change with every member.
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
