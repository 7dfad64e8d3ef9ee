package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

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

// Interrupted is the error of a render that failed through no fault of the Bundle, and is to be tried again.
type Interrupted struct{ error }

// Unwrap returns the cause.
func (e Interrupted) Unwrap() error { return e.error }

// tasksOf returns what the template's generators have to do for the member.
func (r *Renderer) tasksOf(ctx context.Context, rendering *Rendering) ([]template.Task, error) {
	meter := r.NewMeter(ctx, rendering.of.Owner.Namespace)
	defer meter.Close()
	return rendering.compiled.Tasks(meter, new(rendering.of.Variables()))
}

// generate runs the template's generators for the member, and notes their outputs in the rendering.
func (r *Renderer) generate(ctx context.Context, cluster *member.Cluster, rendering *Rendering) error {
	a := rendering.of
	tasks, err := r.tasksOf(ctx, rendering)
	if err != nil {
		return err
	}
	releases := &release.Renderer{
		Runner: r.runner, Turn: sandbox.Turn{Owner: a.Owner, Routine: a.Routine}, Cluster: cluster, User: a.User(),
		Revision: a.Revision, RolledBack: a.Rollback, Outdated: a.Outdated,
		Adopts:    a.Adoption == v1alpha1.AdoptionAlways || a.Adoption == v1alpha1.AdoptionIfIdentical,
		KeepDraws: a.KeepDraws, NewDraws: a.NewDraws, Recovered: rendering.Record.Get().Recovered,
		Now: r.Clock.Now(), KubernetesVersion: cluster.KnownKubernetesVersion(),
	}
	renderChart := func(ctx context.Context, in *template.ChartInput) (documents, shown []chart.Document, _ error) {
		rendered, err := renderRelease(ctx, releases, in, rendering.Record)
		if err != nil {
			return nil, nil, err
		}
		rendering.Charts = append(rendering.Charts, Chart{Release: rendered})
		return rendered.Documents, rendered.Shown, nil
	}
	rendering.outputs, err = template.RunTasks(ctx, tasks, renderChart)
	return err
}

// renderRelease renders a chart with what the member's record says of it.
func renderRelease(
	ctx context.Context, releases *release.Renderer, in *template.ChartInput, file *RecordFile,
) (*release.Release, error) {
	was, known := file.Get().Charts[in.Spec.Name]
	rendered, err := releases.Render(ctx, in, was)
	if err == nil {
		return rendered, nil
	}
	refusal, refused := errors.AsType[*release.Refusal](err)
	err = release.About(in.Spec.Name, err)
	if !refused {
		return nil, Interrupted{err}
	}
	if refusal.Reason == v1alpha1.ReasonWouldReplaceSecret && !known {
		// Only the record can tell later that reseed has changed since.
		failure := file.propose(func(r *record.Record) {
			r.Charts[in.Spec.Name] = record.Chart{Namespace: in.Namespace, Reseed: in.Spec.Reseed}
		})
		file.forRefusal = failure == nil
	}
	return nil, err
}

// objectsOf returns the template that has some outputs in place of its generators, and its objects and hooks.
func (r *Rendering) objectsOf(
	meter *budget.Meter, outputs []template.Output,
) (*template.Template, []*manifest.Object, error) {
	bound, err := r.compiled.With(meter, outputs)
	if err != nil {
		return nil, nil, err
	}
	division := r.of.Divided()
	objects, err := bound.Render(meter, r.of.Variables(), division.Shares, division.Scale)
	return bound, objects, err
}

// Shown returns the objects and hooks with stand-ins for what charts draw, take from the host or find in Secrets.
func (r *Rendering) Shown(meter *budget.Meter) ([]*manifest.Object, error) {
	if !r.Generated() {
		return r.Objects, nil
	}
	shown := slices.Clone(r.outputs)
	for i, output := range r.outputs {
		if output.Shown == nil && len(output.Documents) > 0 {
			const hidden = "%s cannot be shown: it does not render with stand-ins for its secret values"
			return nil, fmt.Errorf(hidden, output.From)
		}
		shown[i].Documents = output.Shown
	}
	_, objects, err := r.objectsOf(meter, shown)
	return objects, err
}

// proposeRecord adds the state of each chart to the record, with what it takes to remove that chart later.
func (r *Rendering) proposeRecord() error {
	return r.Record.propose(func(next *record.Record) {
		for _, c := range r.Charts {
			r.Bytes += (&chart.Output{Documents: slices.Concat(c.Documents, c.Shown)}).Size()
			if r.of.Held.HasChart(c.Name) {
				continue
			}
			state := SkipIdleStages(c.Hooks, c.State)
			state.DeleteHooks = deleteHooks(c.Hooks)
			state.Workloads = nil
			if len(state.DeleteHooks) > 0 {
				state.Workloads = r.workloadsOf(c.Name)
			}
			next.Charts[c.Name] = state
		}
		// Once the record has all charts again, one that is added later is installed.
		next.Recovered = next.Recovered && r.of.Held.HasCharts()
		for _, o := range r.Objects {
			if r.of.Held.Has(o) {
				continue
			}
			for _, claim := range firstClaims(o) {
				next.Leave(claim)
			}
		}
	})
}

// workloadsOf returns the objects of a chart that keep pods running.
func (r *Rendering) workloadsOf(chartName string) (workloads []manifest.ID) {
	for _, o := range r.Objects {
		kind := o.ID.GroupKind()
		ofChart := o.Origin != nil && o.Origin.Chart == chartName
		if ofChart && manifest.MayRun(kind) && kind != manifest.Job {
			workloads = append(workloads, o.ID)
		}
	}
	return workloads
}

// firstClaims returns the claims of a StatefulSet's first pod. They are no objects of the Bundle, and outlast it.
func firstClaims(o *manifest.Object) (claims []manifest.ID) {
	if o.ID.Group != "apps" || o.ID.Kind != "StatefulSet" {
		return nil
	}
	spec := gjson.GetBytes(o.Body, "spec")
	ordinal := cmp.Or(spec.Get("ordinals.start").Raw, "0")
	for _, name := range spec.Get("volumeClaimTemplates.#.metadata.name").Array() {
		claims = append(claims, manifest.ID{
			Kind: manifest.Claim.Kind, Namespace: o.ID.Namespace, Name: name.Str + "-" + o.ID.Name + "-" + ordinal,
		})
	}
	return claims
}
