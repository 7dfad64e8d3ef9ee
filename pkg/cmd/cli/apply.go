package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	dryRunNone   = "none"
	dryRunClient = "client"
	dryRunServer = "server"
)

type applyVerb struct {
	*draft
	wait   *waiter
	dryRun string
	format string
	yes    bool
	cause  string
}

func (e *env) apply() *cobra.Command {
	a := &applyVerb{dryRun: dryRunNone}
	cmd := &cobra.Command{
		Use:   "apply NAME (-f FILE|DIR|- | -k DIR | --git URL --path DIR | --chart REF | --version VERSION)",
		Short: "Deliver manifests, a folder of a repository or a Helm chart to members",
		Long: `Make the manifests the resources of the Bundle NAME, which is created if need be.
Objects that the Bundle had and the manifests lack are pruned from the members.
They are listed first, and on a terminal you are asked if they are over a quarter.
Its other fields stay as they are, unless a flag sets them.

With --chart, the Bundle gets a chart whose release is called NAME. Without it,
--version, --set and the other flags for a chart change the one that the Bundle has.
--values, --set-json, --set, --set-string and --set-file count in that order, as in
Helm. Together they replace the chart's values, or with --reuse-values are laid over
them; with none of them, the values stay. The chart's notes are printed at the end.

With --git and --path, the hub reads that folder of the repository itself, and follows
its commits. --ref is a branch, a tag or a commit; without it, the default branch.

The input may also be whole Bundles, one or a folder of them, which need no NAME. Each
spec then replaces the stored one, but a suspended Bundle stays so. Among several
Bundles, or those of a folder, --selector chooses by their labels.

Files may be YAML or JSON, in UTF-8 or UTF-16. In a folder, the files that end in
.yaml, .yml or .json are read. If anything is ambiguous, nothing is sent.
Of manifests, Helm's test, delete and rollback hooks are left out, and what Helm
would keep is never pruned.`,
		Example: `  # Deliver a folder to the members in Europe, and wait until it runs there
  flotilla apply web -n shop -f manifests/ --selector region=eu --wait

  # Follow a folder in Git
  flotilla apply web -n shop --git https://git.example.com/shop/web.git --path deploy --all-clusters

  # Apply the Bundles of one team
  flotilla apply -f bundles/ -l team=shop --wait

  # Deliver CRDs, RBAC and several namespaces to every member
  flotilla apply monitoring --cluster-scoped -R -f manifests/ --all-clusters

  # Deliver a Helm chart from a folder, and one from a repository
  flotilla apply web -n shop --chart ./chart --values prod.yaml --all-clusters
  flotilla apply ingress --cluster-scoped --default-namespace ingress --all-clusters \
    --chart ingress-nginx --repo https://charts.example.com --version 4.15.1

  # Upgrade that chart, and change one of its values
  flotilla apply ingress --cluster-scoped --version 4.16.0 --reuse-values --set controller.replicaCount=3

  # Write the Bundle for a GitOps tool, with no cluster at hand
  flotilla apply web -n shop -k overlays/prod --all-clusters --dry-run -o yaml > web.yaml`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), nameIn(args)) },
	}
	a.draft = e.draftOf(cmd)
	a.wait = e.waiterOf(cmd)
	choiceFlag(cmd, &a.dryRun, "dry-run", "", dryRunClient,
		"store nothing: client builds a new Bundle offline, server checks the change in the hub and in the members",
		dryRunNone, dryRunClient, dryRunServer)
	outputFlag(cmd, &a.format, "print the Bundle; with --wait, as it is in the end and with its status")
	cmd.Flags().StringVar(&a.cause, "cause", "", "why the content changes, for history")
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask before dropping many objects")
	return cmd
}

func (a *applyVerb) run(ctx context.Context, name string) error {
	switch {
	case name == "" && !a.hasFiles():
		return usageError(a.cmd, errors.New("NAME is missing"))
	case !a.hasContent():
		return usageError(a.cmd,
			errors.New("name the manifests with -f or -k, a repository with --git, or a chart with --chart"))
	case a.dryRun != dryRunNone && a.wait.until != "":
		return errors.New("--wait has nothing to wait for with --dry-run")
	case a.dryRun == dryRunClient && a.chartFlags.reuseValues && !a.hasFiles():
		return errors.New("--reuse-values needs the stored Bundle, so use --dry-run=server")
	}
	if err := a.read(name); err != nil {
		return err
	}
	if a.several != nil {
		return a.runSeveral(ctx)
	}
	b, outcome, err := a.sendAndTry(ctx, name)
	if err != nil {
		return err
	}
	a.warnOfObstacles(b, outcome)
	if a.format != "" && a.wait.until != "" {
		return a.awaitAndPrint(ctx, b)
	}
	if err := a.report(b, outcome); err != nil {
		return err
	}
	if err := a.wait.await(ctx, hub.RefTo(b)); err != nil {
		return err
	}
	isStored := a.dryRun == dryRunNone && outcome != "unchanged"
	if isStored && a.format == "" && len(b.Spec.Charts) > 0 {
		a.showNotesOf(ctx, b)
	}
	return nil
}

// warnOfObstacles says what may keep a change from having its effect.
func (a *applyVerb) warnOfObstacles(b *v1alpha1.Bundle, outcome string) {
	ref := hub.RefTo(b)
	if b.Spec.Suspend && a.wait.until == "" {
		a.warn("it is suspended, so no member changes until: %s resume %s", a.program, ref.Args())
	}
	if outcome == "configured" {
		a.warnIfDelivered(ref.String(), b)
	}
}

// sendAndTry is send, after which a dry run on the server goes on to the members.
func (a *applyVerb) sendAndTry(ctx context.Context, name string) (*v1alpha1.Bundle, string, error) {
	b, outcome, err := a.send(ctx, name)
	if err != nil {
		return nil, "", a.sent.explain(err)
	}
	if a.dryRun == dryRunServer {
		err = a.tryInMembers(ctx, b)
	}
	return b, outcome, err
}

// awaitAndPrint prints the Bundle as it is at the end of the wait, even if the wait has failed.
func (a *applyVerb) awaitAndPrint(ctx context.Context, b *v1alpha1.Bundle) error {
	waitErr := a.wait.await(ctx, hub.RefTo(b))
	if err := printAs(a.Out, a.format, withStatus(cmp.Or(a.wait.last, b))); err != nil {
		return err
	}
	return waitErr
}

// withStatus returns a Bundle as -o prints it after a wait.
func withStatus(b *v1alpha1.Bundle) *v1alpha1.Bundle {
	typed := hub.Typed(b)
	typed.ManagedFields = nil
	return typed
}

// report prints the Bundle for -o, or else says what has happened to it.
func (a *applyVerb) report(b *v1alpha1.Bundle, outcome string) error {
	if a.format != "" {
		return printManifest(a.Out, a.format, b)
	}
	a.sayOutcome(b, outcome)
	if a.dryRun == dryRunNone && a.wait.until == "" && outcome != "unchanged" {
		a.say("To follow it: %s status %s --watch", a.program, hub.RefTo(b).Args())
	}
	return nil
}

func (a *applyVerb) sayOutcome(b *v1alpha1.Bundle, outcome string) {
	contents := view.Contents(&b.Spec.Content)
	if a.dryRun != dryRunNone {
		a.say("%s %s: %s (dry run)", hub.RefTo(b), outcome, contents)
	} else {
		a.say("%s %s: revision %d, %s", hub.RefTo(b), outcome, b.Status.Revision, contents)
	}
}

// tryInMembers previews the Bundle to find the mistakes that only a member can see, such as a misspelt field.
func (a *applyVerb) tryInMembers(ctx context.Context, b *v1alpha1.Bundle) error {
	// A dry run gives a new Bundle a UID that no stored Bundle has, so the preview is asked for without one.
	request := hub.EditRequest(b)
	request.UID = ""
	preview, err := wholePreview(ctx, "", a.previewsOf(request))
	if err != nil {
		return err
	}
	if conflicts := view.Conflicts(preview); len(conflicts) > 0 {
		a.warn("this would be in conflict:\n%s", listed(conflicts))
	}
	err = failureOf(preview)
	if err != nil && len(view.Refusals(preview)) == 0 {
		// No member has refused the change. That some could not be examined is worth only a warning.
		a.warn("%v", err)
		return nil
	}
	return err
}
