package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

const stuckPod = "never became ready, and has a template that is no longer wanted"

// deleteStuckPod deletes a pod that a StatefulSet would wait for without end.
// It returns what to say of that pod, or "".
func (w *podWatcher) deleteStuckPod(ctx context.Context, t *task, pods []pod) string {
	if !slices.ContainsFunc(contentsOf(pods), health.NeverReady) {
		return ""
	}
	// The StatefulSet is read after its pods. The other way round, a pod of a newer template could pass for an old one.
	live, err := t.Get(ctx)
	if err != nil || live == nil {
		return ""
	}
	if live.Hash != t.want.Hash || live.Held || t.held {
		return ""
	}
	statefulSet, err := w.contentOf(ctx, t, live)
	if err != nil {
		return ""
	}
	i := slices.IndexFunc(pods, func(p pod) bool { return health.StuckOn(statefulSet, p.content) })
	if i < 0 {
		return ""
	}
	stuck := pods[i]
	err = w.mayWrite()
	if err == nil {
		handle := member.Handle{Client: t.Client, Resource: member.PodResource, ID: stuck.ID, User: t.User}
		_, err = handle.Delete(ctx, stuck.Object)
	}
	if err != nil {
		return fmt.Sprintf("pod %s %s. To go on, run `kubectl delete pod %[1]s -n %[3]s` in the member",
			stuck.ID.Name, stuckPod, stuck.ID.Namespace)
	}
	w.tell("DeletedStuckPod", t.ID, fmt.Sprintf("its pod %s is deleted, as it %s", stuck.ID.Name, stuckPod))
	return fmt.Sprintf("pod %s is being replaced", stuck.ID.Name)
}
