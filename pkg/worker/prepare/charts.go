package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Chart is one chart of a rendering.
type Chart struct {
	*release.Release
	// Hooks are those of all events, in the order in which they run.
	Hooks []*manifest.Object
}

// HooksAt returns those of some hooks that run at the stage that a chart is at.
func HooksAt(hooks []*manifest.Object, state record.Chart) []*manifest.Object {
	return slices.DeleteFunc(slices.Clone(hooks), func(o *manifest.Object) bool { return !slices.Contains(o.Hook().Events, state.HookEvent()) })
}

// SkipIdleStages returns a chart at the next stage of an install, an upgrade or a rollback that has hooks, or else at its end.
func SkipIdleStages(hooks []*manifest.Object, state record.Chart) record.Chart {
	for state.Stage != record.Done && len(HooksAt(hooks, state)) == 0 {
		state = state.Next()
	}
	return state
}

// Interrupted is the error of a render that failed through no fault of the Bundle, and is to be tried again.
type Interrupted struct{ error }

// Unwrap returns the cause.
func (e Interrupted) Unwrap() error { return e.error }

func (r *Renderer) renderCharts(ctx context.Context, cluster *member.Cluster, a *assignment.Assignment, file *RecordFile) ([]Chart, error) {
	meter := r.NewMeter(ctx, a.Owner.Namespace)
	inputs, err := a.Template.ChartInputs(meter, new(a.Variables()))
	if meter.Close(); err != nil {
		return nil, err
	}
	renderer := release.Renderer{
		Runner: r.runner, Turn: sandbox.Turn{Owner: a.Owner, Routine: a.Routine}, Cluster: cluster, User: a.User(),
		Revision: a.Revision, RolledBack: a.Rollback, Outdated: a.Outdated,
		Adopts: a.Adoption == v1alpha1.AdoptionAlways || a.Adoption == v1alpha1.AdoptionIfIdentical,
	}
	charts := make([]Chart, len(inputs))
	for i := range inputs {
		in := &inputs[i]
		was, known := file.Get().Charts[in.Spec.Name]
		if charts[i].Release, err = renderer.Render(ctx, in, was); err == nil {
			continue
		}
		refusal, refused := errors.AsType[*release.Refusal](err)
		if err = release.About(in.Spec.Name, err); !refused {
			return nil, Interrupted{err}
		}
		if refusal.Reason == v1alpha1.ReasonWouldReplaceSecret && !known {
			// Only the record can tell later that reseed has changed since.
			file.forRefusal = file.propose(func(r *record.Record) {
				r.Charts[in.Spec.Name] = record.Chart{Namespace: in.Namespace, Reseed: in.Spec.Reseed}
			}) == nil
		}
		return nil, err
	}
	return charts, nil
}

func documentsOf(charts []Chart, shown bool) [][]chart.Document {
	documents := make([][]chart.Document, len(charts))
	for i, c := range charts {
		if documents[i] = c.Documents; shown {
			documents[i] = c.Shown
		}
	}
	return documents
}

// objectsOf returns the template that has some documents in place of its charts, and its objects and hooks for the member.
func (r *Rendering) objectsOf(meter *budget.Meter, documents [][]chart.Document) (*template.Template, []*manifest.Object, error) {
	bound, err := r.of.Template.With(meter, documents)
	if err != nil {
		return nil, nil, err
	}
	objects, err := bound.Render(meter, r.of.Variables(), r.of.Divided().Shares, r.of.Divided().Scale)
	return bound, objects, err
}

// Shown returns the objects and hooks with stand-ins for what charts draw, take from the host or find in Secrets.
func (r *Rendering) Shown(meter *budget.Meter) ([]*manifest.Object, error) {
	if len(r.Charts) == 0 {
		return r.Objects, nil
	}
	for _, c := range r.Charts {
		if c.Shown == nil && len(c.Documents) > 0 {
			return nil, fmt.Errorf("chart %s cannot be shown: it does not render with stand-ins for its secret values", c.Name)
		}
	}
	_, objects, err := r.objectsOf(meter, documentsOf(r.Charts, true))
	return objects, err
}

// takeHooks gives each chart its hooks, which come last, and returns the other objects.
func (r *Rendering) takeHooks(all []*manifest.Object) []*manifest.Object {
	first := slices.IndexFunc(all, func(o *manifest.Object) bool { return o.Hook() != nil })
	if first < 0 {
		return all
	}
	for _, hook := range all[first:] {
		c := r.Chart(hook.Origin.Chart)
		c.Hooks = append(c.Hooks, hook)
	}
	return all[:first:first]
}

// proposeRecord adds the state of each chart to the record, with what it takes to remove that chart later.
func (r *Rendering) proposeRecord() error {
	return r.Record.propose(func(next *record.Record) {
		for _, c := range r.Charts {
			state := SkipIdleStages(c.Hooks, c.State)
			state.DeleteHooks, state.Workloads = deleteHooks(c.Hooks), nil
			for _, o := range r.Objects {
				if o.Origin != nil && o.Origin.Chart == c.Name && len(state.DeleteHooks) > 0 && manifest.MayRun(o.ID.GroupKind()) && o.ID.GroupKind() != manifest.Job {
					state.Workloads = append(state.Workloads, o.ID)
				}
			}
			next.Charts[c.Name] = state
			r.Bytes += (&chart.Output{Documents: slices.Concat(c.Documents, c.Shown)}).Size()
		}
		for _, o := range r.Objects {
			for _, claim := range firstClaims(o) {
				next.Leave(claim)
			}
		}
	})
}

func deleteHooks(hooks []*manifest.Object) (kept []record.Hook) {
	deleting := record.Chart{}.Begin(record.Delete)
	for _, o := range hooks {
		if events := o.Hook().Events; slices.Contains(events, deleting.HookEvent()) || slices.Contains(events, deleting.Next().HookEvent()) {
			kept = append(kept, record.Hook{ID: o.ID, Version: o.Version, Body: o.Body, Origin: o.Origin})
		}
	}
	return kept
}

// firstClaims returns the claims of a StatefulSet's first pod. They are no objects of the Bundle, and outlast it.
func firstClaims(o *manifest.Object) (claims []manifest.ID) {
	if o.ID.Group != "apps" || o.ID.Kind != "StatefulSet" {
		return nil
	}
	spec := gjson.GetBytes(o.Body, "spec")
	for _, name := range spec.Get("volumeClaimTemplates.#.metadata.name").Array() {
		claims = append(claims, manifest.ID{
			Kind: manifest.Claim.Kind, Namespace: o.ID.Namespace, Name: name.Str + "-" + o.ID.Name + "-" + cmp.Or(spec.Get("ordinals.start").Raw, "0"),
		})
	}
	return claims
}
