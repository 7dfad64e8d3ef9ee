package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file has what a chart does differently because it has taken over from a release of Helm.

// announceAdoption tells that a chart has taken over from Helm, and what Helm had that stays.
func (l *ledger) announceAdoption(c prepare.Chart) {
	l.addEvent(assignment.Event{Reason: "AdoptedRelease", Message: fmt.Sprintf(
		"chart %s takes over from Helm, whose record of the release is left. "+
			"`helm uninstall` would delete the objects; "+
			"to retire only the record, run `kubectl delete secret -n %s -l %s` in the member",
		c.Name, c.State.Namespace, release.HelmSelector(c.Name))})

	var names []string
	for _, id := range l.Record.Get().LeftByHelm[c.Name] {
		names = append(names, id.GroupKind().String()+" "+id.Name)
	}
	if len(names) > 0 && !l.prunesLeftByHelm() {
		l.addEvent(assignment.Event{Warning: true, Reason: "LeftByHelm", Message: message.Shorten(fmt.Sprintf(
			"chart %s does not render all that Helm's release has: %s. "+
				"To have that pruned, set spec.adoption to Always",
			c.Name, message.Some(names)))})
	}
}

// prunesLeftByHelm is false with IfIdentical, which promises that an adoption changes nothing.
func (s *scope) prunesLeftByHelm() bool { return s.Adoption == v1alpha1.AdoptionAlways && !s.Remove }

// helmReleaseMark returns the value of the annotation helm-release.
func helmReleaseMark(namespace, name string) string { return namespace + "/" + name }

// hasRelease reports whether the Bundle still has the release that such a value names.
// A chart that has moved to another namespace is another release, as it is to Helm.
func (s *scope) hasRelease(mark string) bool {
	return slices.ContainsFunc(s.Charts, func(c prepare.Chart) bool {
		return helmReleaseMark(c.State.Namespace, c.Name) == mark
	})
}

// helmReleaseOf returns the value of that annotation for an object that is about to be taken, or "".
func (d *deliverer) helmReleaseOf(ctx context.Context, t *task, live *member.Object, r ruling) (string, error) {
	if t.want.Origin == nil || t.want.Origin.Chart == "" {
		return "", nil
	}
	name := t.want.Origin.Chart
	namespace := d.Record.Get().Charts[name].Namespace
	mark := helmReleaseMark(namespace, name)
	if live.HelmRelease == mark {
		return mark, nil
	}
	// An object that returns stays as it was, also if it was first adopted before there was such a mark.
	if r.Action != verdict.Adopt || live.ReleasedBy != "" {
		return "", nil
	}
	whole, err := t.withBody(ctx, live)
	if err != nil || !whole.InHelmRelease(namespace, name) {
		return "", err
	}
	return mark, nil
}

// leftByHelm returns a task for each object that Helm's release had when a chart took over, and the chart did not.
// Those have no marks and are not cached, so they are read until the record has let go of them.
func (v *inventory) leftByHelm(ctx context.Context) (tasks []*task, unknown []finding) {
	if !v.prunesLeftByHelm() {
		return nil, nil
	}
	for _, chart := range v.Charts {
		for _, id := range v.Record.Get().LeftByHelm[chart.Name] {
			t, err := v.readLeftByHelm(ctx, chart.Name, id)
			if err != nil {
				unknown = append(unknown, finding{id, removing(v1alpha1.ReasonRequestFailed, describe(id, err))})
			} else if t != nil {
				tasks = append(tasks, t)
			}
		}
	}
	return tasks, unknown
}

// readLeftByHelm returns nil if the object is gone, is wanted, or is out of the Bundle's reach.
func (v *inventory) readLeftByHelm(ctx context.Context, chart string, id manifest.ID) (*task, error) {
	resource, err := v.cluster.Resolve(ctx, id.GroupKind(), "")
	if errors.Is(err, member.ErrNotServed) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if !resource.Namespaced {
		id.Namespace = ""
	}
	// Whoever may write Secrets in the namespace can make up a release, so the list gives a tenant no right.
	outside := v.Owner.Namespaced() && id.Namespace != v.Owner.Namespace
	if outside || v.roster.wanted[id] != nil || v.cluster.Lookup(id) != nil {
		return nil, nil
	}
	t := v.newTask(resource, id)
	t.helmRelease = chart
	t.uncached, err = t.Get(ctx)
	if t.uncached == nil {
		return nil, err
	}
	t.memory = v.memory.of(id)
	return t, nil
}

// forgetLeftByHelm is called once nothing is left to prune.
func (l *ledger) forgetLeftByHelm(ctx context.Context) error {
	var settled []string
	for name := range l.Record.Get().LeftByHelm {
		if l.prunesLeftByHelm() || l.Chart(name) == nil {
			settled = append(settled, name)
		}
	}
	if len(settled) == 0 || l.Remove || l.Halt != "" {
		return nil
	}
	return l.update(ctx, func(r *record.Record) {
		for _, name := range settled {
			delete(r.LeftByHelm, name)
		}
	})
}
