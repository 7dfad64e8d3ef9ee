package fairqueue

import (
	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Shares say how many of a workqueue's workers one namespace may occupy.
type Shares struct {
	Changes, Routine int
	IsRoutine        func(manifest.Owner) bool
}

// NewWorkqueue is NewTyped for Bundles. It goes once its callers use that.
func NewWorkqueue(name string, shares Shares) workqueue.TypedDelayingInterface[manifest.Owner] {
	return NewTyped(name, func(owner manifest.Owner) Lane {
		if shares.IsRoutine(owner) {
			return Lane{Namespace: owner.Namespace, Routine: true, Share: shares.Routine}
		}
		return Lane{Namespace: owner.Namespace, Share: shares.Changes}
	})
}
