package rollout

import (
	"fmt"
	"time"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const defaultProgressDeadline = 10 * time.Minute

// Deadline returns how long a member may take to be Ready under a policy, which may be nil.
func Deadline(policy *v1alpha1.Rollout) time.Duration {
	if policy == nil || policy.ProgressDeadline == nil {
		return defaultProgressDeadline
	}
	return policy.ProgressDeadline.Duration
}

func (r *run) deadline() time.Duration { return Deadline(r.Policy) }

func (m *Member) stopDeadline() {
	m.ProgressingSince = nil
	m.Relapsed = false
}

// watch keeps the deadlines of the members that have the revision, and stops the rollout if one of them fails.
func (r *run) watch() {
	if r.Status.Phase == "" {
		r.enter("")
	}
	for i := range r.Members {
		m := &r.Members[i]
		switch {
		case m.Revision != r.Revision || !m.Reachable:
			m.stopDeadline()
		case m.Health == Failed:
			text := fmt.Sprintf("member %s failed on revision %d", m.Name, r.Revision)
			r.fail(m, v1alpha1.ReasonMemberFailed, text, m.Detail)
			return
		case m.Health == Ready || m.Health == Unreported:
		case m.ProgressingSince == nil:
			m.ProgressingSince = r.stamp()
			m.Relapsed = true
		case !r.Now.Before(m.ProgressingSince.Add(r.deadline())):
			r.fail(m, v1alpha1.ReasonProgressDeadlineExceeded, r.describeMissedDeadline(m), m.Detail)
			return
		}
	}
}

func (r *run) describeMissedDeadline(m *Member) string {
	if m.Relapsed {
		return fmt.Sprintf("member %s did not come to stay Ready on revision %d within %s",
			m.Name, r.Revision, r.deadline())
	}
	return fmt.Sprintf("member %s was not Ready on revision %d within %s", m.Name, r.Revision, r.deadline())
}

// stopDeadlines stops the deadlines of a stage's members that are Ready.
//
// One relapse only begins the soak again, because a drained node or an autoscaler can cause it. The deadline that it
// starts goes on until the member has stayed Ready through the soak. Otherwise a workload that crashes now and then
// would keep its rollout from ever failing.
func (r *run) stopDeadlines(s stage) {
	for _, i := range s.members {
		m := &r.Members[i]
		if m.Health != Ready || m.ProgressingSince == nil {
			continue
		}
		if !m.Relapsed || !r.awaitsSoak(s) {
			m.stopDeadline()
			continue
		}
		// The stage's own clock stands still while it waits for other members. A relapse after the deadline would
		// have failed the rollout, so a member that is Ready one soak later has been so all that time.
		proven := m.ProgressingSince.Add(r.deadline() + s.Soak.Duration)
		if r.Now.Before(proven) {
			r.recheckAt(proven)
		} else {
			m.stopDeadline()
		}
	}
}

// awaitsSoak reports whether the rollout is at a stage whose soak is not over.
func (r *run) awaitsSoak(s stage) bool {
	if s.Soak == nil || r.Emergency {
		return false
	}
	atStage := r.running() && r.Status.Stage == s.Name
	return atStage && r.Status.Phase != v1alpha1.RolloutChecking
}
