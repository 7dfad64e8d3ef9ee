package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func listedObjects(namespace string, content *v1alpha1.Content) []manifest.ID {
	return manifest.IDs(content.Resources, cmp.Or(namespace, content.DefaultNamespace))
}

// dropped returns what an edit takes out of the members, and of how many objects. unsure is true if charts may lose more.
func (a *applyVerb) dropped(ctx context.Context, before *v1alpha1.Content, edited *v1alpha1.Bundle) (fates []v1alpha1.ObjectPreview, of int, unsure bool) {
	had, stays := listedObjects(edited.Namespace, before), sets.New(listedObjects(edited.Namespace, &edited.Spec.Content)...)
	unlisted := slices.DeleteFunc(slices.Clone(had), stays.Has)
	charts := len(before.Charts)+len(edited.Spec.Charts) > 0
	if len(unlisted) == 0 && (!charts || validation.SameContent(*before, edited.Spec.Content)) {
		return nil, 0, false
	}
	member := a.previewOne(ctx, *edited)
	if charts && member.Name != "" && member.Error == "" {
		// Only a member knows what a chart has, and what it takes over.
		of = int(member.Unchanged)
		for _, object := range member.Objects {
			if object.Action == v1alpha1.ActionPrune || object.Action == v1alpha1.ActionRelease {
				fates = append(fates, object)
			}
			if object.Action != v1alpha1.ActionCreate {
				of++
			}
		}
		return fates, of, false
	}
	for _, id := range unlisted {
		fate := v1alpha1.ObjectPreview{ObjectReference: id.Reference(), Action: v1alpha1.ActionPrune}
		if i := slices.IndexFunc(member.Objects, func(o v1alpha1.ObjectPreview) bool { return id.Becomes(manifest.ID(o.ObjectReference)) }); i >= 0 {
			fate = member.Objects[i]
		} else if manifest.Precious(id.GroupKind()) {
			fate.Action = v1alpha1.ActionRelease
		}
		fates = append(fates, fate)
	}
	delivered := slices.ContainsFunc(edited.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Revision != 0 })
	return fates, len(had), len(before.Charts) > 0 && delivered
}

// announceDropped lists what an edit takes out of the members and, on a terminal, asks if that is much.
func (a *applyVerb) announceDropped(ctx context.Context, before *v1alpha1.Content, edited *v1alpha1.Bundle) error {
	dropped, of, unsure := a.dropped(ctx, before, edited)
	if len(dropped) > 0 {
		fmt.Fprintf(a.ErrOut, "%s loses %d of its %s:\n", hub.RefTo(edited), len(dropped), view.Count(of, "object"))
	}
	for _, fate := range dropped {
		fmt.Fprint(a.ErrOut, a.errStyle.Action(fate))
	}
	if unsure {
		a.warn("it is unknown which objects the charts lose, because the member that was asked could not tell; \"%s diff\" says why", a.program)
	}
	if a.yes || a.dryRun != dryRunNone || len(dropped)*4 <= of && !unsure || !isTerminal(a.ErrOut) {
		return nil
	}
	return a.confirm("Go on?")
}

// previewOne asks one member, which alone knows what was adopted or is protected. It returns nothing if none can tell.
func (a *applyVerb) previewOne(ctx context.Context, b v1alpha1.Bundle) (cluster v1alpha1.ClusterPreview) {
	i := slices.IndexFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Revision != 0 && c.State != v1alpha1.StateUnknown })
	if i < 0 {
		return cluster
	}
	member := b.Status.Clusters[i].Name
	if preview, err := a.ask(ctx, b, member); err == nil {
		cluster, _ = previewOf(preview, member)
	}
	return cluster
}

// confirm asks at the terminal, also when the manifests came through a pipe. With no terminal to read from, the answer is yes.
func (e *env) confirm(question string) error {
	keyboard := e.In
	if !isTerminal(e.In) {
		terminal, err := os.Open("/dev/tty")
		if err != nil {
			return nil //nolint:nilerr // Nobody is there to ask.
		}
		defer terminal.Close()
		keyboard = terminal
	}
	fmt.Fprintf(e.ErrOut, "%s [y/N] ", question)
	answer, _ := bufio.NewReader(keyboard).ReadString('\n') // No answer is a no.
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return advise(errors.New("nothing was changed"), "To go on without being asked, add --yes.")
	}
	return nil
}
