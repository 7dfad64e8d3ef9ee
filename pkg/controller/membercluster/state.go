package membercluster

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// memberState is what the controller has told a member's worker, and heard from it. The controller's lock guards it.
type memberState struct {
	settings worker.Settings
	// generation and joinedID are those of the MemberCluster that the settings were made from.
	generation int64
	joinedID   string
	claimedID  string

	// agentLeft is when the member was first found to have no agent connected, or zero.
	agentLeft time.Time
	// agentSeen is true once the member has answered this controller.
	agentSeen bool

	// probed is nil until the worker has reported on the present settings.
	probed   *assignment.Probed
	searched assignment.Searched
	strays   sets.Set[manifest.Owner]
}

// Receive takes in a report from a member's worker. It only notes it and queues work.
func (c *Controller) Receive(report assignment.Report) {
	switch r := report.(type) {
	case assignment.Probed:
		c.note(r.Member, func(m *memberState) {
			if r.Serial == m.settings.Serial {
				m.probed = &r
			}
		})
	case assignment.Searched:
		c.note(r.Member, func(m *memberState) { m.searched = r })
	case assignment.Strays:
		c.note(r.Member, func(m *memberState) {
			if r.Present {
				m.strays.Insert(r.Owner)
			} else {
				m.strays.Delete(r.Owner)
			}
		})
	}
}

func (c *Controller) note(name string, change func(*memberState)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.members[name]; m != nil {
		change(m)
		c.queue.Add(name)
	}
}

// observe brings a member's settings up to date, and returns them with what the worker has reported on them.
// Any change asks for a new probe, because the last one says nothing of the member as it is now declared.
func (c *Controller) observe(cluster *v1alpha1.MemberCluster, route member.Route) (worker.Settings, observation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[cluster.Name]
	if m == nil || m.settings.UID != cluster.UID {
		c.release(cluster.Name)
		m = &memberState{
			settings: worker.Settings{UID: cluster.UID, Routine: isReady(cluster)},
			strays:   sets.New[manifest.Owner](),
		}
		c.members[cluster.Name] = m
	}
	last := m.settings.Route
	rerouted := (route == nil) != (last == nil) || (route != nil && !route.SameConnection(last))
	// An ID is cleared or replaced to accept a rebuilt cluster, and the last probe may be of the old one.
	rebuilt := m.joinedID != "" && m.joinedID != cluster.Status.ID
	if rerouted || rebuilt || m.generation != cluster.Generation {
		c.serials++
		m.settings.Serial = c.serials
		m.probed = nil
	}
	if rebuilt {
		m.settings.AcceptedID = ""
	}
	m.settings.Route = route
	m.generation = cluster.Generation
	m.joinedID = cluster.Status.ID

	seen := observation{probed: m.probed, strays: m.strays.UnsortedList()}
	if m.searched.UID == cluster.UID {
		seen.searched = m.searched
	}
	if m.probed != nil && (m.probed.Credential != nil || m.probed.RenewalFailure != "") {
		// A renewal is acted on once. If that fails, the next probe brings another.
		handled := *m.probed
		handled.Credential = nil
		handled.RenewalFailure = ""
		m.probed = &handled
	}
	return m.settings, seen
}

// agentsReturn is how long all agents may take to be back after the server or its leader has changed.
const agentsReturn = time.Minute

// awaitAgent returns for how much longer a member that was Ready stays so although no agent is connected.
// An agent calls again by itself, and a restart of the hub is no failure of the member.
func (c *Controller) awaitAgent(cluster *v1alpha1.MemberCluster, failure *member.Failure) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[cluster.Name]
	if failure == nil || failure.Reason != v1alpha1.ReasonAgentNotConnected || !isReady(cluster) {
		m.agentLeft = time.Time{}
		m.agentSeen = m.agentSeen || failure == nil
		return 0
	}
	if m.agentLeft.IsZero() {
		m.agentLeft = time.Now()
	}
	pause := time.Until(m.agentLeft.Add(3 * c.ProbeInterval))
	if !m.agentSeen {
		return max(pause, time.Until(c.began.Add(agentsReturn)))
	}
	return pause
}

// accept notes which cluster may be written to, or with "" that none may, and returns the settings that say so.
func (c *Controller) accept(name, id string) worker.Settings {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members[name].settings.AcceptedID = id
	return c.members[name].settings
}

// claim reserves a cluster for a member. It returns the name of another member that has it already.
func (c *Controller) claim(cluster *v1alpha1.MemberCluster, id string) (holder string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	holder = c.claims[id]
	if holder != "" && holder != cluster.Name {
		return holder
	}
	for _, name := range c.indexed(byID, id) {
		if name != cluster.Name && cluster.Status.ID != id {
			return name
		}
	}
	c.release(cluster.Name)
	c.claims[id] = cluster.Name
	c.members[cluster.Name].claimedID = id
	return ""
}

// release gives up a member's claim on its cluster. It expects the lock to be held.
func (c *Controller) release(name string) {
	if m := c.members[name]; m != nil {
		delete(c.claims, m.claimedID)
		m.claimedID = ""
	}
}

// forget ends the connection to a member that has left.
func (c *Controller) forget(name string) {
	c.Dispatcher.Configure(name, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(name)
	delete(c.members, name)
}
