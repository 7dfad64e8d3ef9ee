package apply

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// mayApply is mayWrite, after waiting for Pace. A sync waits once for all that it has to send,
// because until it ends, the cache keeps the whole body of each object that changes.
func (s *syncer) mayApply(ctx context.Context) error {
	if s.Pace != nil && s.mayWrite() == nil {
		s.paced.Do(func() {
			s.Pace(ctx, slices.DeleteFunc(slices.Clone(s.Objects), func(want *manifest.Object) bool {
				live := s.cluster.Lookup(want.ID)
				return live != nil && live.Hash == want.Hash
			}))
		})
	}
	return s.mayWrite()
}

// create applies an object that is believed not to exist.
func (s *syncer) create(ctx context.Context, t *task) (outcome, error) {
	live, err := s.applyNew(ctx, t)
	if member.IsNamespaceMissing(err) {
		s.cluster.ForgetNamespace(t.ID.Namespace)
		live, err = s.applyNew(ctx, t)
	}
	if err != nil {
		return outcome{}, err
	}
	s.gain()
	return s.recordApplied(ctx, t, live)
}

func (s *syncer) gain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory.gained++
}

func (s *syncer) applyNew(ctx context.Context, t *task) (*member.Object, error) {
	if err := s.mayApply(ctx); err != nil {
		return nil, err
	}
	if t.ID.Namespace != "" {
		if err := s.cluster.EnsureNamespace(ctx, t.ID.Namespace); err != nil {
			return nil, err
		}
	}
	live, err := t.Apply(ctx, t.want.Request("", member.CreateOnly))
	if err != nil && !stale(err) && strings.Contains(member.StatusOf(err).Message, "resourceVersion") {
		// Create-only is not documented. A server that refuses it gets a read first.
		if live, err = t.Get(ctx); live != nil {
			return nil, errChanged
		} else if err == nil {
			live, err = t.Apply(ctx, t.want.Request("", ""))
		}
	}
	if code := member.StatusOf(err).Code; err != nil && !refused(err) && (code == 0 || code >= http.StatusInternalServerError) {
		t.memory.unsure = true
	}
	return live, err
}

// update applies an object that is ours.
func (s *syncer) update(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if live.Shared && t.memory.hash != t.want.Hash && s.mayWrite() == nil {
		// Earlier managers may still have claims that would keep what this manifest drops.
		var err error
		if live, err = s.disown(ctx, t, live); err != nil {
			return outcome{}, err
		}
	}
	// Whoever erased the marks replaced the whole object, and so became a manager of its fields.
	result, err := s.overwrite(ctx, t, live, t.memory.adopted, t.memory.adopted || live.Hash == "")
	if s.mayRecreate(t, live, err) {
		return s.recreate(ctx, t, live, "to change an immutable field")
	}
	return result, err
}

// take applies an object that was not ours. It stays adopted if it ever was.
func (s *syncer) take(ctx context.Context, t *task, live *member.Object, adopt bool) (outcome, error) {
	result, err := s.overwrite(ctx, t, live, adopt || live.Adopted, true)
	if mayReplaceJob(t, live, err) {
		return s.replaceJob(ctx, t, live)
	} else if err != nil {
		return result, err
	}
	if s.gain(); adopt {
		s.event(false, "Adopted", t.ID, strings.TrimSuffix("taken over; "+s.describeUndeclared(ctx, t, t.latest), "; "))
	}
	return result, nil
}

// overwrite applies the manifest to exactly the state of the object that was seen.
func (s *syncer) overwrite(ctx context.Context, t *task, live *member.Object, adopted, disown bool) (outcome, error) {
	err := s.mayApply(ctx)
	if err == nil && (len(t.want.Ignored) > 0 || live.Controlled) {
		live, err = s.withBody(ctx, t, live)
	}
	if err == nil {
		err = s.findKeptFields(ctx, t, live)
	}
	if err != nil {
		return outcome{}, err
	}
	body, err := s.request(t, live, adopted)
	if err != nil {
		return outcome{}, err
	}
	applied, err := t.Apply(ctx, body)
	if err != nil {
		if live, err = s.clearWay(ctx, t, live, body, err); err == nil {
			body, err = s.request(t, live, adopted)
		}
		if disown = true; err == nil {
			applied, err = t.Apply(ctx, body)
		}
	}
	if err != nil {
		return outcome{}, err
	}
	if disown {
		applied = s.dropOtherManagers(ctx, t, applied)
	}
	return s.recordApplied(ctx, t, applied)
}

// request returns the body that applies the manifest to a live object, which needs
// its own body only if some fields are ignored.
func (s *syncer) request(t *task, live *member.Object, adopted bool) ([]byte, error) {
	ignored := t.ignored()
	if len(ignored) == 0 && !adopted {
		return t.want.Request(live.UID, live.ResourceVersion), nil
	}
	meter := s.newMeter()
	defer meter.Close()
	if err := meter.Charge(manifest.Weigh(t.want.Body)); err != nil {
		return nil, err
	}
	body := t.want.Content()
	if len(ignored) > 0 {
		content, err := decode(meter, t, live)
		if err != nil {
			return nil, err
		}
		drift.Yield(body, content, ignored)
	}
	metadata := manifest.Map(body, "metadata")
	metadata["uid"], metadata["resourceVersion"] = live.UID, live.ResourceVersion
	if adopted {
		manifest.Map(metadata, "annotations")[v1alpha1.AnnotationAdopted] = "true"
	}
	if len(t.kept.Remember) > 0 {
		manifest.Annotations(body)[v1alpha1.AnnotationSharedWith] = strings.Join(t.kept.Remember, ",")
	}
	return json.Marshal(body)
}

func (s *syncer) mayRecreate(t *task, live *member.Object, err error) bool {
	return immutable(err) && t.want.Recreate && !forbidsDeletion(live.Prune)
}

// recreate deletes and creates an object, once it is sure that the member would accept the new one. With a purpose, it tells of that in an Event.
func (s *syncer) recreate(ctx context.Context, t *task, live *member.Object, purpose string) (outcome, error) {
	if err := t.TryCreate(ctx, t.want.Body); err != nil {
		return outcome{}, notRecreated(err)
	}
	gone, err := s.delete(ctx, t, live)
	if err != nil {
		return outcome{}, err
	}
	if purpose != "" {
		s.event(false, "Recreated", t.ID, "deleted, "+purpose)
	}
	if !gone {
		return terminating, nil
	}
	return s.create(ctx, t)
}

// delete deletes exactly the state of the object that was seen, and reports whether no finalizer keeps it.
func (s *syncer) delete(ctx context.Context, t *task, live *member.Object) (gone bool, _ error) {
	if err := s.mayWrite(); err != nil {
		return false, err
	}
	remains, err := t.Delete(ctx, live)
	if remains != nil {
		s.cluster.Observe(remains)
	} else if err == nil {
		s.cluster.Forget(live)
	}
	return remains == nil, err
}

func notRecreated(err error) error {
	return fmt.Errorf("not recreated, as the replacement would be refused: %w", err)
}
