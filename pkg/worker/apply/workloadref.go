package apply

import (
	"context"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
)

// awaitWorkloads keeps a Rollout with workloadRef from being Ready until it has seen the latest pod template. That is
// in another object, so an edit of it leaves the Rollout's generation as it is, and its status Healthy for a while.
func (s *syncer) awaitWorkloads(ctx context.Context) {
	for _, t := range s.tasks {
		if t.ID.GroupKind() != manifest.Rollout || !t.outcome.ok() {
			continue
		}
		id, found := manifest.TemplateSource(t.ID, t.want.Body)
		workload := s.cluster.Lookup(id)
		if !found || workload == nil || workload.Generation == t.memory.workloadGeneration {
			continue
		}
		seen, err := s.observedWorkloadGeneration(ctx, t)
		switch {
		case err != nil:
			t.outcome = outcomeOfError(t.ID, err)
		case seen == strconv.FormatInt(workload.Generation, 10):
			t.memory.workloadGeneration = workload.Generation
		default:
			t.outcome = outcomeOf(health.Verdict{State: health.Progressing, Message: "its controller has not seen the latest " + id.String() + " yet"})
		}
	}
}

// observedWorkloadGeneration reads the state of the Rollout that was judged, and no later one.
func (s *syncer) observedWorkloadGeneration(ctx context.Context, t *task) (string, error) {
	live := s.cluster.Lookup(t.ID)
	if live == nil || !s.examined(t, live) {
		// The watch has brought a later state, which makes another sync due.
		return "", nil
	}
	whole, err := s.withBody(ctx, t, live)
	if stale(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return gjson.Get(whole.Raw, "status.workloadObservedGeneration").String(), nil
}
