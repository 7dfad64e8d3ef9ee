package simulated

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// maxHistory is how many changes of one kind a watch can be behind.
const maxHistory = 4096

var (
	namespaces = schema.GroupResource{Resource: "namespaces"}
	nodes      = schema.GroupResource{Resource: "nodes"}
	crds       = schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}
)

// Member is one simulated cluster.
type Member struct {
	// Name is unique in the fleet.
	Name string

	fleet    *Fleet
	token    string
	requests *Requests

	mu          sync.Mutex
	version     int64
	catalog     *catalog
	collections map[schema.GroupResource]*collection
}

// collection holds the objects of one kind, and their recent changes.
type collection struct {
	objects map[key]*object
	history []change
	// forgotten is the version of the last change that has left the history.
	forgotten int64
	// changed, if anybody waits for it, is closed at the next change.
	changed chan struct{}
}

// change has no before for a new object, and no after for a deleted one.
type change struct {
	version       int64
	before, after *object
}

func newMember(f *Fleet, name string) (*Member, error) {
	m := &Member{
		Name:        name,
		fleet:       f,
		version:     1,
		catalog:     builtin(),
		collections: map[schema.GroupResource]*collection{},
	}
	for _, seed := range []struct {
		resource schema.GroupResource
		body     string
	}{
		{namespaces, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"default"}}`},
		{namespaces, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"kube-system"}}`},
		{nodes, `{"apiVersion":"v1","kind":"Node","metadata":{"name":"node"},
			"status":{"allocatable":{"cpu":"16","memory":"64Gi","pods":"110"},` +
			`"conditions":[{"type":"Ready","status":"True"}]}}`},
	} {
		c, err := f.contents.of([]byte(seed.body), "")
		if err == nil {
			_, err = m.put(seed.resource, key{name: c.name}, c, false)
		}
		if err != nil {
			return nil, err
		}
	}
	return m, nil
}

// find, like the other methods in this file, needs the member's lock.
func (m *Member) find(resource schema.GroupResource, k key) *object {
	if c := m.collections[resource]; c != nil {
		return c.objects[k]
	}
	return nil
}

func (m *Member) collection(resource schema.GroupResource) *collection {
	if m.collections[resource] == nil {
		m.collections[resource] = &collection{objects: map[key]*object{}}
	}
	return m.collections[resource]
}

// put creates or replaces an object. As in a real apply, a resourceVersion binds only an object that exists.
func (m *Member) put(resource schema.GroupResource, k key, c *content, dryRun bool) (*object, error) {
	before := m.find(resource, k)
	after := &object{key: k, content: c, generation: 1}
	switch {
	case before != nil:
		if err := before.check(resource, c.uid, c.resourceVersion); err != nil {
			return nil, err
		}
		if before.content.rest == c.rest && before.content.metadata == c.metadata {
			return before, nil
		}
		after.uid = before.uid
		after.version = before.version
		after.generation = before.generation
		after.reported = before.reported
		if before.content.rest != c.rest {
			after.generation++
			after.reported = false
		}
	case c.uid != "":
		reason := fmt.Errorf("uid mismatch: there is no object with UID %s", c.uid)
		return nil, apierrors.NewConflict(resource, k.name, reason)
	case k.namespace != "" && m.find(namespaces, key{name: k.namespace}) == nil:
		return nil, apierrors.NewNotFound(namespaces, k.namespace)
	default:
		after.uid = string(uuid.NewUUID())
	}
	if dryRun {
		return after, nil
	}
	m.commit(resource, before, after)
	// Status comes in a change of its own, so the hub has as many events to read as a real member sends at least.
	if c.status != "" && !after.reported {
		reported := *after
		reported.reported = true
		m.commit(resource, after, &reported)
	}
	if resource == crds {
		m.catalog = m.catalog.with(k.name, c.defines)
	}
	return after, nil
}

func (m *Member) remove(resource schema.GroupResource, o *object) {
	m.commit(resource, o, nil)
	if resource == crds {
		m.catalog = m.catalog.with(o.name, nil)
	}
	if resource != crds && resource != namespaces {
		return
	}
	for kind, c := range m.collections {
		for _, inner := range c.objects {
			inNamespace := resource == namespaces && inner.namespace == o.name
			ofCRD := resource == crds && kind.String() == o.name
			if inNamespace || ofCRD {
				m.commit(kind, inner, nil)
			}
		}
	}
}

func (m *Member) commit(resource schema.GroupResource, before, after *object) {
	m.version++
	c := m.collection(resource)
	if after == nil {
		delete(c.objects, before.key)
	} else {
		after.version = m.version
		c.objects[after.key] = after
	}
	if len(c.history) == 2*maxHistory {
		c.forgotten = c.history[maxHistory-1].version
		c.history = slices.Clone(c.history[maxHistory:])
	}
	c.history = append(c.history, change{m.version, before, after})
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// check tests the preconditions that are not empty.
func (o *object) check(resource schema.GroupResource, uid, resourceVersion string) error {
	otherUID := uid != "" && uid != o.uid
	otherVersion := resourceVersion != "" && resourceVersion != strconv.FormatInt(o.version, 10)
	if otherUID || otherVersion {
		return apierrors.NewConflict(resource, o.name, errors.New("the object has been modified"))
	}
	return nil
}
