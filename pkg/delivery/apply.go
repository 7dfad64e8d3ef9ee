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

// mayApply is mayWrite, once it is the pass's turn. A pass waits once, for all that it
// has to send: while it lasts, whatever its objects' watches bring is held unexamined.
func (p *pass) mayApply(ctx context.Context) error {
	if p.Pace != nil && p.mayWrite() == nil {
		p.paced.Do(func() {
			p.Pace(ctx, slices.DeleteFunc(slices.Clone(p.Objects), func(want *manifest.Object) bool {
				live := p.cluster.Lookup(want.ID)
				return live != nil && live.Hash == want.Hash
			}))
		})
	}
	return p.mayWrite()
}

// create applies an object that is believed not to exist.
func (p *pass) create(ctx context.Context, t *task) (outcome, error) {
	live, err := p.applyNew(ctx, t)
	if member.IsNamespaceMissing(err) {
		p.cluster.ForgetNamespace(t.ID.Namespace)
		live, err = p.applyNew(ctx, t)
	}
	if err != nil {
		return outcome{}, err
	}
	return p.accept(t, live)
}

func (p *pass) applyNew(ctx context.Context, t *task) (*member.Object, error) {
	if err := p.mayApply(ctx); err != nil {
		return nil, err
	}
	if t.ID.Namespace != "" {
		if err := p.cluster.EnsureNamespace(ctx, t.ID.Namespace); err != nil {
			return nil, err
		}
	}
	live, err := t.Apply(ctx, t.want.Request("", createOnly))
	if err != nil && !stale(err) && strings.Contains(member.StatusOf(err).Message, "resourceVersion") {
		// Create-only is not documented. A server that refuses it gets a read first.
		if live, err = t.Get(ctx); live != nil {
			return nil, errMoved
		} else if err == nil {
			live, err = t.Apply(ctx, t.want.Request("", ""))
		}
	}
	if code := member.StatusOf(err).Code; err != nil && !refused(err) && (code == 0 || code >= http.StatusInternalServerError) {
		t.memo.unsure = true
	}
	return live, err
}

// update applies an object that is ours.
func (p *pass) update(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	// Whoever erased the marks also wrote the whole object, and holds claims on it.
	result, err := p.overwrite(ctx, t, live, t.memo.adopted, t.memo.adopted || live.Hash == "")
	if p.mayRecreate(t, live, err) {
		return p.recreate(ctx, t, live)
	}
	return result, err
}

// take applies an object that was not ours. It stays adopted if it ever was.
func (p *pass) take(ctx context.Context, t *task, live *member.Object, adopt bool) (outcome, error) {
	result, err := p.overwrite(ctx, t, live, adopt || live.Adopted, true)
	if err == nil && adopt {
		p.note(false, "Adopted", t.ID, "taken over")
	}
	return result, err
}

// overwrite applies the manifest to exactly the state of the object that was seen.
func (p *pass) overwrite(ctx context.Context, t *task, live *member.Object, adopted, disown bool) (outcome, error) {
	var content map[string]any
	err := p.mayApply(ctx)
	if err == nil && len(t.want.Ignored) > 0 {
		content, err = p.content(ctx, t, live)
	}
	if err != nil {
		return outcome{}, err
	}
	body, err := request(t, live, content, adopted)
	if err != nil {
		return outcome{}, err
	}
	if live, err = t.Apply(ctx, body); err != nil {
		return outcome{}, err
	}
	if disown {
		live = p.disown(ctx, t, live)
	}
	return p.accept(t, live)
}

// request returns the body that applies the manifest to a live object. Its content
// is needed only if the manifest has ignored fields.
func request(t *task, live *member.Object, content map[string]any, adopted bool) ([]byte, error) {
	if len(t.want.Ignored) == 0 && !adopted {
		return t.want.Request(live.UID, live.ResourceVersion), nil
	}
	body := t.want.Content()
	drift.Yield(body, content, t.want.Ignored)
	metadata := manifest.Map(body, "metadata")
	metadata["uid"], metadata["resourceVersion"] = live.UID, live.ResourceVersion
	if adopted {
		manifest.Map(metadata, "annotations")[v1alpha1.AnnotationAdopted] = "true"
	}
	return json.Marshal(body)
}

// disown ends earlier managers' claims on our fields, and returns the object's
// latest known state. The object is applied whether or not that succeeds.
func (p *pass) disown(ctx context.Context, t *task, applied *member.Object) *member.Object {
	result := applied
	_, err := p.withFreshest(ctx, t, applied, false, func(ctx context.Context, t *task, live *member.Object) (outcome, error) {
		if live == nil || live.UID != applied.UID {
			return outcome{}, nil
		}
		content, err := live.Content()
		if err != nil {
			return outcome{}, err
		}
		patch, err := drift.Disown(content)
		if patch == nil {
			return outcome{}, err
		}
		patched, err := t.Merge(ctx, patch)
		// After somebody else's write, the object is left to be examined as any change is.
		if err == nil && live == applied {
			result = patched
		}
		return outcome{}, err
	})
	if err != nil {
		p.note(true, "AdoptionIncomplete", t.ID, "earlier managers keep their claims until its next change: "+describe(t.ID, err))
	}
	return result
}

func (p *pass) mayRecreate(t *task, live *member.Object, err error) bool {
	return immutable(err) && t.want.Recreate && !protected(manifest.ID{}, live.Prune, false)
}

// recreate deletes and creates an object, once it is sure that the member would accept the new one.
func (p *pass) recreate(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if err := t.TryCreate(ctx, t.want.Body); err != nil {
		return outcome{}, fmt.Errorf("not recreated, as the replacement would be refused: %w", err)
	}
	if err := p.mayWrite(); err != nil {
		return outcome{}, err
	}
	remains, err := t.Delete(ctx, live)
	if err != nil {
		return outcome{}, err
	}
	p.note(false, "Recreated", t.ID, "deleted, to change an immutable field")
	if remains != nil {
		return terminating, nil
	}
	p.cluster.Forget(live)
	return p.create(ctx, t)
}

// remark restores only the marks, so that an object whose drift is to be
// reported, not corrected, is watched again.
func (p *pass) remark(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if err := p.mayWrite(); err != nil {
		return outcome{}, err
	}
	marks := marks{hub: p.cluster.Hub(), owner: p.Owner.String(), hash: t.want.Hash}
	if t.memo.adopted {
		marks.adopted = "true"
	}
	marked, err := t.Merge(ctx, marks.patch(live))
	if err != nil {
		return outcome{}, err
	}
	p.cluster.Observe(marked)
	err = p.examine(ctx, t, marked)
	// With no field of ours left, the object has no record, and only a retry sees it change.
	return outcome{
		state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonFieldsChanged,
		message: describeDrift(t.memo.examined.drift), retry: !marked.Applied,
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
