package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	dryRunNone   = "none"
	dryRunClient = "client"
	dryRunServer = "server"
)

// maxApplyAttempts is how often apply starts from the stored Bundle before it gives up.
const maxApplyAttempts = 5

var errEditedMeanwhile = errors.New("was edited by somebody else meanwhile")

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
		Use:   "apply NAME (-f FILE|DIR|- | -k DIR | --chart REF)",
		Short: "Deliver manifests or a Helm chart to members, as one Bundle",
		Long: `Make the manifests the resources of the Bundle NAME, which is created if need be.
Objects that the Bundle had and the manifests lack are pruned from the members.
They are listed first, and on a terminal you are asked if they are over a quarter.
Its other fields stay as they are, unless a flag sets them.

With --chart, the Bundle gets a chart whose release is called NAME. --values and
--set together replace its values; with neither, they stay.

The input may also be a whole Bundle, which needs no NAME. Its spec then replaces
the stored one, but a suspended Bundle stays so.

Files may be YAML or JSON, in UTF-8 or UTF-16. In a folder, the files that end in
.yaml, .yml or .json are read. If anything is ambiguous, nothing is sent.
Of manifests, Helm's test, delete and rollback hooks are left out, and what Helm
would keep is never pruned.`,
		Example: `  # Deliver a folder to the members in Europe, and wait until it runs there
  flotilla apply web -n shop -f manifests/ --selector region=eu --wait

  # Deliver CRDs, RBAC and several namespaces to every member
  flotilla apply monitoring --cluster-scoped -R -f manifests/ --all-clusters

  # Deliver a Helm chart from a folder, and one from a repository
  flotilla apply web -n shop --chart ./chart --values prod.yaml --all-clusters
  flotilla apply ingress --cluster-scoped --default-namespace ingress --all-clusters \
    --chart ingress-nginx --repo https://charts.example.com --version 4.15.1

  # Write the Bundle for a GitOps tool, with no cluster at hand
  flotilla apply web -n shop -k overlays/prod --all-clusters --dry-run -o yaml > web.yaml`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), nameIn(args)) },
	}
	a.draft, a.wait = e.draftOf(cmd), e.waiterOf(cmd)
	choiceFlag(cmd, &a.dryRun, "dry-run", "", dryRunClient,
		"store nothing: client builds a new Bundle offline, server checks the change in the hub and in the members", dryRunNone, dryRunClient, dryRunServer)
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
		return usageError(a.cmd, errors.New("name the manifests with -f or -k, or a chart with --chart"))
	case a.dryRun != dryRunNone && a.wait.until != "":
		return errors.New("--wait has nothing to wait for with --dry-run")
	}
	if err := a.read(name); err != nil {
		return err
	}
	b, outcome, err := a.send(ctx, name)
	if err != nil {
		return a.sent.explain(err)
	}
	if a.dryRun == dryRunServer {
		if err := a.tryInMembers(ctx, b); err != nil {
			return err
		}
	}
	switch {
	case a.format != "" && a.wait.until != "":
		waitErr := a.wait.await(ctx, hub.RefTo(b))
		b = hub.Typed(cmp.Or(a.wait.last, b))
		b.ManagedFields = nil
		return cmp.Or(printAs(a.Out, a.format, b), waitErr)
	case a.format != "":
		err = printManifest(a.Out, a.format, b)
	case a.dryRun != dryRunNone:
		a.say("%s %s: %s (dry run)", hub.RefTo(b), outcome, view.Contents(&b.Spec.Content))
	default:
		a.say("%s %s: revision %d, %s", hub.RefTo(b), outcome, b.Status.Revision, view.Contents(&b.Spec.Content))
		if a.wait.until == "" && outcome != "unchanged" {
			a.say("To follow it: %s status %s --watch", a.program, hub.RefTo(b).Args())
		}
	}
	if err != nil {
		return err
	}
	if b.Spec.Suspend && a.wait.until == "" {
		a.warn("it is suspended, so no member changes until: %s resume %s", a.program, hub.RefTo(b).Args())
	}
	return a.wait.await(ctx, hub.RefTo(b))
}

// tryInMembers finds what only a member can, such as a misspelt field.
func (a *applyVerb) tryInMembers(ctx context.Context, b *v1alpha1.Bundle) error {
	// A dry run gives a new Bundle a UID that nothing has.
	proposed := *b
	proposed.UID = ""
	preview, err := wholePreview(ctx, "", func(ctx context.Context, member string) (*v1alpha1.Preview, error) {
		return a.ask(ctx, proposed, member)
	})
	if err != nil {
		return err
	}
	if conflicts := view.Conflicts(preview); len(conflicts) > 0 {
		a.warn("this would be in conflict:\n%s", listed(conflicts))
	}
	if err = failureOf(preview); err != nil && len(view.Refusals(preview)) == 0 {
		a.warn("%v", err)
		return nil
	}
	return err
}

// send creates or patches the Bundle, and says which it did. If somebody else edits the Bundle meanwhile,
// it starts again, so that what is dropped is what was listed and agreed to.
func (a *applyVerb) send(ctx context.Context, name string) (*v1alpha1.Bundle, string, error) {
	for attempt := 1; ; attempt++ {
		b, outcome, err := a.sendOnce(ctx, name)
		if !errors.Is(err, errEditedMeanwhile) {
			return b, outcome, err
		}
		if attempt == maxApplyAttempts {
			return nil, "", advise(err, "Nothing was changed. Find out what keeps editing it, and apply again.")
		}
		a.warn("%v, so this starts again from that edit", err)
	}
}

func (a *applyVerb) sendOnce(ctx context.Context, name string) (b *v1alpha1.Bundle, outcome string, err error) {
	var whole *v1alpha1.Bundle
	switch {
	case a.whole != nil:
		if whole, err = a.wholeBundle(name); err == nil && a.dryRun != dryRunClient {
			b, err = a.storedOrWhole(ctx, whole)
		} else {
			b = whole
		}
	case a.dryRun == dryRunClient:
		b, err = a.blank(name)
	default:
		b, err = a.existing(ctx, name)
	}
	if err != nil {
		return nil, "", err
	}
	if b.DeletionTimestamp != nil {
		return nil, "", advise(fmt.Errorf("%s is being deleted", hub.RefTo(b)), "Apply again when it is gone. To see what it waits for: %s status %s", a.program, hub.RefTo(b).Args())
	}
	before := b.Spec.Content
	var patch []patchOperation
	if whole != nil {
		if patch, err = replace(b, whole); err != nil {
			return nil, "", err
		}
	}
	if a.cmd.Flags().Changed("cause") {
		patch = append(patch, annotate(b, v1alpha1.AnnotationChangeCause, a.cause))
	}
	edits, err := a.edit(b)
	if patch = append(patch, edits...); err != nil || a.dryRun == dryRunClient {
		return b, "built", err
	}
	if err := a.announceDropped(ctx, &before, b); err != nil {
		return nil, "", err
	}
	var dryRun []string
	if a.dryRun == dryRunServer {
		dryRun = []string{metav1.DryRunAll}
	}
	if b.UID == "" {
		created, err := a.hub.Create(ctx, b, dryRun...)
		if hub.IsMissing(err) {
			err = advise(err, "A Bundle lives in a namespace of the host. To create it: kubectl create namespace %s", b.Namespace)
		}
		return created, "created", err
	}
	patched, err := a.patchIfUnedited(ctx, b, patch, dryRun)
	if err == nil && patched.Generation == b.Generation {
		return patched, "unchanged", nil
	}
	return patched, "configured", err
}

// patchIfUnedited fails with errEditedMeanwhile unless the hub's Bundle still has the spec that b was read with.
func (a *applyVerb) patchIfUnedited(ctx context.Context, b *v1alpha1.Bundle, patch []patchOperation, dryRun []string) (*v1alpha1.Bundle, error) {
	// The resource version would not do, because it changes with each write of status.
	unedited := []patchOperation{{"test", "/metadata/uid", b.UID}, {"test", "/metadata/generation", b.Generation}}
	patched, err := a.hub.Patch(ctx, hub.RefTo(b), types.JSONPatchType, append(unedited, patch...), dryRun...)
	if !apierrors.IsInvalid(err) {
		return patched, err
	}
	// The server's answer does not say which step of a patch has failed.
	now, readErr := a.hub.Get(ctx, hub.RefTo(b))
	if readErr == nil && (now.UID != b.UID || now.Generation != b.Generation) {
		return nil, fmt.Errorf("%s %w", hub.RefTo(b), errEditedMeanwhile)
	}
	return nil, err
}

// annotate sets an annotation of b, and returns that as a step of a patch.
func annotate(b *v1alpha1.Bundle, key, value string) patchOperation {
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, key, value)
	if len(b.Annotations) == 1 {
		return patchOperation{"add", "/metadata/annotations", b.Annotations}
	}
	return patchOperation{"add", manifest.Pointer{"metadata", "annotations", key}.String(), value}
}
