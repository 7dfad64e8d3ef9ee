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

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func listedObjects(b *v1alpha1.Bundle) []manifest.ID {
	return manifest.IDs(b.Spec.Resources, cmp.Or(b.Namespace, b.Spec.DefaultNamespace))
}

// announceDropped lists what an edit takes out of the members and, on a terminal, asks if that is much.
func (a *applyVerb) announceDropped(ctx context.Context, before []manifest.ID, edited *v1alpha1.Bundle) error {
	stays := sets.New(listedObjects(edited)...)
	dropped := slices.DeleteFunc(slices.Clone(before), stays.Has)
	if len(dropped) == 0 {
		return nil
	}
	fates := a.fatesOf(ctx, *edited)
	fmt.Fprintf(a.ErrOut, "%s loses %d of its %s:\n", hub.RefTo(edited), len(dropped), view.Count(len(before), "object"))
	for _, id := range dropped {
		fate := v1alpha1.ObjectPreview{ObjectReference: id.Reference(), Action: v1alpha1.ActionPrune}
		if i := slices.IndexFunc(fates, func(o v1alpha1.ObjectPreview) bool { return id.Becomes(manifest.ID(o.ObjectReference)) }); i >= 0 {
			fate = fates[i]
		} else if manifest.Precious(id.GroupKind()) {
			fate.Action = v1alpha1.ActionRelease
		}
		fmt.Fprint(a.ErrOut, a.errStyle.Action(fate))
	}
	if a.yes || a.dryRun != dryRunNone || len(dropped)*4 <= len(before) || !isTerminal(a.ErrOut) {
		return nil
	}
	return a.confirm("Go on?")
}

// fatesOf asks one member, which alone knows what was adopted or is protected. The list is shown even if it cannot tell.
func (a *applyVerb) fatesOf(ctx context.Context, b v1alpha1.Bundle) []v1alpha1.ObjectPreview {
	i := slices.IndexFunc(b.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Revision != 0 && c.State != v1alpha1.StateUnknown })
	if i < 0 {
		return nil
	}
	member := b.Status.Clusters[i].Name
	preview, err := a.ask(ctx, b, member)
	if err != nil {
		return nil
	}
	cluster, _ := previewOf(preview, member) // It has no objects if the member is not there.
	return cluster.Objects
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
