package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// restoreBundles goes on after a failure, because one Bundle that is refused must not keep the rest from coming back.
func (e *env) restoreBundles(ctx context.Context, backup *archive.Backup) error {
	var failures []error
	for _, saved := range backup.Bundles {
		ref := hub.Ref{Namespace: saved.Metadata.Namespace, Name: saved.Metadata.Name}
		err := e.restoreBundle(ctx, ref, saved, backup.Charts)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("restoring %s: %w", ref, err))
		}
	}
	if len(failures) > 0 {
		return advise(errors.Join(failures...), "The rest is restored. Remove the cause, and run restore again.")
	}
	return nil
}

// restoreBundle leaves the Bundle marked as incomplete until its last step, so that another run can finish it.
func (e *env) restoreBundle(ctx context.Context, ref hub.Ref, saved archive.Bundle, charts map[string][]byte) error {
	b, err := e.createIncomplete(ctx, ref, saved)
	if err != nil {
		return err
	}
	incomplete := b.Spec.Suspend && b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete
	if !incomplete {
		e.say("%s exists, and is left as it is", ref)
		return nil
	}
	// If the content differs, the numbers of the saved revisions would name other content than the Bundle has.
	sameSources := equality.Semantic.DeepEqual(b.Spec.Sources, saved.Spec.Sources) &&
		equality.Semantic.DeepEqual(b.Spec.Images, saved.Spec.Images)
	sameObjects := sameResources(b.Spec.Resources, saved.Spec.Resources) && sameCharts(b.Spec.Charts, saved.Spec.Charts)
	if !sameSources || !sameObjects {
		return errors.New("it is partly restored from another backup, or was edited since; " +
			"remove it with kubectl delete --cascade=orphan")
	}
	if err := e.restoreRevisions(ctx, ref, saved); err != nil {
		return err
	}
	if err := e.restoreStatus(ctx, ref, saved.Status); err != nil {
		return fmt.Errorf("status: %w", err)
	}
	if err := e.restoreCharts(ctx, &saved.Status, charts); err != nil {
		return err
	}
	if err := e.markComplete(ctx, ref, saved); err != nil {
		return err
	}
	e.say("%s restored at revision %d, suspended", ref, saved.Status.Revision)
	return nil
}

// createIncomplete creates a saved Bundle, suspended and marked as incomplete. If the hub has one of that name already,
// it returns that one.
func (e *env) createIncomplete(ctx context.Context, ref hub.Ref, saved archive.Bundle) (*v1alpha1.Bundle, error) {
	b := (&v1alpha1.Bundle{ObjectMeta: saved.Metadata.ObjectMeta(), Spec: saved.Spec}).DeepCopy()
	b.Spec.Suspend = true
	if limit := b.Spec.RevisionHistoryLimit; limit != nil && *limit > validation.MaxRevisionHistory {
		e.warn("%s had a revisionHistoryLimit of %d, and gets the most that is allowed now, %d",
			ref, *limit, validation.MaxRevisionHistory)
		*limit = validation.MaxRevisionHistory
	}
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, v1alpha1.AnnotationRestore, v1alpha1.RestoreIncomplete)
	created, err := e.hub.Create(ctx, b)
	if apierrors.IsAlreadyExists(err) {
		return e.hub.Get(ctx, ref)
	}
	return created, err
}

func (e *env) restoreRevisions(ctx context.Context, ref hub.Ref, saved archive.Bundle) error {
	for _, revision := range saved.Revisions {
		restored := &v1alpha1.BundleRevision{
			Revision: revision.Number, Content: revision.Content, Artifacts: revision.Artifacts,
			Author: revision.Author, ChangeCause: revision.ChangeCause, Commits: revision.Commits,
			Status: revision.Status,
		}
		if len(restored.Artifacts) == 0 {
			// A revision that was stored without artifacts takes its digests from the pins.
			artifact.Complete(restored, &saved.Status)
		}
		if err := e.hub.RestoreRevision(ctx, ref, restored); err != nil {
			return fmt.Errorf("revision %d: %w", revision.Number, err)
		}
	}
	return nil
}

// markComplete replaces the mark of an incomplete Bundle, and gives it its saved field managers.
func (e *env) markComplete(ctx context.Context, ref hub.Ref, saved archive.Bundle) error {
	mark := v1alpha1.RestoreAwaitingResume
	if saved.Spec.Suspend {
		// A Bundle that was suspended before the backup keeps the mark that it had, if any.
		mark = saved.Metadata.Annotations[v1alpha1.AnnotationRestore]
	}
	patch := hub.RestoreMarkPatch(mark)
	if len(saved.ManagedFields) > 0 {
		metadata := patch["metadata"].(map[string]any)
		metadata["managedFields"] = saved.ManagedFields
	}
	_, err := e.hub.Patch(ctx, ref, types.MergePatchType, patch)
	return err
}

func (e *env) restoreStatus(ctx context.Context, ref hub.Ref, status v1alpha1.BundleStatus) error {
	plan.MarkRestored(&status)
	return retry.RetryOnConflict(conflictBackoff, func() error {
		b, err := e.hub.Get(ctx, ref)
		if err != nil {
			return err
		}
		// The saved conditions speak of generations that this object never had.
		status.ObservedGeneration = b.Status.ObservedGeneration
		status.Conditions = b.Status.Conditions
		// The saved emergency was declared for a Bundle with another UID.
		status.Emergency = nil
		b.Status = status
		_, err = e.hub.UpdateStatus(ctx, b)
		return err
	})
}

func sameResources(a, b []runtime.RawExtension) bool {
	return slices.EqualFunc(a, b, func(a, b runtime.RawExtension) bool {
		first, _ := manifest.Canonical(a.Raw)
		second, _ := manifest.Canonical(b.Raw)
		return bytes.Equal(first, second)
	})
}

func sameCharts(a, b []v1alpha1.Chart) bool {
	if len(a) == 0 && len(b) == 0 {
		return true
	}
	canonical := func(charts []v1alpha1.Chart) []byte {
		// The charts were decoded from JSON, so encoding them cannot fail.
		text, _ := json.Marshal(charts)
		text, _ = manifest.Canonical(text)
		return text
	}
	return bytes.Equal(canonical(a), canonical(b))
}
