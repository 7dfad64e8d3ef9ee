package delivery

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/drift"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// createOnly is a resource version that no existing object has. An apply that
// carries it creates the object if it is absent and fails with a conflict if it
// is not, so the usual path needs no read to be sure that it takes nothing over.
const createOnly = "1"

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
	return s.recordApplied(t, live)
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
	live, err := t.Apply(ctx, t.want.Request("", createOnly))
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
	// Whoever erased the marks replaced the whole object, and so became a manager of its fields.
	result, err := s.overwrite(ctx, t, live, t.memory.adopted, t.memory.adopted || live.Hash == "")
	if s.mayRecreate(t, live, err) {
		return s.recreate(ctx, t, live)
	}
	return result, err
}

// take applies an object that was not ours. It stays adopted if it ever was.
func (s *syncer) take(ctx context.Context, t *task, live *member.Object, adopt bool) (outcome, error) {
	result, err := s.overwrite(ctx, t, live, adopt || live.Adopted, true)
	if err == nil && adopt {
		s.event(false, "Adopted", t.ID, "taken over")
	}
	return result, err
}

// overwrite applies the manifest to exactly the state of the object that was seen.
func (s *syncer) overwrite(ctx context.Context, t *task, live *member.Object, adopted, disown bool) (outcome, error) {
	err := s.mayApply(ctx)
	if err == nil && len(t.want.Ignored) > 0 {
		live, err = s.withBody(ctx, t, live)
	}
	if err != nil {
		return outcome{}, err
	}
	body, err := s.request(t, live, adopted)
	if err != nil {
		return outcome{}, err
	}
	if live, err = t.Apply(ctx, body); err != nil {
		return outcome{}, err
	}
	if disown {
		live = s.dropOtherManagers(ctx, t, live)
	}
	return s.recordApplied(t, live)
}

// request returns the body that applies the manifest to a live object, which needs
// its own body only if the manifest has ignored fields.
func (s *syncer) request(t *task, live *member.Object, adopted bool) ([]byte, error) {
	if len(t.want.Ignored) == 0 && !adopted {
		return t.want.Request(live.UID, live.ResourceVersion), nil
	}
	meter := s.newMeter()
	defer meter.Close()
	if err := meter.Charge(manifest.Weigh(t.want.Body)); err != nil {
		return nil, err
	}
	body := t.want.Content()
	if len(t.want.Ignored) > 0 {
		content, err := decode(meter, t, live)
		if err != nil {
			return nil, err
		}
		drift.Yield(body, content, t.want.Ignored)
	}
	metadata := manifest.Map(body, "metadata")
	metadata["uid"], metadata["resourceVersion"] = live.UID, live.ResourceVersion
	if adopted {
		manifest.Map(metadata, "annotations")[v1alpha1.AnnotationAdopted] = "true"
	}
	return json.Marshal(body)
}

// dropOtherManagers ends earlier managers' claims on our fields, and returns the object's
// latest known state. The object is applied whether or not that succeeds.
func (s *syncer) dropOtherManagers(ctx context.Context, t *task, applied *member.Object) *member.Object {
	result := applied
	_, err := s.withFreshest(ctx, t, applied, false, func(ctx context.Context, t *task, live *member.Object) (outcome, error) {
		if live == nil || live.UID != applied.UID {
			return outcome{}, nil
		}
		patch, err := s.disowningPatch(t, live)
		if patch == nil {
			return outcome{}, err
		}
		patched, err := t.Merge(ctx, patch)
		// If somebody else wrote in between, the result is not taken for our own, so that it is examined for drift.
		if err == nil && live == applied {
			result = patched
		}
		return outcome{}, err
	})
	if err != nil {
		s.event(true, "AdoptionIncomplete", t.ID, "earlier managers keep their claims until its next change: "+describe(t.ID, err))
	}
	return result
}

func (s *syncer) disowningPatch(t *task, whole *member.Object) ([]byte, error) {
	meter := s.newMeter()
	defer meter.Close()
	content, err := decode(meter, t, whole)
	if err != nil {
		return nil, err
	}
	return drift.Disown(content)
}

func (s *syncer) mayRecreate(t *task, live *member.Object, err error) bool {
	return immutable(err) && t.want.Recreate && !protected(manifest.ID{}, live.Prune, false)
}

// recreate deletes and creates an object, once it is sure that the member would accept the new one.
func (s *syncer) recreate(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if err := t.TryCreate(ctx, t.want.Body); err != nil {
		return outcome{}, fmt.Errorf("not recreated, as the replacement would be refused: %w", err)
	}
	if err := s.mayWrite(); err != nil {
		return outcome{}, err
	}
	remains, err := t.Delete(ctx, live)
	if err != nil {
		return outcome{}, err
	}
	s.event(false, "Recreated", t.ID, "deleted, to change an immutable field")
	if remains != nil {
		return terminating, nil
	}
	s.cluster.Forget(live)
	return s.create(ctx, t)
}

// restoreMarks restores only the marks, so that an object whose drift is to be
// reported, not corrected, is watched again.
func (s *syncer) restoreMarks(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if err := s.mayWrite(); err != nil {
		return outcome{}, err
	}
	marks := marks{hub: s.cluster.Hub(), owner: s.Owner.String(), hash: t.want.Hash}
	if t.memory.adopted {
		marks.adopted = "true"
	}
	marked, err := t.Merge(ctx, marks.patch(live))
	if err != nil {
		return outcome{}, err
	}
	s.cluster.Observe(marked)
	err = s.examine(ctx, t, marked)
	// With no field of ours left, the object is not cached, and only a retry sees it change.
	return outcome{
		state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonFieldsChanged,
		message: describeDrift(t.memory.examined.drift), retry: !marked.Applied,
	}, err
}

// marks are the values of Flotilla's label and annotations. An empty one is removed.
type marks struct{ hub, owner, hash, adopted string }

// patch returns a merge patch that sets the marks on exactly the state of the object that was seen.
func (m marks) patch(live *member.Object) []byte {
	value := func(text string) string {
		if text == "" {
			return "null"
		}
		return fmt.Sprintf("%q", text)
	}
	return fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":%q,"labels":{%q:%s},"annotations":{%q:%s,%q:%s,%q:%s}}}`,
		live.UID, live.ResourceVersion, v1alpha1.LabelHub, value(m.hub), v1alpha1.AnnotationOwner, value(m.owner),
		v1alpha1.AnnotationHash, value(m.hash), v1alpha1.AnnotationAdopted, value(m.adopted))
}
