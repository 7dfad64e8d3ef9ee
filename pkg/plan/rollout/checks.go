package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxChecks bounds the number of a stage's checks times the number of its members, because status lists each pair.
const maxChecks = 2000

// sample takes in what the stage's checks have found, and asks for more of each member that is Ready on the revision.
// It returns false if that fails the rollout.
func (r *run) sample(s stage, members []*Member) bool {
	if r.Emergency || len(s.Checks) == 0 {
		r.Status.Checks = nil
		return true
	}
	stored := map[[2]string]v1alpha1.CheckStatus{}
	for _, status := range r.Status.Checks {
		stored[[2]string{status.Cluster, status.Name}] = status
	}
	r.Status.Checks = nil
	var fail func()
	for _, m := range members {
		for _, spec := range s.Checks {
			key := analysis.KeyOf(r.Revision, s.Name, m.Name, spec)
			status := stored[[2]string{m.Name, spec.Name}]
			tally, sampled := r.Samples[key]
			if sampled && analysis.IsNews(status, tally.CheckStatus) {
				status = tally.CheckStatus
			}
			request := analysis.Request{Key: key, Known: status}
			if status.Verdict == v1alpha1.CheckUnknown {
				request.Deadline = status.Since.Add(r.deadline())
			}
			if m.Revision == r.Revision && m.Health == Ready {
				r.requests = append(r.requests, request)
			}
			if status.Verdict == "" {
				continue
			}
			r.Status.Checks = append(r.Status.Checks, status)
			// An earlier error may have passed, or be from before the hub was down. So a check without a verdict
			// fails only on a sample that was taken at its deadline or later.
			sampledAtDeadline := sampled && !tally.At.Before(request.Deadline)
			switch {
			case fail != nil:
				// Only the first failure is reported.
			case status.Failures > spec.FailureLimit:
				text := fmt.Sprintf("check %s failed in member %s on revision %d", spec.Name, m.Name, r.Revision)
				fail = func() { r.fail(m, v1alpha1.ReasonCheckFailed, text, status.Message) }
			case status.Verdict == v1alpha1.CheckUnknown && sampledAtDeadline:
				text := fmt.Sprintf("check %s had no verdict in member %s on revision %d for %s",
					spec.Name, m.Name, r.Revision, r.deadline())
				fail = func() { r.fail(m, v1alpha1.ReasonCheckUnknown, text, tally.Message) }
			}
		}
	}
	if fail != nil {
		fail()
	}
	return fail == nil
}

// checksPass reports whether each check has passed a sample that was taken no earlier than the end of the soak.
func (r *run) checksPass(s stage, end time.Time) bool {
	for _, request := range r.requests {
		tally := r.Samples[request.Key]
		if tally.Verdict == v1alpha1.CheckPassed && !tally.At.Before(end) {
			continue
		}
		text := fmt.Sprintf("stage %s waits for check %s to pass in member %s", s.Name, request.Name, request.Member)
		if known := request.Known; known.Verdict == v1alpha1.CheckUnknown {
			deadline := known.Since.Add(r.deadline())
			text += fmt.Sprintf(", and fails at %s: %s", deadline.UTC().Format(time.RFC3339), known.Message)
		}
		r.report(v1alpha1.RolloutChecking, "", text)
		return false
	}
	r.requests = nil
	return true
}

// showValues brings the values of the checks up to date, if the rollout's status has to be written anyway.
func (r *run) showValues(stored *v1alpha1.RolloutStatus) {
	if len(r.Status.Checks) == 0 || equality.Semantic.DeepEqual(r.Status, stored) {
		return
	}
	byMember := func(c v1alpha1.CheckStatus, member string) int { return cmp.Compare(c.Cluster, member) }
	checks := r.Status.Checks
	for key, tally := range r.Samples {
		if key.Revision != r.Revision || key.Stage != r.Status.Stage {
			continue
		}
		first, _ := slices.BinarySearchFunc(checks, key.Member, byMember)
		for i := first; i < len(checks) && checks[i].Cluster == key.Member; i++ {
			c := &checks[i]
			if c.Name == key.Name && c.Verdict == v1alpha1.CheckPassed {
				c.Value = tally.Value
			}
		}
	}
}
