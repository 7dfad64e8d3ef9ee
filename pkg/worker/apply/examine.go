package apply

import (
	"context"
	"errors"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// largeObject is the size from which decoding an object costs more than a request.
const largeObject = 32 << 10

// errChanged starts a step again, with the object as it is now.
var errChanged = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the object changed while it was being read"))

// examined reports whether the last examination is of this state of the object, under the present rules.
func (s *syncer) examined(t *task, live *member.Object) bool {
	e := &t.memory.examined
	// A StorageClass can come after its claim, and no watch tells of that.
	again := e.verdict.ReadyIf == health.ClassBindsLate && s.retrying
	return !again && e.resourceVersion == live.ResourceVersion && e.healthKey == s.health.Key(t.ID.GroupKind()) && sameIgnored(e.ignored, t.want.Ignored)
}

func sameIgnored(a, b []manifest.Ignored) bool {
	return len(a)+len(b) == 0 || reflect.DeepEqual(a, b)
}

// examine finds the drift and the health of an object that was applied from the assigned manifest.
func (s *syncer) examine(ctx context.Context, t *task, live *member.Object) error {
	if s.examined(t, live) {
		return nil
	}
	whole, err := s.withBody(ctx, t, live)
	if err != nil {
		return err
	}
	meter := s.newMeter()
	defer func() { meter.Close() }()
	var content map[string]any
	e := &t.memory.examined
	sameRules := sameIgnored(e.ignored, t.want.Ignored)
	e.hasBaseline = e.hasBaseline && sameRules
	onlyStatus := live.Edition != 0 && live.Edition == e.edition && sameRules
	if !onlyStatus {
		e.undeclaredKey, e.undeclared = "", ""
	}
	switch {
	case onlyStatus:
		// A change of status alone cannot be drift.
	case drift.Verbatim(string(t.want.Body), whole.Raw):
		e.drift = nil
	default:
		if err := s.findKeptFields(ctx, t, whole); err != nil {
			return err
		}
		var differences []drift.Difference
		if differences, content, err = compare(meter, t, whole); err != nil {
			return err
		}
		if len(differences) > 0 && !e.hasBaseline && !live.Terminating {
			meter.Close()
			meter, content = s.newMeter(), nil
			if err := s.findBaseline(ctx, t, whole); err != nil {
				return err
			}
		}
		e.drift = drift.Without(differences, e.baseline)
	}
	return s.judgeHealth(ctx, meter, t, whole, content)
}

// findBaseline asks the member, with a dry run, what it makes of the manifest.
// It is needed only for an object that differs and is large, or was last written before a restart.
func (s *syncer) findBaseline(ctx context.Context, t *task, whole *member.Object) error {
	body, err := s.request(t, whole, t.memory.adopted)
	if err != nil {
		return err
	}
	tried, err := t.TryApply(ctx, body)
	if refused(err) && !stale(err) {
		return nil // Then all differences count as drift, and the repair tells of the refusal.
	} else if err != nil {
		return err
	}
	meter, e := s.newMeter(), &t.memory.examined
	defer meter.Close()
	e.baseline, _, err = compare(meter, t, tried)
	e.hasBaseline = err == nil
	return err
}

// recordApplied takes the answer to an apply as the object's new state.
func (s *syncer) recordApplied(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	s.cluster.Observe(live)
	t.memory.remember(live)
	t.wrote = true
	t.memory.examined = examination{}
	if t.want.Warning != "" {
		s.event(true, "Repeated", t.ID, t.want.Warning)
	}
	meter := s.newMeter()
	defer meter.Close()
	var (
		content map[string]any
		err     error
	)
	switch e := &t.memory.examined; {
	case len(live.Raw) >= largeObject:
		// Most objects never need a baseline, so that of a large one is found only when it does.
	case drift.Verbatim(string(t.want.Body), live.Raw):
		e.hasBaseline = true
	default:
		if e.baseline, content, err = compare(meter, t, live); err != nil {
			return outcome{}, err
		}
		if e.hasBaseline = true; len(e.baseline) > 0 {
			s.event(false, "Rewritten", t.ID, drift.Describe(e.baseline)+" by the member's API server or a mutating webhook; Flotilla leaves it so")
		}
	}
	err = s.judgeHealth(ctx, meter, t, live, content)
	return outcomeOf(t.memory.examined.verdict), err
}

// provided reports whether the proviso of a verdict holds in the member.
func (s *syncer) provided(ctx context.Context, t *task, proviso health.Proviso, content map[string]any) (bool, error) {
	if crd := s.definition(t); crd != nil && proviso == health.KindHasNoReport {
		return !manifest.PromisesReport(crd.want.Body, t.Resource.Version), nil
	}
	return s.cluster.Holds(ctx, proviso, t.Resource, content)
}

// judgeHealth is the last step of an examination, and closes the meter. content may be nil if it is not decoded yet.
func (s *syncer) judgeHealth(ctx context.Context, meter *budget.Meter, t *task, live *member.Object, content map[string]any) (err error) {
	defer meter.Close()
	e, kind := &t.memory.examined, t.ID.GroupKind()
	switch {
	case content != nil || s.health.Static(kind):
	case kind == manifest.CRD && s.health.Key(kind) == "":
		content, err = live.Status() // A CRD is nearly all schema, which says nothing of its health.
	default:
		content, err = decode(meter, t, live)
	}
	if err != nil {
		return err
	}
	if live.Terminating {
		// kstatus would only say that the object is being deleted, and not how a Job ended.
		delete(manifest.Map(content, "metadata"), "deletionTimestamp")
	}
	var verdict health.Verdict
	if runsToEnd(t.want) {
		verdict = health.JudgeRun(kind, content)
	} else {
		verdict = s.health.Judge(meter, kind, content)
	}
	if err := meter.Err(); err != nil {
		return err
	}
	if meter.Close(); verdict.ReadyIf != 0 {
		if holds, err := s.provided(ctx, t, verdict.ReadyIf, content); err != nil {
			return err
		} else if holds {
			verdict = health.Verdict{}
		}
	}
	if verdict.State == health.Ready && t.want.Hook() == nil {
		verdict = s.settledVerdict(t, content)
	} else {
		e.settling = nil
	}
	t.latest = live
	wasReady := e.resourceVersion != "" && e.verdict.State == health.Ready
	e.resourceVersion, e.edition, e.ignored, e.healthKey = live.ResourceVersion, live.Edition, t.want.Ignored, s.health.Key(kind)
	if e.verdict = verdict; live.Terminating {
		e.resourceVersion = ""
	}
	if e.verdict.State == health.Ready {
		e.diagnosis = nil
	} else if e.diagnosis == nil {
		e.diagnosis = newDiagnosis(t, content)
	}
	if kind == manifest.CRD && e.verdict.State == health.Ready && !wasReady {
		s.cluster.DefinitionsChanged()
	}
	// The next apply needs the live values of ignored fields, so those objects are kept whole unless they are large.
	if len(t.want.Ignored) == 0 && !live.Controlled || len(live.Raw) > manifest.MaxKept {
		s.cluster.Examined(live)
	}
	return nil
}

// withBody returns an object with its body, in the version of its manifest.
// That takes a request only if the cached object has lost its body or is of another version.
func (s *syncer) withBody(ctx context.Context, t *task, live *member.Object) (*member.Object, error) {
	if live.Raw != "" && live.Version == t.Resource.Version {
		return live, nil
	}
	whole, err := t.Get(ctx)
	if err == nil && (whole == nil || whole.ResourceVersion != live.ResourceVersion) {
		err = errChanged
	}
	return whole, err
}

// changes returns what applying the manifest would do to the object.
func (s *syncer) changes(ctx context.Context, t *task, live *member.Object) ([]v1alpha1.FieldChange, error) {
	whole, err := s.withBody(ctx, t, live)
	if err != nil {
		return nil, err
	}
	if err := s.findKeptFields(ctx, t, whole); err != nil {
		return nil, err
	}
	body, err := s.request(t, whole, false)
	if err != nil {
		return nil, err
	}
	tried, err := t.TryApply(ctx, body)
	if err != nil {
		c, err := s.findClearing(ctx, t, whole, body, err)
		if err != nil {
			return nil, err
		}
		tried = c.tried
	}
	meter := s.newMeter()
	defer meter.Close()
	before, err := decode(meter, t, whole)
	if err != nil {
		return nil, err
	}
	after, err := decode(meter, t, tried)
	if err != nil {
		return nil, err
	}
	return drift.Changes(before, after, slices.Concat(t.want.Confidential(), manifest.ParseFields(live.Confidential))), nil
}
