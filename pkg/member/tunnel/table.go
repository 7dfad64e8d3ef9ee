package tunnel

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

// ErrNone is the error of a request to a member that has no tunnel.
var ErrNone = errors.New("no agent is connected")

// Tunnel leads to one agent.
type Tunnel struct {
	Member string
	// ClusterID is the cluster that answered when the tunnel was opened.
	ClusterID string
	// TokenSecret is the one in the host that the agent's token is bound to.
	TokenSecret string
	// Remote is true if another replica holds it.
	Remote bool
	// Refused is true if this only notes that the agent of another cluster keeps calling. It carries no request.
	Refused bool
	http.RoundTripper
}

// Table holds the tunnels that this replica can use. The zero value is empty, and safe for concurrent use.
type Table struct {
	mu sync.RWMutex
	// byMember has the newest last.
	byMember  map[string][]*Tunnel
	listeners []*func(*Tunnel)
}

// Add makes a tunnel usable until remove is called.
func (t *Table) Add(tunnel *Tunnel) (remove func()) {
	t.change(tunnel, func(open []*Tunnel) []*Tunnel { return append(open, tunnel) })
	return func() {
		t.change(tunnel, func(open []*Tunnel) []*Tunnel {
			return slices.DeleteFunc(open, func(other *Tunnel) bool { return other == tunnel })
		})
	}
}

func (t *Table) change(tunnel *Tunnel, edit func([]*Tunnel) []*Tunnel) {
	t.mu.Lock()
	if t.byMember == nil {
		t.byMember = map[string][]*Tunnel{}
	}
	t.byMember[tunnel.Member] = edit(t.byMember[tunnel.Member])
	if len(t.byMember[tunnel.Member]) == 0 {
		delete(t.byMember, tunnel.Member)
	}
	listeners := slices.Clone(t.listeners)
	t.mu.Unlock()
	for _, listener := range listeners {
		(*listener)(tunnel)
	}
}

// Listen has a function called for each tunnel that comes or goes, until stop is called.
func (t *Table) Listen(listener func(*Tunnel)) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listeners = append(t.listeners, &listener)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.listeners = slices.DeleteFunc(t.listeners, func(other *func(*Tunnel)) bool { return other == &listener })
	}
}

// Local returns the tunnels that this replica holds.
func (t *Table) Local() (local []*Tunnel) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, open := range t.byMember {
		local = append(local, open...)
	}
	return slices.DeleteFunc(local, func(tunnel *Tunnel) bool { return tunnel.Remote })
}

// Find returns a member's tunnel to a cluster, or with "" to any, or nil. It prefers a local one, and then
// the newest, because an agent that calls again may know of a broken network before the hub does.
func (t *Table) Find(member, clusterID string) (found *Tunnel) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, tunnel := range t.byMember[member] {
		otherCluster := clusterID != "" && tunnel.ClusterID != clusterID
		if tunnel.Refused || otherCluster {
			continue
		}
		if found == nil || found.Remote || !tunnel.Remote {
			found = tunnel
		}
	}
	return found
}

// RefusedCluster returns a cluster whose agent calls with a member's token and is refused, or "".
func (t *Table) RefusedCluster(member string) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, tunnel := range t.byMember[member] {
		if tunnel.Refused {
			return tunnel.ClusterID
		}
	}
	return ""
}

// Transport returns a transport to a member. Whichever tunnels come and go, all of its requests reach the cluster
// that the first one did. That is the cluster that has joined, if one has and its agent is connected.
func (t *Table) Transport(member, joinedID string) http.RoundTripper {
	return &transport{table: t, member: member, joinedID: joinedID}
}

type transport struct {
	table            *Table
	member, joinedID string
	clusterID        atomic.Pointer[string]
}

func (t *transport) pick() *Tunnel {
	joined := t.table.Find(t.member, t.joinedID)
	first := cmp.Or(joined, t.table.Find(t.member, ""))
	if first != nil && t.clusterID.Load() == nil {
		t.clusterID.CompareAndSwap(nil, &first.ClusterID)
	}
	bound := t.clusterID.Load()
	switch {
	case bound == nil:
		return nil
	case joined != nil && joined.ClusterID == *bound:
		return joined
	case joined != nil && t.joinedID != "":
		// This transport is bound to another cluster, and now the right one has called. Failing makes the hub
		// connect anew.
		return nil
	default:
		return t.table.Find(t.member, *bound)
	}
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	tunnel := t.pick()
	if tunnel == nil {
		return nil, ErrNone
	}
	response, err := tunnel.RoundTrip(r)
	if err != nil {
		if r.Context().Err() == nil && t.pick() == nil {
			return nil, ErrNone
		}
		return nil, err
	}
	failure := response.Header.Get(HeaderFailure)
	switch failure {
	case "":
		return response, nil
	case ErrNone.Error():
		err = ErrNone
	case ErrBusy.Error():
		err = ErrBusy
	default:
		err = errors.New("its agent says: " + failure)
	}
	_ = response.Body.Close() // It is empty.
	return nil, err
}
