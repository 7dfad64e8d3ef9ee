package e2e

import (
	"errors"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

func TestALeaderThatWakesFromAPauseWritesNothing(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Replicas: 2, Borrow: shared.Members[:1]})
	namespace := h.namespace(t)
	h.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("changed", "old")))
	h.waitReady(t, namespace, "app")

	leader := leaderOf(t, h)
	must(t, leader.Pause())
	eventually(t, func() error {
		return h.tryBundle(t.Context(), namespace, "app", specOf(onOne, aConfigMap("changed", "new"), aConfigMap("added", "new")))
	})
	versions := map[string]string{}
	for _, name := range []string{"changed", "added"} {
		versions[name] = inOne(t, configMaps, namespace, name).await("data.value", "new").GetResourceVersion()
	}
	must(t, leader.Wake())
	eventually(t, func() error {
		metrics, err := leader.Metrics(t.Context())
		if err == nil && metrics.Sum("flotilla_member_state") > 0 {
			return errors.New("the leader that woke still runs its controllers")
		}
		return err
	})
	for name, version := range versions {
		inOne(t, configMaps, namespace, name).expect("metadata.resourceVersion", version)
	}
	h.deleteBundle(t, namespace, "app")
}
