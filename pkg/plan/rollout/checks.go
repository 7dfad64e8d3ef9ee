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

// maxChecks bounds the checks of a stage times its members, all of which status holds.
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
			key, status := analysis.KeyOf(r.Revision, s.Name, m.Name, spec), stored[[2]string{m.Name, spec.Name}]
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
			switch {
			case fail != nil:
			case status.Failures > spec.FailureLimit:
				fail = func() {
					r.fail(m, v1alpha1.ReasonCheckFailed, fmt.Sprintf("check %s failed in member %s on revision %d", spec.Name, m.Name, r.Revision), status.Message)
				}
			// An earlier error may have passed, or be from before the hub was down, so it takes a sample at the deadline to fail.
			case status.Verdict == v1alpha1.CheckUnknown && sampled && !tally.At.Before(request.Deadline):
				fail = func() {
					r.fail(m, v1alpha1.ReasonCheckUnknown, fmt.Sprintf("check %s had no verdict in member %s on revision %d for %s", spec.Name, m.Name, r.Revision, r.deadline()), tally.Message)
				}
			}
		}
	}
	if fail != nil {
		fail()
	}
	return fail == nil
}

// checksPass reports whether each check has passed its latest sample, and that was taken no earlier than the end of the soak.
func (r *run) checksPass(s stage, end time.Time) bool {
	for _, request := range r.requests {
		tally := r.Samples[request.Key]
		if tally.Verdict == v1alpha1.CheckPassed && !tally.At.Before(end) {
			continue
		}
		text := fmt.Sprintf("stage %s waits for check %s to pass in member %s", s.Name, request.Name, request.Member)
		if known := request.Known; known.Verdict == v1alpha1.CheckUnknown {
			text += fmt.Sprintf(", and fails at %s: %s", known.Since.Add(r.deadline()).UTC().Format(time.RFC3339), known.Message)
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
	for key, tally := range r.Samples {
		i, found := slices.BinarySearchFunc(r.Status.Checks, key.Member, func(c v1alpha1.CheckStatus, member string) int { return cmp.Compare(c.Cluster, member) })
		for ; found && i < len(r.Status.Checks) && r.Status.Checks[i].Cluster == key.Member; i++ {
			if c := &r.Status.Checks[i]; key.Revision == r.Revision && key.Stage == r.Status.Stage && c.Name == key.Name && c.Verdict == v1alpha1.CheckPassed {
				c.Value = tally.Value
			}
		}
	}
}
