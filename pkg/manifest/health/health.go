// Package health judges whether a live object is running, by a Bundle's own
// checks or else by built-in rules. It reads no clock and talks to no cluster.
package health

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// State is how an object is doing.
type State int

const (
	// Ready means that the object runs as declared.
	Ready State = iota
	// Progressing means that it may still become Ready by itself.
	Progressing
	// Failed means that it will not.
	Failed
)

// String returns the name of the state.
func (s State) String() string { return [...]string{"Ready", "Progressing", "Failed"}[s] }

// Verdict is the state of an object and, unless it is Ready, the reason.
type Verdict struct {
	State   State
	Message string
	// ReadyIf, if set, is what only the member knows, and what would make the object Ready as it is.
	ReadyIf Proviso
}

// Proviso is a statement about a member's set-up.
type Proviso int8

const (
	// KindHasNoReport says that objects of the kind never get a status that tells how they are doing.
	KindHasNoReport Proviso = iota + 1
	// ClassBindsLate says that a claim's StorageClass waits for a pod to use it.
	ClassBindsLate
)

func progressing(format string, args ...any) Verdict {
	return Verdict{State: Progressing, Message: fmt.Sprintf(format, args...)}
}

// Checks are the compiled health checks of a Bundle. They are safe for
// concurrent use. A nil *Checks judges by the built-in rules alone.
type Checks struct {
	byKind map[schema.GroupKind]check
}

func (c *Checks) lookup(kind schema.GroupKind) (check, bool) {
	if c == nil {
		return check{}, false
	}
	found, ok := c.byKind[kind]
	return found, ok
}

// Judge returns the verdict on a live object, which it does not change.
// The verdict means nothing if the meter has ended.
func (c *Checks) Judge(meter *budget.Meter, kind schema.GroupKind, object map[string]any) Verdict {
	if c.Static(kind) {
		return Verdict{}
	}
	if manifest.Text(object, "metadata", "deletionTimestamp") != "" {
		return progressing("it is being deleted")
	}
	custom, checked := c.lookup(kind)
	var known *rule
	if !checked {
		known = knownRule(meter, kind, object)
		if known != nil && known.Healthy == "" {
			return Verdict{}
		}
	}
	// A status that describes an earlier spec says nothing about this one, whoever reads it.
	generation, counted := manifest.Map(object, "metadata")["generation"].(int64)
	observed, said := observedGeneration(object)
	if said && counted && observed != generation {
		return judgeBehind(object, generation)
	}
	switch {
	case checked:
		return custom.judge(meter, object)
	case known != nil:
		return discreet(known.judge(meter, object), kind, object)
	case !manifest.BuiltIn(kind) && unreported(object):
		message := fmt.Sprintf("no controller has written its status. If none ever does, "+
			`add to spec.health: {group: %s, kind: %s, healthy: "true"}`, kind.Group, kind.Kind)
		return Verdict{ReadyIf: KindHasNoReport, State: Progressing, Message: message}
	}
	return discreet(judgeBuiltIn(kind, object), kind, object)
}

// Static reports whether every existing object of the kind is Ready, so that
// nobody needs to decode one to judge it.
func (c *Checks) Static(kind schema.GroupKind) bool {
	_, custom := c.lookup(kind)
	if custom || static(kind) {
		return !custom
	}
	known := knownRule(nil, kind, nil)
	return known != nil && known.Healthy == ""
}

// Key identifies the check for a kind: equal keys give equal verdicts.
// It is empty for the built-in rules.
func (c *Checks) Key(kind schema.GroupKind) string {
	found, _ := c.lookup(kind)
	return found.key
}
