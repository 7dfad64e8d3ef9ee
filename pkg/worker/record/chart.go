package record

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// maxHistory is how many earlier inputs of a chart are known again in a rollback.
	maxHistory = 128
	// maxIdleBytes bounds the draws that are kept though the chart's latest render made no use of them.
	maxIdleBytes = 128 << 10
)

// Event is what is happening to a chart in a member. It decides which hooks run.
type Event string

// The events, as Helm names them.
const (
	Install  Event = "install"
	Upgrade  Event = "upgrade"
	Rollback Event = "rollback"
	Delete   Event = "delete"
)

// Stage is how far an event has come.
type Stage string

// The stages, in their order.
const (
	// Before means that the hooks ahead of the objects are running.
	Before Stage = "pre"
	// After means that the objects may be written, and the hooks after them are to follow.
	After Stage = "post"
	// Done means that nothing is left to run.
	Done Stage = "done"
)

// Chart is the state of one release.
type Chart struct {
	Namespace string `json:"namespace,omitempty"`
	// Declared and Input are the digests of a template.ChartInput.
	Declared string `json:"declared,omitempty"`
	Input    string `json:"input,omitempty"`
	// Reseed is the text under which the chart draws, and Retired has digests of those that it has left behind.
	Reseed  string   `json:"reseed,omitempty"`
	Retired []string `json:"retired,omitempty"`
	// Reseeded has digests of the chart's own Secrets as they were before a reseed,
	// while the member may still have those.
	Reseeded []string `json:"reseeded,omitempty"`
	// History has the inputs that came before.
	History []string `json:"history,omitempty"`

	// Revision is that of the Bundle with which the event began. Number is what templates see as .Release.Revision.
	Revision int64 `json:"revision,omitempty"`
	Number   int   `json:"number,omitempty"`
	Event    Event `json:"event,omitempty"`
	Stage    Stage `json:"stage,omitempty"`
	// Begun counts the events so far. Unlike Number, it goes on when the chart is installed again,
	// so it tells any two of them apart.
	Begun int `json:"begun,omitempty"`

	// Capabilities and Answers stand for as long as the input does.
	Capabilities chart.Capabilities         `json:"capabilities,omitzero"`
	Answers      map[string]json.RawMessage `json:"answers,omitempty"`
	Draws        chart.Draws                `json:"draws,omitempty"`
	// DrawOrder has the keys of Draws, those that were used longest ago first.
	DrawOrder []string `json:"drawOrder,omitempty"`
	// Located is true once each draw says where it lands.
	Located bool `json:"located,omitempty"`
	// Aliases has, for a checksum in a pod template that Helm computed from a draw of its own, the one
	// that stays in its place. Its keys are the checksums that the chart renders.
	Aliases map[string]string `json:"aliases,omitempty"`

	// DeleteHooks and Workloads are kept for when the chart is gone from the Bundle, or the Bundle from the hub.
	DeleteHooks []Hook        `json:"deleteHooks,omitempty"`
	Workloads   []manifest.ID `json:"workloads,omitempty"`
}

// Hook is a hook as it is to be applied.
type Hook struct {
	ID      manifest.ID      `json:"id"`
	Version string           `json:"version"`
	Body    json.RawMessage  `json:"body"`
	Origin  *manifest.Origin `json:"origin"`
}

func (h Hook) damaged() bool {
	content, err := manifest.Decode(h.Body)
	if err != nil || content == nil {
		return true
	}
	return h.Origin == nil || h.Origin.Hook == nil
}

// Present reports whether the chart may have objects in the member.
func (c Chart) Present() bool { return c.Event != "" && (c.Event != Delete || c.Stage != Done) }

// installed reports whether an install has got past its first hooks, and no delete has.
func (c Chart) installed() bool {
	switch c.Event {
	case Install:
		return c.Stage != Before
	case Delete:
		return c.Stage == Before
	}
	return c.Event == Upgrade || c.Event == Rollback
}

// HookEvent returns the name by which hooks ask for the present stage, such as pre-install.
func (c Chart) HookEvent() string { return string(c.Stage) + "-" + string(c.Event) }

// Begin returns the chart at the start of an event.
func (c Chart) Begin(event Event) Chart {
	c.Number++
	c.Begun++
	c.Event = event
	return c.At(Before)
}

// At returns the chart at the start of a stage of its event.
func (c Chart) At(stage Stage) Chart {
	c.Stage = stage
	return c
}

// Next returns the chart at the start of the stage after its present one.
func (c Chart) Next() Chart {
	if c.Stage == Before {
		return c.At(After)
	}
	return c.At(Done)
}

// HookObjects returns the delete hooks. They have no hash until they are edited.
func (c Chart) HookObjects() []*manifest.Object {
	objects := make([]*manifest.Object, len(c.DeleteHooks))
	for i, hook := range c.DeleteHooks {
		objects[i] = &manifest.Object{ID: hook.ID, Version: hook.Version, Body: hook.Body, Origin: hook.Origin}
	}
	return objects
}

// Move is what a member is asked to have of a chart.
type Move struct {
	Namespace, Declared, Input string
	// Revision is that of the Bundle, and RolledBack true if a rollback made it.
	Revision   int64
	RolledBack bool
	// HelmRevision is that of a release of this name which Helm made, or 0.
	HelmRevision int
}

// IsNew reports whether a move installs the chart, unless Helm has done so.
func (c Chart) IsNew(m Move) bool { return !c.installed() || c.Namespace != m.Namespace }

// Advance returns the state that a move leads to. An event begins only if another revision gives the chart another
// input. An input that changes by itself, with a Secret or a label, runs no hook, unless it may mend one that holds
// back the objects.
func (c Chart) Advance(m Move) Chart {
	next := c
	next.Namespace = m.Namespace
	next.Declared = m.Declared
	next.Input = m.Input
	underWay := c.Event != "" && c.Event != Delete
	if underWay && c.Input == m.Input {
		return next
	}
	next.Answers = nil
	if c.Input != "" && !slices.Contains(c.History, c.Input) {
		next.History = last(append(slices.Clip(c.History), c.Input), maxHistory)
	}
	if underWay && c.Declared == m.Declared && c.Stage != Before {
		return next
	}
	next.Revision = m.Revision
	switch {
	case c.IsNew(m) && m.HelmRevision > 0:
		next.Number = m.HelmRevision
		return next.Begin(Upgrade)
	case c.IsNew(m) && c.Event != Install:
		next.Number = 0
		return next.Begin(Install)
	case c.IsNew(m):
		return next.Begin(Install)
	case (m.RolledBack || m.Revision < c.Revision) && slices.Contains(c.History, m.Input):
		return next.Begin(Rollback)
	}
	return next.Begin(Upgrade)
}

// Drew returns the chart with some draws, of which a render has used those with some keys. The others stay while
// there is room, for a rollback to find. Those that the chart may still copy are the last to go.
func (c Chart) Drew(draws chart.Draws, used []string) Chart {
	age := map[string]int{}
	for i, key := range c.DrawOrder {
		age[key] = len(c.DrawOrder) - i
	}
	var standing, others []string
	for _, key := range slices.Sorted(maps.Keys(draws)) {
		switch home := draws[key].Home; {
		case slices.Contains(used, key):
		case home.Idle && !home.Gone:
			standing = append(standing, key)
		default:
			others = append(others, key)
		}
	}
	slices.SortStableFunc(others, func(a, b string) int { return age[b] - age[a] })
	idle := append(others, standing...)

	const entryBytes = 128
	c.Draws = maps.Clone(draws)
	bytes := 0
	for i := len(idle) - 1; i >= 0; i-- {
		bytes += entryBytes + len(draws[idle[i]].Value)
		if bytes > maxIdleBytes {
			delete(c.Draws, idle[i])
			idle = slices.Delete(idle, i, i+1)
		}
	}
	c.DrawOrder = append(idle, used...)
	return c
}
