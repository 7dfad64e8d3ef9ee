package entrance

import (
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// refusalLife outlasts the longest pause between two calls of an agent.
const refusalLife = 30 * time.Second

// refusal is a cluster that calls with a member's token, and is not the one that joined.
type refusal struct {
	clusterID string
	expiry    clock.Timer
}

// noteRefusal lists such a cluster in the table for as long as it keeps calling, so that the member's status can name
// it. One for each member is enough for that.
func (e *Entrance) noteRefusal(agent caller, clusterID string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if noted := e.refusals[agent.member]; noted != nil {
		if noted.clusterID == clusterID {
			noted.expiry.Reset(refusalLife)
		}
		return
	}
	noted := &refusal{clusterID: clusterID, expiry: e.clock.NewTimer(refusalLife)}
	e.refusals[agent.member] = noted
	go func() {
		remove := e.Table.Add(&tunnel.Tunnel{Member: agent.member, ClusterID: clusterID, Refused: true})
		e.awaitExpiry(agent, noted)
		remove()
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.refusals, agent.member)
	}()
}

// awaitExpiry returns once a refusal has expired, or the caller's token is revoked.
func (e *Entrance) awaitExpiry(agent caller, noted *refusal) {
	for {
		changed := e.nextChange()
		if e.review(agent) != nil {
			return
		}
		select {
		case <-changed:
		case <-noted.expiry.C():
			return
		case <-e.life.Done():
			return
		}
	}
}
