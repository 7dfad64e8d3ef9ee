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

// planned previews one of several Bundles, in all its members.
func planned(ctx context.Context, ref hub.Ref, ask previewFunc) view.Planned {
	preview, err := wholePreview(ctx, "", ask)
	if err != nil {
		return view.Planned{Ref: ref, Failure: err}
	}
	return view.Planned{Ref: ref, Preview: preview}
}

// conclude narrows an entry of a plan to the member that --member names, and notes what has gone wrong there.
func (v *diffVerb) conclude(entry *view.Planned) {
	preview := entry.Preview
	if preview == nil {
		return
	}
	if v.member != "" {
		isOther := func(name string) bool { return name != v.member }
		entry.SettingsWait = slices.DeleteFunc(entry.SettingsWait, isOther)
		preview.Clusters = slices.DeleteFunc(preview.Clusters, func(c v1alpha1.ClusterPreview) bool {
			return isOther(c.Name)
		})
	}
	entry.Failure = failureOf(preview)
	switch {
	case !preview.Truncated:
	case entry.Differs() || entry.Failure != nil:
		entry.Notes = append(entry.Notes, tooLarge)
	default:
		entry.Failure = errIncomplete
	}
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
		return planned(ctx, hub.RefTo(b), v.previewsOfEdit(b))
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
		entry := planned(ctx, hub.RefTo(b), v.reviewOf(b, b.Status.Revision))
		entry.SettingsWait = view.WithWaitingSettings(b, placedOn(b))
		return entry
	})
	return v.showPlan(plan)
}

// showPlan prints a plan, and returns diff's answer.
func (v *diffVerb) showPlan(plan []view.Planned) error {
	showMoves(plan)
	var previews []*v1alpha1.Preview
	var failures []error
	hasMember := false
	for i := range plan {
		entry := &plan[i]
		v.conclude(entry)
		if entry.Preview != nil {
			hasMember = hasMember || len(entry.Preview.Clusters) > 0
			entry.Preview.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("Preview"))
			previews = append(previews, entry.Preview)
		}
		if entry.Failure != nil {
			failures = append(failures, fmt.Errorf("%s: %w", entry.Ref, entry.Failure))
		}
	}
	if v.member != "" && !hasMember && len(failures) == 0 {
		// A name that is mistyped must not pass for a member in which nothing changes.
		return fmt.Errorf("none of these Bundles is placed on %s", v.member)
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
