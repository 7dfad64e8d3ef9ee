package bundle

import (
	"context"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func requestBy(t *testing.T, name string) context.Context {
	return request.WithUser(t.Context(), &user.DefaultInfo{Name: name})
}

// deliveredBundle was created by alice, and runs in the gated member prod.
func deliveredBundle(t *testing.T) *v1alpha1.Bundle {
	b := &v1alpha1.Bundle{}
	strategy{}.PrepareForCreate(requestBy(t, "alice"), b)
	b.Status.Clusters = []v1alpha1.ClusterStatus{{Name: "prod", Placement: v1alpha1.PlacementPlaced, Revision: 1, Terms: 1}}
	b.Status.Terms = []v1alpha1.Terms{{Generation: b.Generation}}
	return b
}

func editedBy(t *testing.T, name string, old *v1alpha1.Bundle, edit func(*v1alpha1.Bundle)) *v1alpha1.Bundle {
	b := old.DeepCopy()
	edit(b)
	strategy{}.PrepareForUpdate(requestBy(t, name), b, old)
	return b
}

func setsAdoption(b *v1alpha1.Bundle) { b.Spec.Adoption = v1alpha1.AdoptionAlways }

func setsAnnotation(key, value string) func(*v1alpha1.Bundle) {
	return func(b *v1alpha1.Bundle) { metav1.SetMetaDataAnnotation(&b.ObjectMeta, key, value) }
}

// waitsAs has a change wait at the gate of prod, and returns its approval.
func waitsAs(b *v1alpha1.Bundle, id string) *v1alpha1.Approval {
	b.Status.Clusters[0].Gate = &v1alpha1.GateStatus{ID: id, Revision: b.Status.Revision}
	return &v1alpha1.Approval{ID: id, Revision: b.Status.Revision, Clusters: []string{"prod"}}
}

func countsAsAuthor(t *testing.T, b *v1alpha1.Bundle, name string) bool {
	t.Helper()
	b = b.DeepCopy()
	err := approveMembers(b, waitsAs(b, "change"), name, metav1.Now())
	if err != nil && !errors.Is(err, plan.ErrOwnChange) {
		t.Fatal(err)
	}
	return err != nil
}

func TestWhoeverChangesWhatActsInMembersCannotApproveIt(t *testing.T) {
	for name, c := range map[string]struct {
		edit     func(*v1alpha1.Bundle)
		isAuthor bool
	}{
		"the content":        {func(b *v1alpha1.Bundle) { b.Spec.Substitute = true }, true},
		"a setting":          {setsAdoption, true},
		"the placement":      {func(b *v1alpha1.Bundle) { b.Spec.Placement.Clusters = []string{"dev"} }, true},
		"skipping hooks":     {setsAnnotation(v1alpha1.AnnotationSkipDeleteHooks, "true"), true},
		"marking a rollback": {setsAnnotation(v1alpha1.AnnotationRollback, "1"), true},
		"another annotation": {setsAnnotation("note", "hello"), false},
		"a label":            {func(b *v1alpha1.Bundle) { b.Labels = map[string]string{"team": "a"} }, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := editedBy(t, "bob", deliveredBundle(t), c.edit)
			// A later edit by somebody else does not take the earlier one's place.
			b = editedBy(t, "carol", b, func(b *v1alpha1.Bundle) { b.Spec.Drift.Mode = v1alpha1.DriftReport })
			if got := countsAsAuthor(t, b, "bob"); got != c.isAuthor {
				t.Errorf("the editor counts as an author: %t", got)
			}
			if countsAsAuthor(t, b, "dave") {
				t.Error("somebody who changed nothing counts as an author")
			}
		})
	}
}

func TestAnAuthorCountsOnlyUntilTheChangeHasPassed(t *testing.T) {
	b := editedBy(t, "bob", deliveredBundle(t), setsAdoption)
	b.Status.Terms[0].Generation = b.Generation
	if countsAsAuthor(t, b, "bob") {
		t.Error("the author of a setting that has passed still counts")
	}
	if !countsAsAuthor(t, b, "alice") {
		t.Error("the author of the running revision, who chose its host objects, does not count")
	}
	b = editedBy(t, "carol", b, func(b *v1alpha1.Bundle) { b.Spec.Substitute = true })
	if countsAsAuthor(t, b, "alice") {
		t.Error("the author of the running revision cannot approve the next")
	}
}

// oneBundle is a storage that can only update the Bundle that it has.
type oneBundle struct {
	storage.Interface
	bundle *v1alpha1.Bundle
}

func (s *oneBundle) GuaranteedUpdate(
	_ context.Context, _ string, _ runtime.Object, _ bool, _ *storage.Preconditions, update storage.UpdateFunc, _ runtime.Object,
) error {
	updated, _, err := update(s.bundle, storage.ResponseMeta{})
	if err == nil {
		s.bundle = of(updated)
	}
	return err
}

func TestWhoeverDeletesABundleFirstCannotApproveThat(t *testing.T) {
	stored := &oneBundle{bundle: deliveredBundle(t)}
	// This is what the generic registry does to an object with a finalizer.
	markDeleted := func(object runtime.Object, _ storage.ResponseMeta) (runtime.Object, *uint64, error) {
		if b := of(object); b.DeletionTimestamp == nil {
			b.DeletionTimestamp = new(metav1.Now())
			b.Generation++
		}
		return object, nil, nil
	}
	for _, name := range []string{"bob", "carol"} {
		if err := (orphaning{stored}).GuaranteedUpdate(requestBy(t, name), "", nil, false, nil, markDeleted, nil); err != nil {
			t.Fatal(err)
		}
	}
	if !countsAsAuthor(t, stored.bundle, "bob") {
		t.Error("the one who deleted it does not count as an author")
	}
	if countsAsAuthor(t, stored.bundle, "carol") {
		t.Error("a second delete, which changes nothing, makes an author")
	}
}

func TestAMemberKeepsOneApprovalByIDAndOnlyOfWhatWaits(t *testing.T) {
	b := deliveredBundle(t)
	outdated := waitsAs(b, "first")
	second := waitsAs(b, "second")
	if err := approveMembers(b, outdated, "dave", metav1.Now()); err == nil {
		t.Error("what no longer waits can be approved")
	}
	if err := approveMembers(b, second, "dave", metav1.Now()); err != nil {
		t.Fatal(err)
	}
	if err := approveMembers(b, waitsAs(b, "third"), "dave", metav1.Now()); err != nil {
		t.Fatal(err)
	}
	if plan.ApprovedID(&b.Status, "prod", "second") || !plan.ApprovedID(&b.Status, "prod", "third") {
		t.Errorf("the approvals are %+v", b.Status.MemberApprovals)
	}
}
