package cli

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// listedObjects returns the objects of spec.resources, which do not include those of charts.
func listedObjects(namespace string, content *v1alpha1.Content) []manifest.ID {
	// A spec that comes from a file has not been given its defaults yet.
	return manifest.IDs(content.Resources, cmp.Or(namespace, content.DefaultNamespace, metav1.NamespaceDefault))
}

// loss is what an edit takes out of the members.
type loss struct {
	// members are those that it holds for. It is empty if they are all alike.
	members []string
	// objects says of each lost object whether it is pruned or only released.
	objects []v1alpha1.ObjectPreview
	// total is how many objects the Bundle had.
	total int
	// unsure is true if further objects may be lost.
	unsure bool
}

// needsConsent reports whether more than a quarter of the objects is lost, or may be.
func (l loss) needsConsent() bool {
	return l.unsure || len(l.objects)*4 > l.total
}

// differsByMember reports whether some members may get other objects of some content than others.
func differsByMember(content *v1alpha1.Content) bool {
	hasMemberValues := func(c v1alpha1.Chart) bool { return len(c.MemberValues) > 0 }
	hasSelector := func(r v1alpha1.HostReference) bool { return r.ClusterSelector != nil }
	// Only the hub knows the objects of a source, so those are asked about in the same way.
	return template.LeavesOut(content) || len(content.Sources) > 0 ||
		slices.ContainsFunc(content.Charts, hasMemberValues) || slices.ContainsFunc(content.FromHost, hasSelector)
}

// dropped returns what an edit takes out of the members.
func (a *applyVerb) dropped(ctx context.Context, before *v1alpha1.Content, edited *v1alpha1.Bundle) []loss {
	after := &edited.Spec.Content
	differs := differsByMember(before) || differsByMember(after)
	if !differs || !isDelivered(edited) || validation.SameContent(*before, *after) {
		return []loss{a.droppedAlike(ctx, before, edited)}
	}
	preview, err := a.previewsOfEdit(edited)(ctx, "")
	if err != nil {
		lost := a.droppedAlike(ctx, before, edited)
		lost.unsure = true
		return []loss{lost}
	}
	return lossesIn(preview)
}

func isDelivered(b *v1alpha1.Bundle) bool {
	return slices.ContainsFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Revision != 0 })
}

// lossesIn reads the losses of the members that keep the Bundle. Members that lose the same share one.
func lossesIn(preview *v1alpha1.Preview) []loss {
	var losses []loss
	unsure := preview.Truncated
	for _, member := range preview.Clusters {
		if member.Change != v1alpha1.PlacementKeep {
			continue
		}
		unsure = unsure || member.Error != ""
		lost := lossIn(member)
		if len(lost.objects) == 0 {
			continue
		}
		i := slices.IndexFunc(losses, func(known loss) bool {
			return known.total == lost.total && reflect.DeepEqual(known.objects, lost.objects)
		})
		if i < 0 {
			i = len(losses)
			losses = append(losses, lost)
		}
		losses[i].members = append(losses[i].members, member.Name)
	}
	if unsure {
		losses = append(losses, loss{unsure: true})
	}
	return losses
}

// droppedAlike returns what an edit takes out of members that all get the same objects.
func (a *applyVerb) droppedAlike(ctx context.Context, before *v1alpha1.Content, edited *v1alpha1.Bundle) loss {
	had := listedObjects(edited.Namespace, before)
	stays := sets.New(listedObjects(edited.Namespace, &edited.Spec.Content)...)
	unlisted := slices.DeleteFunc(slices.Clone(had), stays.Has)
	hasCharts := len(before.Charts) > 0 || len(edited.Spec.Charts) > 0
	chartsMayChange := hasCharts && !validation.SameContent(*before, edited.Spec.Content)
	if len(unlisted) == 0 && !chartsMayChange {
		return loss{}
	}

	member := a.previewOne(ctx, edited)
	answered := member.Name != "" && member.Error == ""
	if hasCharts && answered {
		// Only a member knows which objects a chart has, and which it takes over.
		return lossIn(member)
	}
	lost := loss{total: len(had), unsure: len(before.Charts) > 0 && isDelivered(edited)}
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
	losses := a.dropped(ctx, before, edited)
	for _, lost := range losses {
		a.announce(hub.RefTo(edited), lost)
	}
	mayAsk := !a.yes && a.dryRun == dryRunNone && isTerminal(a.ErrOut)
	if !mayAsk || !slices.ContainsFunc(losses, loss.needsConsent) {
		return nil
	}
	return a.confirm("Go on?")
}

func (a *applyVerb) announce(ref hub.Ref, lost loss) {
	if len(lost.objects) > 0 {
		total := view.Count(lost.total, "object")
		if len(lost.members) > 0 {
			total += " in " + view.Names(lost.members)
		}
		fmt.Fprintf(a.ErrOut, "%s loses %d of its %s:\n", ref, len(lost.objects), total)
	}
	for _, fate := range lost.objects {
		fmt.Fprint(a.ErrOut, a.errStyle.Action(fate))
	}
	if lost.unsure {
		a.warn("further objects may be lost, because a member could not be examined; \"%s diff\" says more", a.program)
	}
}

// previewOne asks one member, because only a member knows what was adopted or is protected.
// It returns an empty preview if there is no member to ask, or if asking fails.
func (a *applyVerb) previewOne(ctx context.Context, b *v1alpha1.Bundle) v1alpha1.ClusterPreview {
	i := slices.IndexFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool {
		return c.Revision != 0 && c.State != v1alpha1.StateUnknown
	})
	if i < 0 {
		return v1alpha1.ClusterPreview{}
	}
	member := b.Status.Clusters[i].Name
	preview, err := a.previewsOfEdit(b)(ctx, member)
	if err != nil {
		return v1alpha1.ClusterPreview{}
	}
	cluster, _ := previewOf(preview, member)
	return cluster
}
