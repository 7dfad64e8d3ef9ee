package worker

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
)

// chartRows is what the charts of one Bundle are known to render in the member, for the table of hand-overs.
type chartRows struct {
	// delivered is of the revision that the member gets now, and latest of the Bundle's latest one.
	delivered, latest knownObjects
	// learning is true while the latest revision is being rendered for no other purpose than this.
	learning bool
}

type knownObjects struct {
	template *template.Template
	member   *placement.Member
	objects  *assignment.Wanted
}

func (k knownObjects) isOf(template *template.Template, member *placement.Member) bool {
	return k.objects != nil && k.template == template && assignment.LookAlike(k.member, member)
}

// noteCharts takes the lock if there are charts, to note what those of an assignment have rendered.
func (w *worker) noteCharts(d *deliveryState, a *assignment.Assignment, r *prepare.Rendering) {
	if len(r.Charts) == 0 {
		return
	}
	all := slices.Clip(r.Objects)
	for _, c := range r.Charts {
		all = append(all, c.Hooks...)
	}
	// A hook is kept, but never taken over: it may not run for a long time.
	delivered, latest := new(assignment.Wanted).With(all), a.Wanted.With(r.Objects)

	w.mu.Lock()
	defer w.mu.Unlock()
	if d.charts == nil {
		d.charts = &chartRows{}
	}
	news := false
	note := func(known *knownObjects, objects *assignment.Wanted) {
		news = news || !known.isOf(a.Template, a.Member)
		*known = knownObjects{a.Template, a.Member, objects}
	}
	if d.assignment != nil && a.Template == d.assignment.Template {
		note(&d.charts.delivered, delivered)
	}
	// A render of an earlier revision may end after that of a later one.
	if d.assignment != nil && a.Template == d.assignment.Latest {
		note(&d.charts.latest, latest)
	}
	if news {
		w.wakeWaitingFor(a.Owner)
	}
}

// forgetCharts lets go of what is known of a delivery's charts once it has none.
func (d *deliveryState) forgetCharts() {
	if a := d.assignment; d.charts != nil && !d.charts.learning && a != nil && a.Latest == nil && (a.Template == nil || !a.Template.HasCharts()) {
		d.charts = nil
	}
}

// rowOf returns a delivery's row, with what is known of its charts. It sees to it that the rest becomes known.
func (w *worker) rowOf(d *deliveryState) handover.Row {
	a := d.assignment
	row := handover.RowOf(a)
	if d.charts != nil && d.charts.delivered.isOf(a.Template, a.Member) {
		row.Delivered = d.charts.delivered.objects
	}
	switch {
	case a.Latest == nil || a.Remove:
	case d.charts != nil && d.charts.latest.isOf(a.Latest, a.Member):
		row.Wanted = d.charts.latest.objects
	case a.Latest != a.Template:
		w.learnCharts(d)
	}
	return row
}

// learnCharts renders the latest revision for a member that is not to have it yet. If that fails, whoever waits for it asks again.
func (w *worker) learnCharts(d *deliveryState) {
	if d.charts == nil {
		d.charts = &chartRows{}
	}
	if d.charts.learning || !w.active {
		return
	}
	d.charts.learning = true
	a, cluster := *d.assignment, w.cluster
	a.Template, a.Division = a.Latest, nil
	w.dispatcher.changes.run(func() {
		r, done, err := w.dispatcher.renderer.Render(cluster.Context(), cluster, &a)
		if done(); err == nil {
			w.noteCharts(d, &a, &r)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		d.charts.learning = false
	})
}
