package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// writer sends the requests that change an object. Each acts on exactly the state of the object that was seen.
type writer struct {
	*scope
	examiner   *examiner
	keptFields *keptFields
	obstacles  *obstacles
	managers   *managers
	paced      sync.Once
}

// mayApply is mayWrite, after waiting for Pace. A sync waits once for all that it has to send,
// because until it ends, the cache keeps the whole body of each object that changes.
func (w *writer) mayApply(ctx context.Context) error {
	if w.Pace != nil && w.mayWrite() == nil {
		w.paced.Do(func() { w.Pace(ctx, w.unapplied()) })
	}
	return w.mayWrite()
}

// unapplied returns the manifests that the member does not have.
func (w *writer) unapplied() []*manifest.Object {
	return slices.DeleteFunc(slices.Clone(w.Objects), func(want *manifest.Object) bool {
		live := w.cluster.Lookup(want.ID)
		return live != nil && live.Hash == want.Hash
	})
}

// create applies an object that is believed not to exist.
func (w *writer) create(ctx context.Context, t *task) (outcome, error) {
	live, err := w.applyNew(ctx, t)
	if member.IsNamespaceMissing(err) {
		w.cluster.ForgetNamespace(t.ID.Namespace)
		live, err = w.applyNew(ctx, t)
	}
	if err != nil {
		return outcome{}, err
	}
	w.countGain()
	return w.examiner.examineApplied(ctx, t, live)
}

// countGain notes that the Bundle has one more object, which maxPrunes must not count among those that it had.
func (w *writer) countGain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.memory.gained++
}

func (w *writer) applyNew(ctx context.Context, t *task) (*member.Object, error) {
	if err := w.mayApply(ctx); err != nil {
		return nil, err
	}
	if t.ID.Namespace != "" {
		if err := w.cluster.EnsureNamespace(ctx, t.ID.Namespace); err != nil {
			return nil, err
		}
	}
	want := withChartVersion(t.want)
	live, err := t.Apply(ctx, want.Request("", member.CreateOnly))
	if refusesCreateOnly(err) {
		// Create-only is not documented. A server that refuses it gets a read first.
		live, err = applyIfAbsent(ctx, t, want)
	}
	if mayHaveBeenStored(err) {
		t.memory.unsure = true
	}
	return live, err
}

func applyIfAbsent(ctx context.Context, t *task, want *manifest.Object) (*member.Object, error) {
	live, err := t.Get(ctx)
	if err != nil {
		return nil, err
	}
	if live != nil {
		return nil, errChanged
	}
	return t.Apply(ctx, want.Request("", ""))
}

// overwriting says how a manifest is applied to an object that exists.
type overwriting struct {
	// adopted gives the object that annotation.
	adopted bool
	// disown ends the claims of its other managers.
	disown bool
}

// overwrite applies the manifest to a live object. If that is refused, it clears the way and tries once more.
func (w *writer) overwrite(ctx context.Context, t *task, live *member.Object, how overwriting) (outcome, error) {
	if err := w.mayApply(ctx); err != nil {
		return outcome{}, err
	}
	if len(t.want.Ignored) > 0 || live.Controlled {
		whole, err := t.withBody(ctx, live)
		if err != nil {
			return outcome{}, err
		}
		live = whole
	}
	if err := w.keptFields.find(ctx, t, live); err != nil {
		return outcome{}, err
	}
	body, err := w.request(t, live, how.adopted)
	if err != nil {
		return outcome{}, err
	}
	applied, refusal := t.Apply(ctx, body)
	if refusal != nil {
		cleared, err := w.obstacles.clear(ctx, t, live, body, refusal)
		if err != nil {
			return outcome{}, err
		}
		body, err = w.request(t, cleared, how.adopted)
		if err != nil {
			return outcome{}, err
		}
		applied, err = t.Apply(ctx, body)
		if err != nil {
			return outcome{}, err
		}
	}
	// The patch that clears the way has claims of its own.
	if how.disown || refusal != nil {
		applied = w.managers.dropOthers(ctx, t, applied)
	}
	return w.examiner.examineApplied(ctx, t, applied)
}

// request returns the body that applies the manifest to a live object, which needs
// its own body only if some fields are ignored.
func (s *scope) request(t *task, live *member.Object, adopted bool) ([]byte, error) {
	ignored := t.ignored()
	if len(ignored) == 0 && !adopted && !t.want.SharedCRD() {
		if t.awaitsTTL && t.wrote {
			// This sync has just applied the Job, whose controller is writing its status now. The UID has to do.
			return t.want.Request(live.UID, ""), nil
		}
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
		if spec := manifest.Map(body, "spec"); t.awaitsTTL && spec != nil {
			// An ignored field is set when its object is created, and this apply is the end of that.
			spec["ttlSecondsAfterFinished"] = manifest.Map(t.want.Content(), "spec")["ttlSecondsAfterFinished"]
		}
	}
	metadata := manifest.Map(body, "metadata")
	metadata["uid"] = live.UID
	metadata["resourceVersion"] = live.ResourceVersion
	if adopted {
		manifest.Annotations(body)[v1alpha1.AnnotationAdopted] = "true"
	}
	if adopted && t.memory.HelmRelease != "" {
		manifest.Annotations(body)[v1alpha1.AnnotationHelmRelease] = t.memory.HelmRelease
	}
	if t.want.SharedCRD() {
		manifest.Annotations(body)[v1alpha1.AnnotationChartVersion] = t.want.Origin.Version
	}
	if len(t.kept.Remember) > 0 {
		manifest.Annotations(body)[v1alpha1.AnnotationSharedWith] = strings.Join(t.kept.Remember, ",")
	}
	return utiljson.Marshal(body)
}

// recreate deletes and creates an object, once it is sure that the member would accept the new one.
// If it is given a purpose, it tells of that in an Event.
func (w *writer) recreate(ctx context.Context, t *task, live *member.Object, purpose string) (outcome, error) {
	if err := t.TryCreate(ctx, t.want.Body); err != nil {
		return outcome{}, notRecreated(err)
	}
	gone, err := w.delete(ctx, t, live)
	if err != nil {
		return outcome{}, err
	}
	if purpose != "" {
		w.tell("Recreated", t.ID, "deleted, "+purpose)
	}
	if !gone {
		return pending(v1alpha1.ReasonTerminating, verdict.TerminatingMessage), nil
	}
	return w.create(ctx, t)
}

func notRecreated(err error) error {
	return fmt.Errorf("not recreated, as the replacement would be refused: %w", err)
}

// delete deletes an object, and reports whether no finalizer keeps it.
func (w *writer) delete(ctx context.Context, t *task, live *member.Object) (gone bool, _ error) {
	if err := w.mayWrite(); err != nil {
		return false, err
	}
	remains, err := t.Delete(ctx, live)
	if err != nil {
		return false, err
	}
	if remains != nil {
		w.cluster.Observe(remains)
		return false, nil
	}
	w.cluster.Forget(live)
	return true, nil
}

// removeUndeclared sends a JSON patch that takes undeclared fields off an object.
func (w *writer) removeUndeclared(ctx context.Context, t *task, patch []byte) (outcome, error) {
	if err := w.mayWrite(); err != nil {
		return outcome{}, err
	}
	live, err := t.Patch(ctx, patch)
	if err != nil {
		return outcome{}, err
	}
	w.cluster.Observe(live)
	err = w.examiner.examine(ctx, t, live)
	t.memory.examined.noteUndeclared(w.managers.undeclaredKey(), nil)
	return t.health(), err
}

// letExpire gives a Job the TTL that was kept from it until its success was on record.
func (w *writer) letExpire(ctx context.Context, t *task, live *member.Object) error {
	if t.memory.expiring == live.UID {
		return nil
	}
	err := w.patchTTL(ctx, t, live.UID)
	if err != nil && !member.IsObjectNotFound(err) {
		return err
	}
	t.memory.expiring = live.UID
	return nil
}

func (w *writer) patchTTL(ctx context.Context, t *task, uid string) error {
	job, err := t.Get(ctx)
	if err != nil {
		return err
	}
	if job == nil || job.UID != uid || gjson.Get(job.Raw, "spec.ttlSecondsAfterFinished").Exists() {
		return nil
	}
	if err := w.mayWrite(); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"ttlSecondsAfterFinished":%d}}`, uid, *t.want.TTL)
	_, err = t.Merge(ctx, patch)
	return err
}
