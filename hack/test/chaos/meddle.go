package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (r *run) objectsAt(p place) dynamic.ResourceInterface {
	return objectsIn(r.fleet.Member(p.member), r.namespace, p.kind)
}

// look returns the zero sighting if there is no such object.
func (r *run) look(ctx context.Context, p place) (seen sighting, err error) {
	object, err := r.objectsAt(p).Get(ctx, objectName(r.namespace, p.key), metav1.GetOptions{})
	if err == nil {
		_, seen = sight(r.namespace, object)
	}
	return seen, ignoreNotFound(err)
}

// meddle draws a wanted object in a running member, and acts on it if its Bundle has delivered it.
func (r *run) meddle(ctx context.Context, what string, eligible func(place) bool, act func(place, sighting) error) error {
	wanted := r.model.wanted()
	places := slices.DeleteFunc(slices.SortedFunc(maps.Keys(wanted), place.compare), func(p place) bool { return r.stopped[p.member] || !eligible(p) })
	if len(places) == 0 {
		return errNoTarget
	}
	p := pick(r, places)
	r.note("%s %s", what, p)
	seen, err := r.look(ctx, p)
	if err == nil && seen.owner == wanted[p].owner() {
		err = act(p, seen)
	} else if err == nil {
		r.note("spared, as %s does not have it", wanted[p].name)
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		r.note("spared, as it has just changed")
		return nil
	}
	return err
}

func anywhere(place) bool { return true }

// patch sets a field, or with nil removes it, in exactly the state of the object that was seen.
func (r *run) patch(ctx context.Context, p place, seen sighting, value any, path ...string) error {
	patch := &unstructured.Unstructured{}
	patch.SetResourceVersion(seen.resourceVersion)
	if err := unstructured.SetNestedField(patch.Object, value, path...); err != nil {
		return err
	}
	body, err := patch.MarshalJSON()
	if err == nil {
		_, err = r.objectsAt(p).Patch(ctx, objectName(r.namespace, p.key), types.MergePatchType, body, metav1.PatchOptions{FieldManager: manager})
	}
	return err
}

func (r *run) remove(ctx context.Context, p place, seen sighting) error {
	r.ledger.remove(seen.uid)
	return r.objectsAt(p).Delete(ctx, objectName(r.namespace, p.key), metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(seen.uid)})
}

func (r *run) tamper(ctx context.Context) error {
	return r.meddle(ctx, "tamper with", anywhere, func(p place, seen sighting) error {
		return r.patch(ctx, p, seen, newValue("drift", r.step%1000), kinds[p.kind].path...)
	})
}

func (r *run) deleteObject(ctx context.Context) error {
	return r.meddle(ctx, "delete", anywhere, func(p place, seen sighting) error { return r.remove(ctx, p, seen) })
}

// stripLabel waits for the label to be back. The label is how a hub that has restarted finds what it
// no longer lists, so nothing is promised for an object that loses its label and its listing at once.
func (r *run) stripLabel(ctx context.Context) error {
	crash := r.oneIn(4)
	isRepaired := func(p place) bool {
		// Behind a gate, a restored Bundle that differs from its member needs an approval even to repair.
		// With a conflict it goes on differing, so that holds for a gate that closes many rounds later too.
		mayAwaitApproval := r.everRestored && r.gated[p.member] != ""
		return r.cut[p.member] == nil && !mayAwaitApproval
	}
	return r.meddle(ctx, "take the label off", isRepaired, func(p place, seen sighting) error {
		if crash {
			r.note("while the server is down")
			leader, err := r.leader(ctx)
			if err != nil {
				return err
			}
			leader.Kill()
		}
		err := r.patch(ctx, p, seen, nil, "metadata", "labels", v1alpha1.LabelHub)
		if err := errors.Join(err, r.startServers(ctx)); err != nil {
			return err
		}
		return persist(ctx, func() error {
			if now, err := r.look(ctx, p); err != nil || now.uid == seen.uid && !now.labelled {
				return errors.Join(err, fmt.Errorf("%s has not got its label back", p))
			}
			return nil
		})
	})
}

// plantForeign makes an object by hand, and then has a Bundle list one of the same name.
func (r *run) plantForeign(ctx context.Context) error {
	b := pick(r, r.model.sorted(plain))
	p := place{pick(r, r.fleet.Members).Name, r.freeKey(b)}
	// A Deployment's own controller writes to it, which could not be told from the hub doing so.
	if r.stopped[p.member] || p.kind == deployment {
		return errNoTarget
	}
	object, err := manifest(r.namespace, p.key, newValue("hand", r.step%10000))
	if err != nil {
		return err
	}
	r.enlist(b, p.key)
	r.note("make %s by hand, and list it in %s as %s", p, b.name, b.objects[p.key])
	switch made, err := r.objectsAt(p).Create(ctx, object, metav1.CreateOptions{FieldManager: manager}); {
	case err == nil:
		_, r.model.foreign[p] = sight(r.namespace, made)
	case apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err):
		r.note("not made: %v", err)
	default:
		return err
	}
	return r.store(ctx, b)
}

func (r *run) evictForeign(ctx context.Context) error {
	p := pick(r, slices.SortedFunc(maps.Keys(r.model.foreign), place.compare))
	if p == (place{}) || r.stopped[p.member] {
		r.note("find no foreign object to delete")
		return nil
	}
	return r.evict(ctx, p)
}

// evict deletes foreign objects, which must be as they were made.
func (r *run) evict(ctx context.Context, places ...place) error {
	for _, p := range places {
		r.note("delete the foreign %s", p)
		seen, err := r.look(ctx, p)
		if err != nil {
			return err
		}
		if made := r.model.foreign[p]; seen != made {
			return fmt.Errorf("%s: the foreign object was %+v and is %+v", p, made, seen)
		}
		delete(r.model.foreign, p)
		if err := r.remove(ctx, p, seen); err != nil {
			return err
		}
	}
	return nil
}
