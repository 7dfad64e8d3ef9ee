package agent

import (
	"net/http"
	"sync/atomic"
)

// Readiness answers a kubelet's probe. It passes while the hub has accepted the agent's tunnel, so a Deployment never
// replaces an agent that works by one that cannot connect. The zero value is not ready.
type Readiness struct {
	// accepted belongs to the present tunnel, so a verdict that arrives as its tunnel ends counts for nothing.
	accepted atomic.Pointer[atomic.Bool]
}

// ServeHTTP answers any request.
func (r *Readiness) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	accepted := r.accepted.Load()
	if accepted == nil || !accepted.Load() {
		http.Error(w, "the agent has no tunnel to the hub; its log says why", http.StatusServiceUnavailable)
	}
}
