package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type historyVerb struct {
	*target
	revision int64
	all      bool
	format   string
}

func (e *env) history() *cobra.Command {
	h := &historyVerb{}
	cmd := &cobra.Command{
		Use:   "history [NAME | -A]",
		Short: "List a Bundle's revisions, and who approved, promoted or overrode what",
		Long: `List the revisions that are kept of a Bundle: who wrote each, the members that run it,
the objects that it added (+), changed (~) or dropped (-), and its cause, which is
the annotation kubernetes.io/change-cause that the Bundle had then. For a source it
shows each new commit, with the subject and the author that the commit itself names.

Their story follows: promotions, approvals, emergencies, the stages that were passed,
and how each ended. Without NAME, show only the stories, of all Bundles in the
namespace or, with -A, in the fleet.`,
		Example: `  flotilla history web -n shop

  # Print one revision
  flotilla history web -n shop --revision 3

  # Who did what, in the whole fleet
  flotilla history -A`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			namesRevision := cmd.Flags().Changed("revision")
			switch {
			case len(args) > 0 && h.all:
				return usageError(cmd, errors.New("give NAME or -A, and not both"))
			case len(args) > 0:
				return h.ofBundle(cmd.Context(), args[0], namesRevision)
			case namesRevision:
				return usageError(cmd, errors.New("--revision needs NAME"))
			}
			return h.ofMany(cmd.Context())
		},
	}
	h.target = e.targetOf(cmd)
	cmd.Flags().Int64Var(&h.revision, "revision", 0, "print this revision")
	cmd.Flags().BoolVarP(&h.all, "all-namespaces", "A", false, "show the stories of all Bundles and ClusterBundles")
	outputFlag(cmd, &h.format, "print the revisions or, without NAME, the events")
	return cmd
}

func (h *historyVerb) ofBundle(ctx context.Context, name string, namesRevision bool) error {
	b, err := h.find(ctx, name)
	if err != nil {
		return err
	}
	revisions, err := h.hub.Revisions(ctx, b)
	if err != nil {
		return err
	}
	for _, revision := range revisions {
		revision.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(hub.RefTo(b).Kind() + "Revision"))
		revision.ManagedFields = nil
		revision.Status = view.StoryOfRevision(b, revision)
	}
	i := slices.IndexFunc(revisions, func(r *v1alpha1.BundleRevision) bool { return r.Revision == h.revision })
	switch {
	case i >= 0:
		return printAs(h.Out, h.format, revisions[i])
	case namesRevision:
		return advise(fmt.Errorf("%s has no revision %d", hub.RefTo(b), h.revision),
			"Leave out --revision to list those that are kept.")
	case h.format != "":
		return printAs(h.Out, h.format, list(revisions))
	case len(revisions) == 0:
		h.say("%s has no revisions yet.", hub.RefTo(b))
	}
	fmt.Fprint(h.Out, h.style.History(b, revisions, time.Now()))
	return nil
}

func (h *historyVerb) ofMany(ctx context.Context) error {
	events, err := h.readEvents(ctx)
	switch {
	case err != nil:
		return err
	case h.format != "":
		return printAs(h.Out, h.format, list(events))
	case len(events) == 0:
		h.say("No revision that is kept has a story yet.")
	}
	fmt.Fprint(h.Out, h.style.Events(events))
	return nil
}

// readEvents reads the Bundles before their revisions, so that it misses no event that moves between them.
func (h *historyVerb) readEvents(ctx context.Context) ([]view.FleetEvent, error) {
	if err := h.connect(); err != nil {
		return nil, err
	}
	scope, err := h.ref("")
	var bundles []*v1alpha1.Bundle
	switch {
	case err != nil:
	case h.all:
		bundles, err = h.hub.AllBundles(ctx)
	case h.clusterScoped:
		bundles, err = h.hub.ClusterBundles(ctx)
	default:
		bundles, err = h.hub.Bundles(ctx, scope.Namespace)
	}
	if err != nil {
		return nil, err
	}
	var revisions map[string][]*v1alpha1.BundleRevision
	if h.all {
		revisions, err = h.hub.AllRevisions(ctx)
	} else {
		revisions, err = h.hub.RevisionsIn(ctx, scope.Namespace)
	}
	return view.FleetStory(bundles, revisions), err
}
