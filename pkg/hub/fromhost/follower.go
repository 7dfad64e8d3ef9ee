package fromhost

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// resolveEvery is how often a kind that the host lacks is looked for again.
const resolveEvery = 5 * time.Second

// watchBytes is about what a watch takes, besides its objects.
const watchBytes = 32 << 10

// errNotListed is the state of a watch whose first list is under way.
var errNotListed = errors.New("not listed yet")

var namespaces = &member.Resource{Kind: manifest.Namespace, Version: "v1", Plural: "namespaces"}

// Follower keeps one watch for each distinct reference, however many members it yields an object for.
// It holds only the host objects that some Bundle may deliver.
type Follower struct {
	life    context.Context
	client  *member.Client
	changed func(manifest.Owner)
	// held counts the bytes of the watches of each namespace's Bundles.
	held      *budget.Allowance[source]
	errNoRoom error

	mu      sync.Mutex
	watches map[source]*watch
	used    map[manifest.Owner]sets.Set[source]
}

// NewFollower returns a follower that tells changed whose host objects changed, until ctx ends.
// It holds at most limit bytes for the Bundles of one namespace.
func NewFollower(ctx context.Context, client *member.Client, limit int64, changed func(manifest.Owner)) *Follower {
	return &Follower{
		life: ctx, client: client, changed: changed, held: budget.NewAllowance[source](limit),
		errNoRoom: budget.Exceeded("the namespace's Bundles may follow at most %d MiB of host objects; use fewer references, or narrower ones", limit>>20),
		watches:   map[source]*watch{}, used: map[manifest.Owner]sets.Set[source]{},
	}
}

// hold reports whether there is room for a watch whose objects take so many bytes.
func (f *Follower) hold(s source, bytes int) bool {
	return !s.confined || f.held.Set(s.namespace, s, int64(bytes))
}

// Objects returns the host objects of a revision, and follows them from now on.
// Objects and listings that have not changed are the same pointers as before. An error is
// a *plan.Wait or a *plan.Problem.
func (f *Follower) Objects(owner manifest.Owner, content *v1alpha1.Content) (Objects, Listings, error) {
	shared, own, err := sourcesOf(owner, content)
	if len(shared)+len(own) == 0 {
		return nil, nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.follow(owner, slices.Concat(shared, own)); err != nil {
		return nil, nil, err
	}
	var all Objects
	size := 0
	for _, s := range shared {
		w := f.watches[s]
		size += w.size
		if size > maxBytes {
			return nil, nil, s.problem(errTooLarge)
		}
		if problem := cmp.Or(w.err, s.check(len(w.objects))); problem != nil {
			return nil, nil, s.problem(problem)
		}
		for _, name := range slices.Sorted(maps.Keys(w.objects)) {
			all = append(all, w.objects[name])
		}
	}
	listings := Listings{}
	for _, s := range own {
		if listings[s] != nil {
			continue
		}
		w := f.watches[s]
		size += w.size
		if size > maxBytes {
			return nil, nil, s.problem(errTooLarge)
		}
		if w.listing == nil {
			w.listing = &listing{objects: maps.Clone(w.objects), err: w.err}
		}
		listings[s] = w.listing
	}
	return all, listings, nil
}

// follow sees to it that each of some sources has a watch. It fails until all of them have been listed.
func (f *Follower) follow(owner manifest.Owner, sources []source) (err error) {
	if f.used[owner] == nil {
		f.used[owner] = sets.New[source]()
	}
	for _, s := range sources {
		if f.watches[s] == nil && !f.hold(s, watchBytes) {
			return s.problem(f.errNoRoom)
		}
		w := f.watch(s)
		w.owners.Insert(owner)
		f.used[owner].Insert(s)
		if errors.Is(w.err, errNotListed) {
			err = &plan.Wait{For: "the host to list " + s.String()}
		}
	}
	return err
}

// Retain stops following, for a Bundle, whatever the given revisions do not refer to.
func (f *Follower) Retain(owner manifest.Owner, contents []*v1alpha1.Content) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.used[owner] == nil {
		return
	}
	keep := sets.New[source]()
	for _, content := range contents {
		shared, own, _ := sourcesOf(owner, content) // What is invalid was never followed.
		keep.Insert(shared...).Insert(own...)
	}
	for s := range f.used[owner].Difference(keep) {
		if w := f.watches[s]; w.owners.Delete(owner).Len() == 0 {
			w.stop()
			f.hold(s, 0)
			delete(f.watches, s)
		}
		if f.used[owner].Delete(s).Len() == 0 {
			delete(f.used, owner)
		}
	}
}

// watch follows one source. Its fields are guarded by the follower's lock.
type watch struct {
	follower *Follower
	source   source
	life     context.Context
	stop     context.CancelFunc
	owners   sets.Set[manifest.Owner]
	objects  map[string]*member.Object
	size     int
	err      error
	// listing is a copy of objects and err, or nil if none has been needed since they changed.
	listing *listing
	// selects is true if objects leave the source by being deleted along with their namespace.
	selects bool
}

func (f *Follower) watch(s source) *watch {
	w := f.watches[s]
	if w == nil {
		w = &watch{follower: f, source: s, owners: sets.New[manifest.Owner](), err: errNotListed}
		w.life, w.stop = context.WithCancel(f.life)
		f.watches[s] = w
		go wait.UntilWithContext(w.life, w.run, resolveEvery)
	}
	return w
}

func (w *watch) run(ctx context.Context) {
	collection, err := w.source.collection(ctx, w.follower.client)
	if err != nil {
		w.Fail(err)
		return
	}
	w.selects = w.source.selects() && collection.Resource.Namespaced
	w.follower.client.Follow(ctx, collection, w)
}

// Replace implements member.Sink.
func (w *watch) Replace(objects []*member.Object, _ string) error {
	if err := w.checkNamespace(); err != nil {
		return err
	}
	wanted := w.source.wanted(objects)
	return w.resize(wanted.size, func() {
		w.objects = indexByName(wanted)
		w.err = nil
	})
}

// Change implements member.Sink.
func (w *watch) Change(object *member.Object, left bool) error {
	if !w.source.wants(object) {
		return nil
	}
	name := object.ID.Name
	others := func() int {
		if known := w.objects[name]; known != nil {
			return w.size - len(known.Raw)
		}
		return w.size
	}
	if !left {
		return w.resize(func() int { return others() + len(object.Raw) }, func() { w.objects[name] = object })
	}
	if err := w.checkNamespace(); err != nil {
		return err
	}
	return w.resize(others, func() { delete(w.objects, name) })
}

// resize makes a change if there is room for the size that the objects have after it.
func (w *watch) resize(after func() int, change func()) (err error) {
	w.update(func() {
		switch size := after(); {
		case w.life.Err() != nil:
			err = w.life.Err()
		case size > maxBytes:
			err = errTooLarge
			w.err = errTooLarge
		case !w.follower.hold(w.source, watchBytes+size):
			err = w.follower.errNoRoom
			w.err = w.follower.errNoRoom
		default:
			w.size = size
			change()
		}
	})
	return err
}

// Fail implements member.Sink.
func (w *watch) Fail(err error) { w.update(func() { w.err = err }) }

// checkNamespace keeps the deletion of a namespace from being read as a wish to
// prune what a selector found in it. It asks the host, as a cache may lag.
func (w *watch) checkNamespace() error {
	if !w.selects {
		return nil
	}
	namespace, err := member.Handle{
		Client: w.follower.client, Resource: namespaces, ID: manifest.ID{Name: w.source.namespace},
	}.Get(w.life)
	if err == nil && (namespace == nil || namespace.Terminating) {
		return errors.New("the namespace does not exist in the host, or is being deleted")
	}
	return err
}

func (w *watch) update(change func()) {
	w.follower.mu.Lock()
	change()
	w.listing = nil
	owners := w.owners.UnsortedList()
	w.follower.mu.Unlock()
	for _, owner := range owners {
		w.follower.changed(owner)
	}
}
