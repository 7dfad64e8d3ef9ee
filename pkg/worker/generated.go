package worker

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
)

// generatedRows is what the generators of one Bundle, such as its charts, are known to yield in the member.
// The table of hand-overs needs that.
type generatedRows struct {
	// delivered is of the revision that the member gets now, and latest of the Bundle's latest one.
	delivered, latest knownObjects
	// failed is the latest revision, with no objects, if that could not be rendered.
	failed knownObjects
	// learning is true while the latest revision is being rendered for no other purpose than this.
	learning bool
}

type knownObjects struct {
	template template.Digest
	member   *placement.Profile
	objects  *assignment.Wanted
}

func (k knownObjects) isOf(digest template.Digest, member *placement.Profile) bool {
	return k.objects != nil && k.template == digest && assignment.LookAlike(k.member, member)
}

// templateOf returns the template that an assignment names, or nil. It is sure to be found only while the
// assignment is its delivery's present one.
func (w *worker) templateOf(a *assignment.Assignment) *template.Template {
	return w.dispatcher.Templates.Find(a.Owner, a.TemplateDigest)
}

// isLatest reports whether a render was of the latest revision, for the member as it is now. One that has become
// out of date may end after the one that replaced it, and nothing would ask for that one again.
func (d *deliveryState) isLatest(rendered *assignment.Assignment) bool {
	return d.isForSameMember(rendered) && rendered.TemplateDigest == d.assignment.LatestDigest
}

func (d *deliveryState) isForSameMember(rendered *assignment.Assignment) bool {
	return d.assignment != nil && assignment.LookAlike(rendered.Member, d.assignment.Member)
}

// noteGenerated notes what the generators of an assignment have yielded. It takes the lock if there are any.
func (w *worker) noteGenerated(d *deliveryState, a *assignment.Assignment, r *prepare.Rendering) {
	if !r.Generated() {
		return
	}
	all := slices.Clip(r.Objects)
	for _, c := range r.Charts {
		all = append(all, c.Hooks...)
	}
	// A hook is kept, but never taken over: it may not run for a long time.
	delivered := new(assignment.Wanted).With(all)
	latest := a.Wanted.With(r.Objects)

	w.mu.Lock()
	defer w.mu.Unlock()
	if d.generated == nil {
		d.generated = &generatedRows{}
	}
	news := false
	note := func(known *knownObjects, objects *assignment.Wanted) {
		news = news || !known.isOf(a.TemplateDigest, a.Member)
		*known = knownObjects{a.TemplateDigest, a.Member, objects}
	}
	if d.isForSameMember(a) && a.TemplateDigest == d.assignment.TemplateDigest {
		note(&d.generated.delivered, delivered)
	}
	if d.isLatest(a) {
		note(&d.generated.latest, latest)
		d.generated.failed = knownObjects{}
	}
	if news {
		w.wakeWaitingFor(a.Owner)
	}
}

// noteRenderFailure notes that the generators of an assignment have failed, unless that will pass by itself.
// It takes the lock.
func (w *worker) noteRenderFailure(d *deliveryState, a *assignment.Assignment, err error) {
	if !a.Wanted.HasGenerators() || prepare.WillPass(err) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !d.isLatest(a) {
		return
	}
	if d.generated == nil {
		d.generated = &generatedRows{}
	}
	if !d.generated.failed.isOf(a.TemplateDigest, a.Member) {
		d.generated.failed = knownObjects{a.TemplateDigest, a.Member, &assignment.Wanted{}}
		w.wakeWaitingFor(a.Owner)
	}
}

// had returns the objects that a delivery has in the member, and those that its generators last yielded.
func (w *worker) had(d *deliveryState) (ids []manifest.ID) {
	if w.cluster != nil {
		ids = w.cluster.Owned(d.assignment.Owner)
	}
	if d.generated != nil && d.generated.latest.objects != nil {
		ids = append(ids, d.generated.latest.objects.IDs...)
	}
	return ids
}

// forgetGenerated lets go of what is known of a delivery's generators once it has none.
func (w *worker) forgetGenerated(d *deliveryState) {
	if d.generated == nil || d.generated.learning {
		return
	}
	if d.assignment == nil || d.assignment.Wanted.HasGenerators() && !d.assignment.Remove {
		return
	}
	if compiled := w.templateOf(d.assignment); compiled == nil || !compiled.HasGenerators() {
		d.generated = nil
	}
}

// rowOf returns a delivery's row, with what is known of its generators. It sees to it that the rest becomes known.
func (w *worker) rowOf(d *deliveryState) handover.Row {
	a := d.assignment
	row := handover.RowOf(a, w.templateOf(a))
	if d.generated != nil && d.generated.delivered.isOf(a.TemplateDigest, a.Member) {
		row.Delivered = d.generated.delivered.objects
	}
	switch {
	case a.Remove || !a.Wanted.HasGenerators():
	case a.LatestDigest.IsZero():
		// The latest revision cannot be compiled, as when its chart cannot be fetched.
		row.Failing = true
	case d.generated != nil && d.generated.latest.isOf(a.LatestDigest, a.Member):
		row.Wanted = d.generated.latest.objects
	default:
		row.Failing = d.generated != nil && d.generated.failed.isOf(a.LatestDigest, a.Member)
		if a.LatestDigest != a.TemplateDigest {
			w.learnLatest(d)
		}
	}
	if row.Failing {
		row.Had = w.had(d)
	}
	return row
}

// learnLatest renders the latest revision for a member that is not to have it yet.
// If that fails, whoever waits for it asks again.
func (w *worker) learnLatest(d *deliveryState) {
	if d.generated == nil {
		d.generated = &generatedRows{}
	}
	if d.generated.learning || !w.active {
		return
	}
	d.generated.learning = true
	a := *d.assignment
	a.TemplateDigest = a.LatestDigest
	a.Division = nil
	compiled, cluster := w.templateOf(&a), w.cluster
	w.start(pacing.Change, func() {
		r, done, err := w.dispatcher.renderer.Render(cluster.Context(), cluster, &a, compiled)
		done()
		if err == nil {
			w.noteGenerated(d, &a, &r)
		} else {
			w.noteRenderFailure(d, &a, err)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		d.generated.learning = false
		if !d.isLatest(&a) {
			// Whoever has asked meanwhile has started no render.
			w.wakeWaitingFor(a.Owner)
		}
	})
}
