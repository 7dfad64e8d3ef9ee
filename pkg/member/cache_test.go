package member

import (
	"testing"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Answers to requests and events of the watch race, and no real server can be made to order them.
func TestTheCacheHoldsTheLatestStateInAnyOrderOfArrival(t *testing.T) {
	id := manifest.ID{Kind: "ConfigMap", Name: "a"}
	owner := manifest.Owner{Name: "app"}
	at := func(version string) *Object {
		return &Object{
			Metadata:        &Metadata{ID: id, Applied: true, Hub: "hub", Owner: owner},
			UID:             "uid",
			ResourceVersion: version,
		}
	}
	type step func(*Cluster, *kindWatch) error
	answer := func(o *Object) step { return func(c *Cluster, _ *kindWatch) error { c.Observe(o); return nil } }
	deleted := func(o *Object) step { return func(c *Cluster, _ *kindWatch) error { c.Forget(o); return nil } }
	event := func(o *Object, left bool) step {
		return func(_ *Cluster, w *kindWatch) error { return w.Change(o, left) }
	}
	list := func(version string, objects ...*Object) step {
		return func(_ *Cluster, w *kindWatch) error { return w.Replace(objects, version) }
	}
	copied := at("10")
	copied.Applied = false

	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"an event behind an answer": {[]step{answer(at("11")), event(at("10"), false)}, "11"},
		"an answer behind a deletion": {
			[]step{event(at("10"), false), event(at("11"), true), answer(at("10"))}, "",
		},
		"an event behind our deletion":      {[]step{answer(at("10")), deleted(at("10")), event(at("10"), false)}, ""},
		"a deletion behind a new creation":  {[]step{answer(at("12")), event(at("11"), true)}, "12"},
		"a list behind an answer":           {[]step{answer(at("12")), list("11")}, "12"},
		"a list that misses an object":      {[]step{answer(at("10")), list("11")}, ""},
		"a member restored from its backup": {[]step{event(at("20"), false), list("9", at("8"))}, "8"},
		"marks that we did not apply":       {[]step{event(copied, false)}, ""},
	} {
		cluster := &Cluster{options: Options{Hub: "hub"}, owned: map[unique.Handle[manifest.Owner]][]*Metadata{}}
		w := &kindWatch{
			cluster:  cluster,
			kind:     id.GroupKind(),
			answered: make(chan struct{}),
			objects:  map[objectName]*Object{},
			seen:     "5",
		}
		cluster.watches = map[schema.GroupKind]*kindWatch{w.kind: w}
		for _, step := range c.steps {
			if err := step(cluster, w); err != nil {
				t.Fatal(err)
			}
		}
		got := ""
		if cached := cluster.Lookup(id); cached != nil {
			got = cached.ResourceVersion
		}
		if got != c.want || cluster.Has(owner) != (c.want != "") {
			t.Errorf("%s: the object is at %q, want %q; owned: %v", name, got, c.want, cluster.Owned(owner))
		}
	}
}
