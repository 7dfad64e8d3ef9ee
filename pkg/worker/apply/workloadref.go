package apply

import (
	"context"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
)

// awaitWorkloadRefs keeps a Rollout with workloadRef from being Ready until it has seen the latest pod template.
// That is in another object, so an edit of it leaves the Rollout's generation as it is, and its status Healthy
// for a while.
func (w *podWatcher) awaitWorkloadRefs(ctx context.Context, tasks []*task) {
	for _, t := range tasks {
		if t.ID.GroupKind() != manifest.Rollout || !t.outcome.ok() {
			continue
		}
		id, found := manifest.TemplateSource(t.ID, t.want.Body)
		workload := w.cluster.Lookup(id)
		if !found || workload == nil || workload.Generation == t.memory.workloadGeneration {
			continue
		}
		seen, err := w.observedWorkloadGeneration(ctx, t)
		switch {
		case err != nil:
			t.outcome = outcomeOfError(t.ID, err)
		case seen == strconv.FormatInt(workload.Generation, 10):
			t.memory.workloadGeneration = workload.Generation
		default:
			t.outcome = outcomeOfHealth(health.Verdict{
				State:   health.Progressing,
				Message: "its controller has not seen the latest " + id.String() + " yet",
			})
		}
	}
}

// observedWorkloadGeneration reads the state of the Rollout that was judged, and no later one.
func (w *podWatcher) observedWorkloadGeneration(ctx context.Context, t *task) (string, error) {
	live := w.cluster.Lookup(t.ID)
	if live == nil || !w.examiner.isExamined(t, live) {
		// The watch has brought a later state, which makes another sync due.
		return "", nil
	}
	whole, err := t.withBody(ctx, live)
	if stale(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return gjson.Get(whole.Raw, "status.workloadObservedGeneration").String(), nil
}
