package bundle

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/admission"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// of views a Bundle or a ClusterBundle as a Bundle. Both have the same fields.
func of(object runtime.Object) *v1alpha1.Bundle {
	if b, ok := object.(*v1alpha1.ClusterBundle); ok {
		return (*v1alpha1.Bundle)(b)
	}
	return object.(*v1alpha1.Bundle)
}

type strategy struct {
	registry.Strategy
}

func (strategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return registry.ResetFields("status")
}

func (strategy) PrepareForCreate(ctx context.Context, object runtime.Object) {
	b := of(object)
	canonicalize(&b.Spec.Content, &v1alpha1.Content{})
	registry.EnsureFinalizer(&b.ObjectMeta, nil)
	b.Generation = 0
	b.Status = v1alpha1.BundleStatus{Revision: 1}
	nextGeneration(b)
	stampAuthor(ctx, b, b.Status.Revision)
}

func (strategy) PrepareForUpdate(ctx context.Context, object, oldObject runtime.Object) {
	b, old := of(object), of(oldObject)
	canonicalize(&b.Spec.Content, &old.Spec.Content)
	registry.EnsureFinalizer(&b.ObjectMeta, &old.ObjectMeta)
	// Converting sets TypeMeta in place, and a difference in it would make an idle apply look like a change.
	b.TypeMeta = old.TypeMeta
	b.Status = *old.Status.DeepCopy()
	if len(old.Spec.Sources) > 0 && b.Spec.MaxPrunes == nil {
		// The edit that takes the sources away can delete more than any commit.
		b.Spec.MaxPrunes = v1alpha1.DefaultMaxPrunes()
	}
	if validation.SameSpec(b.Spec, old.Spec) && sameDirections(b, old) {
		return
	}
	nextGeneration(b)
	returnsTo := rollbackTarget(b, old)
	if validation.SameContent(b.Spec.Content, old.Spec.Content) && returnsTo == 0 {
		stampAuthor(ctx, b, 0)
	} else {
		b.Status.Revision++
		stampAuthor(ctx, b, b.Status.Revision)
		artifact.KeepPins(b, old)
	}
	// The subresource has refused a revision whose commits are gone. Annotations that name one make an ordinary edit.
	if returnsTo != 0 && artifact.ReturnTo(b, returnsTo) == nil {
		artifact.HoldWhatWasLeft(b, old, returnsTo)
	}
	// A rollback is the only write that is relayed and stored.
	if admission.Relayed(ctx) && b.Status.Revision != old.Status.Revision {
		text := fmt.Sprintf("revision %d returns to an earlier one", b.Status.Revision)
		if returnsTo != 0 {
			text = fmt.Sprintf("revision %d returns to revision %d", b.Status.Revision, returnsTo)
		}
		tell(ctx, b, v1alpha1.RevisionEvent{Revision: old.Status.Revision, Type: v1alpha1.EventRolledBack, Message: text})
	}
	if r := b.Status.Rollout; r != nil && !equality.Semantic.DeepEqual(b.Spec.Rollout, old.Spec.Rollout) {
		// What a check has found so far may be the answer to another query.
		r.Checks = nil
		tryAgain(r)
	}
}

// rollbackTarget returns the revision whose pins an update returns to, or 0 if it is no rollback of any.
func rollbackTarget(b, old *v1alpha1.Bundle) int64 {
	isRollback := plan.LastRollback(b) == old.Status.Revision+1 && plan.LastRollback(old) != plan.LastRollback(b)
	if !isRollback || !hasPins(&b.Spec.Content) {
		return 0
	}
	number, _ := strconv.ParseInt(b.Annotations[v1alpha1.AnnotationRollbackTo], 10, 64) // Anything else counts as none.
	return number
}

// sameDirections compares the annotations that act in members. A change of one counts as a change of the spec.
func sameDirections(a, b *v1alpha1.Bundle) bool {
	same := func(key string) bool { return a.Annotations[key] == b.Annotations[key] }
	return same(v1alpha1.AnnotationSkipDeleteHooks) && same(v1alpha1.AnnotationRollback)
}

// stampAuthor notes that the caller has made a Bundle's generation, and a revision unless that is 0.
func stampAuthor(ctx context.Context, b *v1alpha1.Bundle, revision int64) {
	if caller, ok := request.UserFrom(ctx); ok {
		b.Status.Authors = history.WithAuthors(b.Status.Authors, v1alpha1.Author{
			User: caller.GetName(), Revision: revision, Generation: b.Generation,
		})
	}
}

// tryAgain has a rollout that has failed begin anew.
func tryAgain(r *v1alpha1.RolloutStatus) {
	if failed(r) {
		r.Phase = ""
		r.Stage = ""
		r.Reason = ""
		r.Message = ""
		r.Cluster = ""
	}
}

func (strategy) Validate(ctx context.Context, object runtime.Object) field.ErrorList {
	if path := masking.FindInBundle(of(object)); path != nil {
		return masking.Refusal(path)
	}
	meter := budget.RequestOf(ctx).Meter(of(object).Namespace)
	defer meter.Close()
	errs, warnings := validation.Bundle(meter, of(object))
	if len(errs) == 0 {
		errs = validation.DeleteDirectives(of(object), nil)
	}
	return report(ctx, errs, warnings)
}

func (strategy) ValidateUpdate(ctx context.Context, object, old runtime.Object) field.ErrorList {
	// A Bundle that was stored with the marker's text before it had a meaning can still be edited and deleted.
	if path := masking.FindInBundle(of(object)); path != nil && masking.FindInBundle(of(old)) == nil {
		return masking.Refusal(path)
	}
	meter := budget.RequestOf(ctx).Meter(of(object).Namespace)
	defer meter.Close()
	errs, warnings := validation.BundleUpdate(meter, of(object), of(old))
	// A rollback may bring back what an earlier revision had. A preview, the other write that is relayed, checks itself.
	if len(errs) == 0 && !admission.Relayed(ctx) {
		errs = validation.DeleteDirectives(of(object), of(old))
	}
	return report(ctx, errs, warnings)
}

// report sends warnings from validation, since WarningsOnCreate would have to parse the manifests again.
func report(ctx context.Context, errs field.ErrorList, warnings []string) field.ErrorList {
	if len(errs) == 0 {
		for _, text := range warnings {
			warning.AddWarning(ctx, "", text)
		}
	}
	return errs
}

func failed(r *v1alpha1.RolloutStatus) bool {
	return r != nil && (r.Phase == v1alpha1.RolloutPaused || r.Phase == v1alpha1.RolloutRolledBack)
}

// nextGeneration also resets the conditions, so that no tool takes the result of the last generation for this one's.
func nextGeneration(b *v1alpha1.Bundle) {
	b.Generation++
	resetConditions(b)
}

func resetConditions(b *v1alpha1.Bundle) {
	for _, condition := range []metav1.Condition{
		{Type: v1alpha1.ConditionApplied, Status: metav1.ConditionFalse},
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse},
		{Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue},
		{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionFalse},
	} {
		condition.Reason = v1alpha1.ReasonProgressing
		condition.ObservedGeneration = b.Generation
		meta.SetStatusCondition(&b.Status.Conditions, condition)
	}
}

// canonicalize gives each manifest, patch and set of values its one spelling. Their bytes differ by codec
// and patch type, which would otherwise make a new revision out of a change to a label.
func canonicalize(content, old *v1alpha1.Content) {
	for i := range content.Resources {
		if raw := &content.Resources[i].Raw; i >= len(old.Resources) || !bytes.Equal(*raw, old.Resources[i].Raw) {
			respell(raw)
		}
	}
	for i := range content.Overrides {
		raw := &content.Overrides[i].Patch.Raw
		if i >= len(old.Overrides) || !bytes.Equal(*raw, old.Overrides[i].Patch.Raw) {
			respell(raw)
		}
	}
	for _, values := range manifest.ValuesIn(content) {
		respell(&values.Raw)
	}
}

// respell makes raw canonical. Input that does not parse is left for validation to refuse.
func respell(raw *[]byte) {
	if canonical, err := manifest.Canonical(*raw); err == nil {
		*raw = canonical
	}
}

type statusStrategy struct {
	registry.StatusBase
}

// PrepareForUpdate takes nothing but the status from the request, which may therefore leave the spec out.
func (statusStrategy) PrepareForUpdate(ctx context.Context, object, oldObject runtime.Object) {
	b, old := of(object), of(oldObject)
	b.ObjectMeta = old.ObjectMeta
	b.Spec = old.Spec
	// A restore renumbers while the Bundle is suspended, and the controller takes the next number for what it follows.
	isFollowing := admission.FromLoopback(ctx) && artifact.Follows(&old.Spec)
	takesNext := isFollowing && b.Status.Revision == old.Status.Revision+1
	if !takesNext && (!old.Spec.Suspend || b.Status.Revision == 0) {
		b.Status.Revision = old.Status.Revision
	}
	if isFollowing && old.Spec.PromoteFrom != nil {
		// The controller adds whoever has promoted.
		b.Status.Authors = history.WithAuthors(old.Status.Authors, b.Status.Authors...)
		return
	}
	// A restore adds authors too. Nobody can take one away, not even by crowding them out.
	supplied := b.Status.Authors[max(0, len(b.Status.Authors)-max(0, history.MaxAuthors-len(old.Status.Authors))):]
	b.Status.Authors = old.Status.Authors
	if old.Spec.Suspend {
		for i := range supplied {
			// A restored Bundle counts its generations anew.
			supplied[i].Generation = min(supplied[i].Generation, old.Generation)
		}
		b.Status.Authors = history.WithAuthors(old.Status.Authors, supplied...)
	}
}

func (statusStrategy) ValidateUpdate(_ context.Context, object, _ runtime.Object) field.ErrorList {
	return validation.BundleStatus(&of(object).Status)
}
