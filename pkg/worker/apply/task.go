package apply

import (
	"cmp"
	"sync"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// task is the work on one object. It is what the parts of a sync pass to each other.
type task struct {
	member.Handle
	// want is nil for an object that is to go.
	want    *manifest.Object
	memory  *objectMemory
	outcome outcome
	// waitsFor is the object whose outcome keeps this one from being written.
	waitsFor *task
	// hookOf is set if the object is a hook that is due.
	hookOf hookStage
	// held is true if the object depends on a host value that waits at the gate, and so is only examined.
	held bool
	// wrote is true once this sync has applied the object.
	wrote bool
	// awaitsTTL is true of a Job that this sync has left without its TTL, until the ledger has it.
	awaitsTTL bool
	// uncounted is true if maxPrunes was checked on the assumption that the object is not deleted.
	uncounted bool
	// found is true of a shared CRD that a tenant's chart brings, and that the member has. It is not looked at.
	found bool
	// helmRelease and uncached are set for an object that Helm has left: the name of the release, and its state.
	helmRelease string
	uncached    *member.Object
	// kept is what controllers keep of the state of the object that was last compared or written over.
	kept drift.Kept
	// latest is the state of the object that this sync last examined.
	latest *member.Object
	// refusal is the error of a write that the member refused.
	refusal error
	// noWay is that error too, if dry runs found no way around it.
	noWay error

	podsOnce sync.Once
	podList  []pod
	podsErr  error
}

// runs reports whether the object is applied and healthy, whether or not it has drifted.
func (t *task) runs() bool {
	if t.outcome.ok() {
		return true
	}
	onlyDrifted := t.outcome.state == v1alpha1.StateDrifted && t.outcome.applied()
	return onlyDrifted && t.health().ok()
}

// health returns the outcome that the last examination of the object comes to.
func (t *task) health() outcome { return outcomeOfHealth(t.memory.examined.health) }

// hadManifest reports whether the object was last seen with the manifest that it is to have.
func (t *task) hadManifest() bool { return t.memory != nil && t.memory.Hash == t.want.Hash }

// lookup returns what is known of an object that is to go, with no request.
func (s *scope) lookup(t *task) *member.Object { return cmp.Or(s.cluster.Lookup(t.ID), t.uncached) }

// filter returns the tasks of which something is true.
func filter(tasks []*task, keep func(*task) bool) []*task {
	var kept []*task
	for _, t := range tasks {
		if keep(t) {
			kept = append(kept, t)
		}
	}
	return kept
}
