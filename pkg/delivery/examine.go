package delivery

import (
	"context"
	"errors"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/drift"
	"github.com/flotilla-dev/flotilla/pkg/health"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// largeObject is the size from which decoding an object costs more than a request.
const largeObject = 32 << 10

// errMoved starts a step again, with the object as it is now.
var errMoved = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the object changed while it was being read"))

// examined reports whether the memo's examination is of this state of the object, under the present rules.
func (p *pass) examined(t *task, live *member.Object) bool {
	e := &t.memo.examined
	return e.resourceVersion == live.ResourceVersion && e.healthKey == p.Health.Key(t.ID.GroupKind()) && sameIgnored(e.ignored, t.want.Ignored)
}

func sameIgnored(a, b []manifest.Ignored) bool {
	return len(a)+len(b) == 0 || reflect.DeepEqual(a, b)
}

// examine finds the drift and the health of an object that was applied from the ordered manifest.
func (p *pass) examine(ctx context.Context, t *task, live *member.Object) error {
	if p.examined(t, live) {
		return nil
	}
	whole, err := p.whole(ctx, t, live)
	if err != nil {
		return err
	}
	var content map[string]any
	e := &t.memo.examined
	sameRules := sameIgnored(e.ignored, t.want.Ignored)
	e.hasBaseline = e.hasBaseline && sameRules
	switch {
	case live.Edition != 0 && live.Edition == e.edition && sameRules:
		// A change of status alone cannot be drift.
	case drift.Verbatim(string(t.want.Body), whole.Raw):
		e.drift = nil
	default:
		if content, err = whole.Content(); err != nil {
			return err
		}
		differences := drift.Compare(t.want.Content(), content, t.want.Ignored)
		if len(differences) > 0 && !e.hasBaseline && !live.Terminating {
			if err := p.findBaseline(ctx, t, live, content); err != nil {
				return err
			}
		}
		e.drift = drift.Without(differences, e.baseline)
	}
	return p.conclude(t, whole, content)
}

// findBaseline asks the member, with a dry run, what it makes of the manifest.
// It is needed only for an object that differs and is large, or was last written before a restart.
func (p *pass) findBaseline(ctx context.Context, t *task, live *member.Object, content map[string]any) error {
	body, err := request(t, live, content, t.memo.adopted)
	if err != nil {
		return err
	}
	tried, err := t.TryApply(ctx, body)
	if refused(err) && !stale(err) {
		return nil // Then all differences count as drift, and the repair tells of the refusal.
	} else if err != nil {
		return err
	}
	if content, err = tried.Content(); err != nil {
		return err
	}
	t.memo.examined.baseline, t.memo.examined.hasBaseline = drift.Compare(t.want.Content(), content, t.want.Ignored), true
	return nil
}

// accept takes the answer to an apply as the object's new state.
func (p *pass) accept(t *task, live *member.Object) (outcome, error) {
	p.cluster.Observe(live)
	t.memo.remember(live)
	t.wrote = true
	t.memo.examined = examination{}
	var (
		content map[string]any
		err     error
	)
	switch e := &t.memo.examined; {
	case len(live.Raw) >= largeObject:
		// Its baseline is left until it is needed, which is mostly never.
	case drift.Verbatim(string(t.want.Body), live.Raw):
		e.hasBaseline = true
	default:
		if content, err = live.Content(); err != nil {
			return outcome{}, err
		}
		if e.baseline, e.hasBaseline = drift.Compare(t.want.Content(), content, t.want.Ignored), true; len(e.baseline) > 0 {
			p.note(false, "Rewritten", t.ID, drift.Describe(e.baseline)+" by the member's API server or a mutating webhook; Flotilla leaves it so")
		}
	}
	err = p.conclude(t, live, content)
	return outcomeOf(t.memo.examined.verdict), err
}

// conclude judges the object's health and ends its examination. content may be nil if it is not decoded yet.
func (p *pass) conclude(t *task, live *member.Object, content map[string]any) (err error) {
	e, kind := &t.memo.examined, t.ID.GroupKind()
	switch {
	case content != nil || p.Health.Static(kind):
	case kind == manifest.CRD && p.Health.Key(kind) == "":
		content, err = live.Status() // Its schema is all but the whole of it, and says nothing of its health.
	default:
		content, err = live.Content()
	}
	if err != nil {
		return err
	}
	wasReady := e.resourceVersion != "" && e.verdict.State == health.Ready
	e.resourceVersion, e.edition, e.ignored, e.healthKey = live.ResourceVersion, live.Edition, t.want.Ignored, p.Health.Key(kind)
	if live.Terminating {
		// To kstatus, whatever is being deleted is only that.
		delete(manifest.Map(content, "metadata"), "deletionTimestamp")
		e.resourceVersion = ""
	}
	e.verdict = health.Verdict{}
	if !p.Health.Static(kind) {
		e.verdict = p.Health.Judge(kind, content)
	}
	if e.verdict.State == health.Ready {
		e.diagnosis = nil
	} else if e.diagnosis == nil {
		e.diagnosis = newDiagnosis(t, content)
	}
	if kind == manifest.CRD && e.verdict.State == health.Ready && !wasReady {
		p.cluster.Rediscover()
	}
	// The next apply needs the live values of ignored fields, so those objects are kept whole.
	if len(t.want.Ignored) == 0 {
		p.cluster.Examined(live)
	}
	return nil
}

// whole returns an object with its body, in the version of its manifest.
// That takes a request only if the record has lost its body or is of another version.
func (p *pass) whole(ctx context.Context, t *task, live *member.Object) (*member.Object, error) {
	if live.Raw != "" && live.Version == t.Resource.Version {
		return live, nil
	}
	whole, err := t.Get(ctx)
	if err == nil && (whole == nil || whole.ResourceVersion != live.ResourceVersion) {
		err = errMoved
	}
	return whole, err
}

// content returns the whole of an object, decoded.
func (p *pass) content(ctx context.Context, t *task, live *member.Object) (map[string]any, error) {
	whole, err := p.whole(ctx, t, live)
	if err != nil {
		return nil, err
	}
	return whole.Content()
}

// changes returns what applying the manifest would do to the object.
func (p *pass) changes(ctx context.Context, t *task, live *member.Object) ([]v1alpha1.FieldChange, error) {
	before, err := p.content(ctx, t, live)
	if err != nil {
		return nil, err
	}
	body, err := request(t, live, before, false)
	if err != nil {
		return nil, err
	}
	tried, err := t.TryApply(ctx, body)
	if err != nil {
		return nil, err
	}
	after, err := tried.Content()
	if err != nil {
		return nil, err
	}
	return drift.Changes(before, after), nil
}
