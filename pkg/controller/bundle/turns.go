package bundle

import (
	"sync"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// turns keeps the workers of the two queues from reconciling one Bundle at once.
type turns struct {
	// taken maps a Bundle to a channel that is closed when its turn is given back.
	taken sync.Map
}

// take waits for the Bundle's turn, and returns the function that gives it back.
func (t *turns) take(owner manifest.Owner) (giveBack func()) {
	mine := make(chan struct{})
	for {
		other, busy := t.taken.LoadOrStore(owner, mine)
		if !busy {
			return func() {
				t.taken.Delete(owner)
				close(mine)
			}
		}
		<-other.(chan struct{})
	}
}
