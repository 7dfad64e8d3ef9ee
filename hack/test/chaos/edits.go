package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

const (
	// The staged Bundle aside, there are between minBundles and maxBundles.
	minBundles = 4
	maxBundles = 8
	maxObjects = 6
)

var colours = []string{"blue", "green", ""}

func plain(b *bundle) bool { return b.canary == "" }

func (r *run) createBundle(ctx context.Context) error {
	if len(r.model.sorted(plain)) >= maxBundles {
		return errNoTarget
	}
	return r.create(ctx, pick(r, colours), !r.oneIn(3))
}

func (r *run) create(ctx context.Context, colour string, namespaced bool) error {
	b := &bundle{name: fmt.Sprintf("%s-b%d", r.namespace, r.next()), colour: colour, guarded: r.oneIn(3), objects: map[key]string{}}
	if namespaced {
		b.namespace = r.namespace
	}
	for range 2 + r.rand.IntN(3) {
		r.enlist(b, r.freeKey(b))
	}
	r.note("create %s: ClusterBundle=%t colour=%q guarded=%t %v", b.name, b.namespace == "", b.colour, b.guarded, b.objects)
	return r.store(ctx, b)
}

// enlist gives an object a new value in a Bundle.
func (r *run) enlist(b *bundle, k key) {
	b.objects[k] = newValue("v", r.next())
	r.promoted[k] = r.promoted[k] || b.namespace == ""
}

// mayList reports whether a Bundle can list an object beside the others that do, one aside.
// A Bundle inherits nothing from a ClusterBundle, so it gets no object that one has ever had.
func (r *run) mayList(b *bundle, k key, aside *bundle) bool {
	rivals := r.model.sorted(func(other *bundle) bool {
		apart := other.colour != "" && b.colour != "" && other.colour != b.colour && other.namespace == b.namespace
		return other != aside && other.lists(k) && !apart
	})
	return len(rivals) == 0 && !b.lists(k) && (b.namespace == "" || !r.promoted[k])
}

// freeKey returns an object that the Bundle may add: half the time, one that has been used before.
func (r *run) freeKey(b *bundle) key {
	if k := pick(r, r.known[max(0, len(r.known)-20):]); r.oneIn(2) && k != (key{}) && r.mayList(b, k, nil) {
		return k
	}
	choices := slices.DeleteFunc(slices.Sorted(maps.Keys(kinds)), func(kind string) bool { return kind == clusterRole && b.namespace != "" })
	k := key{pick(r, choices), fmt.Sprintf("o%d", r.next())}
	r.known = append(r.known, k)
	return k
}

func (r *run) deleteBundle(ctx context.Context) error {
	bundles := r.model.sorted(plain)
	if len(bundles) <= minBundles {
		return errNoTarget
	}
	b := pick(r, bundles)
	r.note("delete %s", b.name)
	return r.discard(ctx, b)
}

func (r *run) editBundle(ctx context.Context) error {
	b := pick(r, r.model.sorted(plain))
	for range 1 + r.rand.IntN(3) {
		switch k := pick(r, b.keys()); {
		case r.oneIn(3) && len(b.objects) > 1:
			delete(b.objects, k)
		case r.oneIn(2) && len(b.objects) < maxObjects:
			r.enlist(b, r.freeKey(b))
		default:
			r.enlist(b, k)
		}
	}
	r.note("edit %s: %v", b.name, b.objects)
	return r.store(ctx, b)
}

// moveObject adds an object to one Bundle, and then drops it from another or deletes that one.
func (r *run) moveObject(ctx context.Context) error {
	bundles := r.model.sorted(plain)
	from := pick(r, bundles)
	k := pick(r, from.keys())
	to := pick(r, r.model.sorted(func(b *bundle) bool { return plain(b) && r.mayList(b, k, from) }))
	if to == nil || len(from.objects) == 1 && len(bundles) <= minBundles {
		return errNoTarget
	}
	r.enlist(to, k)
	r.note("move %s from %s to %s, as %s", k, from.name, to.name, to.objects[k])
	if err := r.store(ctx, to); err != nil {
		return err
	}
	if len(from.objects) == 1 {
		r.note("delete %s, which has nothing else", from.name)
		return r.discard(ctx, from)
	}
	delete(from.objects, k)
	return r.store(ctx, from)
}

// shareObject has Bundles of two colours list one object, so that relabelling a member hands it over.
func (r *run) shareObject(ctx context.Context) error {
	from := pick(r, r.model.sorted(plain))
	k := pick(r, from.keys())
	to := pick(r, r.model.sorted(func(b *bundle) bool { return plain(b) && r.mayList(b, k, nil) }))
	if to == nil {
		return errNoTarget
	}
	r.enlist(to, k)
	r.note("list %s of %s in %s too, as %s", k, from.name, to.name, to.objects[k])
	return r.store(ctx, to)
}

// staged returns the one Bundle that has a rollout.
func (r *run) staged() *bundle {
	name := r.namespace + "-staged"
	if b := r.model.bundles[name]; b != nil {
		return b
	}
	return &bundle{name: name, namespace: r.namespace, canary: pick(r, r.fleet.Members).Name}
}

func (r *run) shipGood(ctx context.Context) error {
	b := r.staged()
	// Most bad changes are left until the round ends, so that the way back is checked.
	if b.failing() && b.shippedIn == r.round() && !r.oneIn(4) {
		return errNoTarget
	}
	b.good = nil
	return r.ship(ctx, b, newValue("v", r.next()))
}

// shipBad needs the last good change to have passed, or the model could not tell where the members return to.
func (r *run) shipBad(ctx context.Context) error {
	if b := r.staged(); b.good != nil {
		return r.ship(ctx, b, newValue(badPrefix, r.next()))
	}
	return errNoTarget
}

func (r *run) ship(ctx context.Context, b *bundle, value string) error {
	b.objects = map[key]string{{deployment, "staged"}: value, {configMap, "staged"}: value}
	b.shippedIn = r.round()
	r.note("roll out %s, first to %s", value, b.canary)
	return r.store(ctx, b)
}

func (r *run) relabel(ctx context.Context) error {
	member, colour := pick(r, r.fleet.Members).Name, pick(r, []string{"blue", "blue", "green", "green", ""})
	if r.model.colours[member] == colour {
		return errNoTarget
	}
	r.note("relabel %s from %q to %q", member, r.model.colours[member], colour)
	return r.paint(ctx, member, colour)
}

func (r *run) approve(ctx context.Context) error {
	r.note("approve what is held")
	return persist(ctx, func() error {
		state, err := r.readHub(ctx)
		if err != nil {
			return err
		}
		return r.approveHeld(ctx, state)
	})
}
