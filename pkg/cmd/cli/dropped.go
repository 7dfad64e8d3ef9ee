package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// listedObjects returns the objects of spec.resources, which do not include those of charts.
func listedObjects(namespace string, content *v1alpha1.Content) []manifest.ID {
	return manifest.IDs(content.Resources, cmp.Or(namespace, content.DefaultNamespace))
}

// loss is what an edit takes out of the members.
type loss struct {
	// objects says of each lost object whether it is pruned or only released.
	objects []v1alpha1.ObjectPreview
	// total is how many objects the Bundle had.
	total int
	// unsure is true if the charts may lose further objects.
	unsure bool
}

// needsConsent reports whether more than a quarter of the objects is lost, or may be.
func (l loss) needsConsent() bool {
	return l.unsure || len(l.objects)*4 > l.total
}

// dropped returns what an edit takes out of the members.
func (a *applyVerb) dropped(ctx context.Context, before *v1alpha1.Content, edited *v1alpha1.Bundle) loss {
	had := listedObjects(edited.Namespace, before)
	stays := sets.New(listedObjects(edited.Namespace, &edited.Spec.Content)...)
	unlisted := slices.DeleteFunc(slices.Clone(had), stays.Has)
	hasCharts := len(before.Charts) > 0 || len(edited.Spec.Charts) > 0
	chartsMayChange := hasCharts && !validation.SameContent(*before, edited.Spec.Content)
	if len(unlisted) == 0 && !chartsMayChange {
		return loss{}
	}

	member := a.previewOne(ctx, *edited)
	answered := member.Name != "" && member.Error == ""
	if hasCharts && answered {
		// Only a member knows which objects a chart has, and which it takes over.
		return lossIn(member)
	}
	delivered := slices.ContainsFunc(edited.Status.Clusters, func(c v1alpha1.ClusterStatus) bool {
		return c.Revision != 0
	})
	lost := loss{total: len(had), unsure: len(before.Charts) > 0 && delivered}
	for _, id := range unlisted {
		lost.objects = append(lost.objects, fateOf(id, member))
	}
	return lost
}

// lossIn reads the loss from one member's preview.
func lossIn(member v1alpha1.ClusterPreview) loss {
	lost := loss{total: int(member.Unchanged)}
	for _, object := range member.Objects {
		if object.Action == v1alpha1.ActionPrune || object.Action == v1alpha1.ActionRelease {
			lost.objects = append(lost.objects, object)
		}
		if object.Action != v1alpha1.ActionCreate {
			lost.total++
		}
	}
	return lost
}

// fateOf says what happens to an object that is no longer listed. If the member's preview does not mention it,
// the object's kind decides.
func fateOf(id manifest.ID, member v1alpha1.ClusterPreview) v1alpha1.ObjectPreview {
	for _, object := range member.Objects {
		if id.Becomes(manifest.ID(object.ObjectReference)) {
			return object
		}
	}
	fate := v1alpha1.ObjectPreview{ObjectReference: id.Reference(), Action: v1alpha1.ActionPrune}
	if manifest.Precious(id.GroupKind()) {
		fate.Action = v1alpha1.ActionRelease
	}
	return fate
}

// announceDropped lists what an edit takes out of the members and, on a terminal, asks if that is much.
func (a *applyVerb) announceDropped(ctx context.Context, before *v1alpha1.Content, edited *v1alpha1.Bundle) error {
	lost := a.dropped(ctx, before, edited)
	if len(lost.objects) > 0 {
		total := view.Count(lost.total, "object")
		fmt.Fprintf(a.ErrOut, "%s loses %d of its %s:\n", hub.RefTo(edited), len(lost.objects), total)
	}
	for _, fate := range lost.objects {
		fmt.Fprint(a.ErrOut, a.errStyle.Action(fate))
	}
	if lost.unsure {
		a.warn("it is unknown which objects the charts lose, because the member that was asked could not tell; "+
			"\"%s diff\" says why", a.program)
	}
	mayAsk := !a.yes && a.dryRun == dryRunNone && isTerminal(a.ErrOut)
	if !mayAsk || !lost.needsConsent() {
		return nil
	}
	return a.confirm("Go on?")
}

// previewOne asks one member, because only a member knows what was adopted or is protected.
// It returns an empty preview if there is no member to ask, or if asking fails.
func (a *applyVerb) previewOne(ctx context.Context, b v1alpha1.Bundle) v1alpha1.ClusterPreview {
	i := slices.IndexFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool {
		return c.Revision != 0 && c.State != v1alpha1.StateUnknown
	})
	if i < 0 {
		return v1alpha1.ClusterPreview{}
	}
	member := b.Status.Clusters[i].Name
	preview, err := a.ask(ctx, b, member)
	if err != nil {
		return v1alpha1.ClusterPreview{}
	}
	cluster, _ := previewOf(preview, member)
	return cluster
}
