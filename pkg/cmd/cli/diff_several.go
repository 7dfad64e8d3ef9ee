package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// parallelPreviews is small because the server runs few previews at once, and others may want one.
const parallelPreviews = 2

// planEach previews some Bundles.
func planEach(bundles []*v1alpha1.Bundle, planOne func(*v1alpha1.Bundle) view.Planned) []view.Planned {
	plan := make([]view.Planned, len(bundles))
	var group errgroup.Group
	group.SetLimit(parallelPreviews)
	for i, b := range bundles {
		group.Go(func() error {
			plan[i] = planOne(b)
			return nil
		})
	}
	_ = group.Wait() // Each failure is in its entry.
	return plan
}

// planned previews one of several Bundles.
func (v *diffVerb) planned(ctx context.Context, ref hub.Ref, ask previewFunc) view.Planned {
	preview, err := wholePreview(ctx, "", ask)
	if err != nil {
		return view.Planned{Ref: ref, Failure: err}
	}
	if v.member != "" {
		preview.Clusters = slices.DeleteFunc(preview.Clusters, func(c v1alpha1.ClusterPreview) bool {
			return c.Name != v.member
		})
	}
	return plannedBy(ref, preview)
}

func plannedBy(ref hub.Ref, preview *v1alpha1.Preview) view.Planned {
	entry := view.Planned{Ref: ref, Preview: preview, Failure: failureOf(preview)}
	if preview.Truncated {
		entry.Notes = []string{"the answer was too large, and some detail is left out"}
	}
	return entry
}

// runSeveral previews the Bundles of the input.
func (v *diffVerb) runSeveral(ctx context.Context) error {
	for _, other := range v.others {
		v.warn("left out %s, which is no Bundle", other.ID)
	}
	if err := v.connect(); err != nil {
		return err
	}
	plan := planEach(v.several, func(b *v1alpha1.Bundle) view.Planned {
		if _, err := v.only(b).edit(b); err != nil {
			return view.Planned{Ref: hub.RefTo(b), Failure: err}
		}
		return v.planned(ctx, hub.RefTo(b), v.previewsOf(b))
	})
	return v.showPlan(plan)
}

// runSelected compares the stored Bundles that have some labels with the members.
func (v *diffVerb) runSelected(ctx context.Context) error {
	bundles, err := v.findAll(ctx)
	if err != nil {
		return err
	}
	bundles, err = withLabels(bundles, v.selector)
	if err != nil {
		return err
	}
	plan := planEach(bundles, func(b *v1alpha1.Bundle) view.Planned {
		return v.planned(ctx, hub.RefTo(b), v.reviewOf(b, b.Status.Revision))
	})
	return v.showPlan(plan)
}

func (e *env) previewsOf(b *v1alpha1.Bundle) previewFunc {
	return func(ctx context.Context, member string) (*v1alpha1.Preview, error) { return e.ask(ctx, *b, member) }
}

// showPlan prints a plan, and returns diff's answer.
func (v *diffVerb) showPlan(plan []view.Planned) error {
	showMoves(plan)
	var previews []*v1alpha1.Preview
	var failures []error
	for _, entry := range plan {
		if entry.Preview != nil {
			entry.Preview.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("Preview"))
			previews = append(previews, entry.Preview)
		}
		if entry.Failure != nil {
			failures = append(failures, fmt.Errorf("%s: %w", entry.Ref, entry.Failure))
		}
	}
	switch v.format {
	case "":
		fmt.Fprint(v.Out, v.style.Plan(plan))
	case formatMarkdown:
		fmt.Fprint(v.Out, view.Markdown(plan, v.gitFlags.ref))
	default:
		failures = append(failures, printAs(v.Out, v.format, list(previews)))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	if slices.ContainsFunc(plan, view.Planned.Differs) {
		return errDifferent
	}
	return nil
}

// showMoves finds the objects that go from one Bundle of a plan to another. Each Bundle is previewed by itself,
// so the one would seem to delete such an object, and the other to be in conflict over it.
func showMoves(plan []view.Planned) {
	type place struct {
		member string
		object v1alpha1.ObjectReference
	}
	type drop struct {
		by     hub.Ref
		change *v1alpha1.ObjectPreview
	}
	drops := map[place]drop{}
	eachChange(plan, func(ref hub.Ref, member string, change *v1alpha1.ObjectPreview) {
		if change.Action == v1alpha1.ActionPrune || change.Action == v1alpha1.ActionRelease {
			drops[place{member, change.ObjectReference}] = drop{ref, change}
		}
	})
	eachChange(plan, func(ref hub.Ref, member string, change *v1alpha1.ObjectPreview) {
		dropped, isDropped := drops[place{member, change.ObjectReference}]
		inConflict := change.Action == v1alpha1.ActionConflict
		if !isDropped || !inConflict || change.Message != "owned by "+manifest.Owner(dropped.by).String() {
			return
		}
		change.Action = v1alpha1.ActionAdopt
		change.Message = "moves here from " + dropped.by.String()
		dropped.change.Action = v1alpha1.ActionRelease
		dropped.change.Message = "moves to " + ref.String()
	})
}

func eachChange(plan []view.Planned, visit func(ref hub.Ref, member string, change *v1alpha1.ObjectPreview)) {
	for _, entry := range plan {
		if entry.Preview == nil {
			continue
		}
		for _, cluster := range entry.Preview.Clusters {
			for i := range cluster.Objects {
				visit(entry.Ref, cluster.Name, &cluster.Objects[i])
			}
		}
	}
}
