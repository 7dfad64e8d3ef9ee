package cli

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxApplyAttempts is how often apply starts from the stored Bundle before it gives up.
const maxApplyAttempts = 5

var errEditedMeanwhile = errors.New("was edited by somebody else meanwhile")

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

func (a *applyVerb) sendOnce(ctx context.Context, name string) (*v1alpha1.Bundle, string, error) {
	b, whole, err := a.bundleToEdit(ctx, name)
	if err != nil {
		return nil, "", err
	}
	if b.DeletionTimestamp != nil {
		ref := hub.RefTo(b)
		return nil, "", advise(fmt.Errorf("%s is being deleted", ref),
			"Apply again when it is gone. To see what it waits for: %s status %s", a.program, ref.Args())
	}
	before := b.Spec.Content
	patch, err := a.makeChanges(b, whole)
	if err != nil {
		return nil, "", err
	}
	if a.dryRun == dryRunClient {
		return b, "built", nil
	}
	if err := a.announceDropped(ctx, &before, b); err != nil {
		return nil, "", err
	}
	return a.store(ctx, b, patch)
}

// bundleToEdit returns the stored Bundle, or a new one if there is none or the hub is not to be asked.
// If the input is itself a Bundle, it returns that too, as whole.
func (a *applyVerb) bundleToEdit(ctx context.Context, name string) (b, whole *v1alpha1.Bundle, err error) {
	// Apply may have to start again, and then needs the input as it was.
	whole = a.whole.DeepCopy()
	offline := a.dryRun == dryRunClient
	switch {
	case whole != nil && offline:
		b = whole
	case whole != nil:
		b, err = a.storedOrWhole(ctx, whole)
	case offline:
		b, err = a.blank(name)
	default:
		b, err = a.existing(ctx, name)
	}
	return b, whole, err
}

// makeChanges changes b as the input and the flags ask, and returns the same changes as a patch. whole may be nil.
func (a *applyVerb) makeChanges(b, whole *v1alpha1.Bundle) ([]patchOperation, error) {
	var patch []patchOperation
	if whole != nil {
		replacement, err := replace(b, whole)
		if err != nil {
			return nil, err
		}
		patch = replacement
	}
	if a.cmd.Flags().Changed("cause") {
		patch = append(patch, annotate(b, v1alpha1.AnnotationChangeCause, a.cause))
	}
	edits, err := a.edit(b)
	if err != nil {
		return nil, err
	}
	return append(patch, edits...), nil
}

// store creates b if it is new, and otherwise sends the patch. It returns the hub's answer and a word for the outcome.
func (a *applyVerb) store(
	ctx context.Context, b *v1alpha1.Bundle, patch []patchOperation,
) (*v1alpha1.Bundle, string, error) {
	var dryRun []string
	if a.dryRun == dryRunServer {
		dryRun = []string{metav1.DryRunAll}
	}
	if b.UID == "" {
		created, err := a.hub.Create(ctx, b, dryRun...)
		if hub.IsMissing(err) {
			return nil, "", advise(err,
				"A Bundle lives in a namespace of the host. To create it: kubectl create namespace %s", b.Namespace)
		}
		return created, "created", err
	}
	patched, err := a.patchIfUnedited(ctx, b, patch, dryRun)
	if err != nil {
		return nil, "", err
	}
	if patched.Generation == b.Generation {
		return patched, "unchanged", nil
	}
	return patched, "configured", nil
}

// patchIfUnedited fails with errEditedMeanwhile unless the hub's Bundle still has the spec that b was read with.
func (a *applyVerb) patchIfUnedited(
	ctx context.Context, b *v1alpha1.Bundle, patch []patchOperation, dryRun []string,
) (*v1alpha1.Bundle, error) {
	// The resource version would not do, because it changes with each write of status.
	unedited := []patchOperation{{"test", "/metadata/uid", b.UID}, {"test", "/metadata/generation", b.Generation}}
	patched, err := a.hub.Patch(ctx, hub.RefTo(b), types.JSONPatchType, append(unedited, patch...), dryRun...)
	if !apierrors.IsInvalid(err) {
		return patched, err
	}
	// The server's answer does not say which step of a patch has failed, so the Bundle is read again.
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
