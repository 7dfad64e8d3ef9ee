package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type refreshVerb struct {
	*bundleChoice
	wait  *waiter
	retry bool
}

func (e *env) refresh() *cobra.Command {
	r := &refreshVerb{}
	cmd := &cobra.Command{
		Use:   "refresh (NAME | --repository URL)",
		Short: "Have the hub look for new commits and versions now",
		Long: `Have the hub look up a Bundle's sources, images and charts now, and show what it has found.
Call this from CI after a push. It fails if one cannot be read, or a commit cannot be used.

Bundles of a namespace that follow the same repository and ref share one look-up. So of
several such Bundles one is asked and shown, and the others follow at once. With --wait,
--retry, -f or -k, each is asked.

After a rollback, a Bundle does not take again the commits and versions that it left, nor
a version that has failed. --retry has it do so, and starts a failed rollout anew. That
takes the right to roll back.`,
		Example: `  flotilla refresh web -n shop --wait

  # After a push
  flotilla refresh --repository https://git.example.com/shop/web.git

  # Try again what was rolled back
  flotilla refresh web -n shop --retry`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args) },
	}
	r.bundleChoice = e.targetOf(cmd).choiceOf(cmd)
	r.wait = e.waiterOf(cmd)
	cmd.Flags().Lookup("timeout").Usage = "how long to wait for the look-up, and then for --wait; 0 is for ever"
	cmd.Flags().BoolVar(&r.retry, "retry", false, "take again what has failed, or what a rollback has left")
	return cmd
}

func (r *refreshVerb) run(ctx context.Context, args []string) error {
	bundles, err := r.namedOrChosen(ctx, args)
	if err != nil {
		return err
	}
	bundles = slices.DeleteFunc(bundles, func(b *v1alpha1.Bundle) bool { return !artifact.Follows(&b.Spec) })
	if len(bundles) == 0 {
		return errors.New("there is nothing to refresh without spec.sources, images or a range of versions")
	}
	asked := bundles
	// A file need not say which ref the stored Bundle follows, so each Bundle of a file is asked.
	if !r.retry && r.wait.until == "" && !r.hasFiles() {
		asked = onePerLookUp(bundles)
	}
	if err := r.lookUp(ctx, refsTo(asked)); err != nil {
		return err
	}
	if others := len(bundles) - len(asked); others > 0 {
		r.say("The same look-up serves %s.", view.Count(others, "more Bundle"))
	}
	return r.wait.awaitAll(ctx, refsTo(bundles))
}

// onePerLookUp returns enough of some Bundles to have all of their sources looked up.
func onePerLookUp(bundles []*v1alpha1.Bundle) (enough []*v1alpha1.Bundle) {
	type lookUp struct {
		namespace, url string
		ref            v1alpha1.SourceRef
	}
	covered := map[lookUp]bool{}
	for _, b := range bundles {
		// Only sources are known here to share a look-up.
		needed := len(artifact.Entries(&b.Spec.Content)) > 0 || b.Spec.PromoteFrom != nil
		for _, source := range b.Spec.Sources {
			key := lookUp{b.Namespace, source.URL, ptr.Deref(source.Ref, v1alpha1.SourceRef{})}
			needed = needed || !covered[key]
			// A Bundle that is promoted to does not poll its ref, and so does not stand for the others.
			covered[key] = covered[key] || b.Spec.PromoteFrom == nil
		}
		if needed {
			enough = append(enough, b)
		}
	}
	return enough
}

// lookUp asks for all refreshes before it waits for any, so that a slow repository delays no other.
func (r *refreshVerb) lookUp(ctx context.Context, refs []hub.Ref) error {
	ctx, cancel := withTimeout(ctx, r.wait.timeout)
	defer cancel()
	answers := make([]*v1alpha1.Refresh, len(refs))
	failures := make([]error, len(refs))
	for i, ref := range refs {
		answers[i], failures[i] = r.hub.Refresh(ctx, ref, &v1alpha1.Refresh{Retry: r.retry})
	}
	for i, ref := range refs {
		if failures[i] == nil {
			failures[i] = r.showOutcome(ctx, ref, answers[i].Request)
		}
	}
	return errors.Join(failures...)
}

func (r *refreshVerb) showOutcome(ctx context.Context, ref hub.Ref, request int64) error {
	var refreshed *v1alpha1.Bundle
	err := r.hub.Follow(ctx, ref, func(b *v1alpha1.Bundle) bool {
		refreshed = b
		return hasRefreshed(b, request)
	}, r.stillWaiting)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the sources of %s have not been looked up after %s", ref, r.wait.timeout)
	}
	if err != nil {
		return err
	}
	var failures []error
	for _, source := range view.SourcesOf(refreshed) {
		if source.Failure != "" {
			failures = append(failures, fmt.Errorf("%s: %s", ref, source.Failure))
			continue
		}
		seen := cmp.Or(source.Seen, "no commit yet")
		r.say("%s: revision %d, with source %s at %s", ref, refreshed.Status.Revision, source.Name, seen)
		if source.Hold != "" {
			r.warn("%s: %s; --retry takes it again", ref, message.Clean(source.Hold))
		}
	}
	return errors.Join(append(failures, r.showVersions(ref, refreshed))...)
}

// showVersions prints a line for each image and each chart with a range, and returns their failures.
func (r *refreshVerb) showVersions(ref hub.Ref, b *v1alpha1.Bundle) error {
	var failures []error
	for _, entry := range artifact.Entries(&b.Spec.Content) {
		status := entry.StatusIn(&b.Status)
		if status.Failure != nil {
			failures = append(failures, fmt.Errorf("%s: %s", ref, status.Failure.Message))
			continue
		}
		version := cmp.Or(status.Version, "no version yet")
		line := fmt.Sprintf("revision %d, with %s at %s", b.Status.Revision, entry, version)
		if len(status.Newer) > 0 {
			line += "; " + status.Newer[len(status.Newer)-1].Version + " waits"
		}
		if status.Message != "" {
			line += ": " + status.Message
		}
		r.say("%s: %s", ref, message.Clean(line))
	}
	if line := view.PromotionLine(b); line != "" {
		r.say("%s", line)
	}
	return errors.Join(failures...)
}

func hasRefreshed(b *v1alpha1.Bundle, request int64) bool {
	return b.Status.Refresh != nil && b.Status.Refresh.Observed >= request
}
