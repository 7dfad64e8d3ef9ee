package apply

import (
	"context"
	"reflect"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// largeObject is the size from which decoding an object costs more than a request.
const largeObject = 32 << 10

// examiner finds the drift and the health of objects, and keeps them in each object's memory.
type examiner struct {
	*scope
	roster     *roster
	keptFields *keptFields
	checks     *health.Checks
}

// examination is what was found in one resource version of an object.
type examination struct {
	resourceVersion string
	edition         uint64
	// ignored and healthKey are the rules that it was examined under.
	ignored   []manifest.Ignored
	healthKey string

	// baseline, if known, is how the member's own defaults and webhooks depart from the manifest.
	baseline    []drift.Difference
	hasBaseline bool
	drift       []drift.Difference
	health      health.Verdict
	diagnosis   *diagnosis
	// settling is set while the object is not Ready only because its pods have not run for long enough.
	settling *settling
	// undeclared describes the undeclared fields that were found under the policy that has the key.
	undeclaredKey, undeclared string
}

func (e *examination) noteUndeclared(key string, extras []drift.Extra) {
	e.undeclaredKey = key
	e.undeclared = ""
	if len(extras) > 0 {
		e.undeclared = drift.DescribeExtras(extras)
	}
}

// isExamined reports whether the last examination is of this state of the object, under the present rules.
func (x *examiner) isExamined(t *task, live *member.Object) bool {
	e := &t.memory.examined
	if e.health.ReadyIf == health.ClassBindsLate && x.retrying {
		// A StorageClass can come after its claim, and no watch tells of that.
		return false
	}
	if e.resourceVersion != live.ResourceVersion {
		return false
	}
	return e.healthKey == x.checks.Key(t.ID.GroupKind()) && sameIgnored(e.ignored, t.want.Ignored)
}

func sameIgnored(a, b []manifest.Ignored) bool {
	return len(a)+len(b) == 0 || reflect.DeepEqual(a, b)
}

// examine finds the drift and the health of an object that was applied from the assigned manifest.
func (x *examiner) examine(ctx context.Context, t *task, live *member.Object) error {
	if x.isExamined(t, live) {
		return nil
	}
	whole, err := t.withBody(ctx, live)
	if err != nil {
		return err
	}
	e := &t.memory.examined
	if !sameIgnored(e.ignored, t.want.Ignored) {
		e.hasBaseline = false
	} else if live.Edition != 0 && live.Edition == e.edition {
		// Only the status has changed, and that cannot be drift.
		return x.judgeHealth(ctx, x.newMeter(), t, whole, nil)
	}
	e.noteUndeclared("", nil)
	if drift.Verbatim(t.want.Body, whole.Raw) {
		e.drift = nil
		return x.judgeHealth(ctx, x.newMeter(), t, whole, nil)
	}
	if err := x.keptFields.find(ctx, t, whole); err != nil {
		return err
	}
	meter := x.newMeter()
	defer meter.Close()
	differences, content, err := compare(meter, t, whole)
	if err != nil {
		return err
	}
	if len(differences) == 0 || e.hasBaseline || live.Terminating {
		e.drift = drift.Without(differences, e.baseline)
		return x.judgeHealth(ctx, meter, t, whole, content)
	}
	// Neither the meter nor the content may be kept during a request.
	meter.Close()
	if err := x.findBaseline(ctx, t, whole); err != nil {
		return err
	}
	e.drift = drift.Without(differences, e.baseline)
	return x.judgeHealth(ctx, x.newMeter(), t, whole, nil)
}

// findBaseline asks the member, with a dry run, what it makes of the manifest.
// It is needed only for an object that differs and is large, or was last written before a restart.
func (x *examiner) findBaseline(ctx context.Context, t *task, whole *member.Object) error {
	body, err := x.request(t, whole, t.memory.Adopted)
	if err != nil {
		return err
	}
	tried, err := t.TryApply(ctx, body)
	if refused(err) && !stale(err) {
		// Then all differences count as drift, and the repair tells of the refusal.
		return nil
	}
	if err != nil {
		return err
	}
	meter := x.newMeter()
	defer meter.Close()
	e := &t.memory.examined
	e.baseline, _, err = compare(meter, t, tried)
	e.hasBaseline = err == nil
	return err
}

// examineApplied takes the answer to an apply as the object's new state, and as its baseline.
func (x *examiner) examineApplied(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	x.cluster.Observe(live)
	t.memory.remember(live)
	t.wrote = true
	t.memory.examined = examination{}
	if t.want.Warning != "" {
		x.warn("Repeated", t.ID, t.want.Warning)
	}
	meter := x.newMeter()
	defer meter.Close()
	e := &t.memory.examined
	var content map[string]any
	var err error
	switch {
	case len(live.Raw) >= largeObject:
		// Most objects never need a baseline, so that of a large one is found only when it does.
	case drift.Verbatim(t.want.Body, live.Raw):
		e.hasBaseline = true
	default:
		e.baseline, content, err = compare(meter, t, live)
		if err != nil {
			return outcome{}, err
		}
		e.hasBaseline = true
	}
	// A hub only respells what it is given, as 10m0s for 10m, which is no news.
	if len(e.baseline) > 0 && !manifest.OwnKind(t.ID.GroupKind()) {
		x.tell("Rewritten", t.ID,
			drift.Describe(e.baseline)+" by the member's API server or a mutating webhook; Flotilla leaves it so")
	}
	err = x.judgeHealth(ctx, meter, t, live, content)
	return t.health(), err
}

// judgeHealth is the last step of an examination, and closes the meter. content is nil if it is not decoded yet.
func (x *examiner) judgeHealth(
	ctx context.Context, meter *budget.Meter, t *task, live *member.Object, content map[string]any,
) (err error) {
	defer meter.Close()
	if content == nil {
		content, err = x.decodeForHealth(meter, t, live)
		if err != nil {
			return err
		}
	}
	if live.Terminating {
		// kstatus would only say that the object is being deleted, and not how a Job ended.
		delete(manifest.Map(content, "metadata"), "deletionTimestamp")
	}
	var found health.Verdict
	if t.want.RunsToEnd() {
		found = health.JudgeRun(t.ID.GroupKind(), content)
	} else {
		found = x.checks.Judge(meter, t.ID.GroupKind(), content)
	}
	if err := meter.Err(); err != nil {
		return err
	}
	meter.Close()
	if found.ReadyIf != 0 {
		holds, err := x.provisoHolds(ctx, t, found.ReadyIf, content)
		if err != nil {
			return err
		}
		if holds {
			found = health.Verdict{}
		}
	}
	if found.State == health.Ready && t.want.Hook() == nil {
		found = x.beginSettling(t, content)
	} else {
		t.memory.examined.settling = nil
	}
	x.conclude(t, live, content, found)
	return nil
}

// decodeForHealth returns as much of an object as its health depends on.
func (x *examiner) decodeForHealth(meter *budget.Meter, t *task, live *member.Object) (map[string]any, error) {
	kind := t.ID.GroupKind()
	switch {
	case x.checks.Static(kind):
		return nil, nil
	case kind == manifest.CRD && x.checks.Key(kind) == "":
		// A CRD is nearly all schema, which says nothing of its health.
		return live.Status()
	}
	return decode(meter, t, live)
}

// provisoHolds reports whether the member is set up so that the object is Ready as it is.
func (x *examiner) provisoHolds(
	ctx context.Context, t *task, proviso health.Proviso, content map[string]any,
) (bool, error) {
	crd := x.roster.definition(t)
	if crd != nil && proviso == health.KindHasNoReport {
		return !manifest.PromisesReport(crd.want.Body, t.Resource.Version), nil
	}
	return x.cluster.Holds(ctx, proviso, t.Resource, content)
}

// conclude remembers the health of one state of an object, and lets the cache drop its body.
func (x *examiner) conclude(t *task, live *member.Object, content map[string]any, found health.Verdict) {
	e := &t.memory.examined
	kind := t.ID.GroupKind()
	wasReady := e.resourceVersion != "" && e.health.State == health.Ready
	t.latest = live
	e.resourceVersion = live.ResourceVersion
	if live.Terminating {
		e.resourceVersion = ""
	}
	e.edition = live.Edition
	e.ignored = t.want.Ignored
	e.healthKey = x.checks.Key(kind)
	e.health = found

	isReady := found.State == health.Ready
	if isReady {
		e.diagnosis = nil
	} else if e.diagnosis == nil {
		e.diagnosis = newDiagnosis(t, content, x.now())
	}
	if kind == manifest.CRD && isReady && !wasReady {
		x.cluster.DefinitionsChanged()
	}
	// The next apply needs the live values of ignored fields, so those objects are kept whole unless they are large.
	needsBody := len(t.want.Ignored) > 0 || live.Controlled
	if !needsBody || len(live.Raw) > manifest.MaxKept {
		x.cluster.Examined(live)
	}
}
