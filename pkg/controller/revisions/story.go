package revisions

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Untold returns those events of a Bundle's status that their revisions may lack.
func (r *Keeper) Untold(
	unstored *Unstored, owner manifest.Owner, events []v1alpha1.RevisionEvent,
) []v1alpha1.RevisionEvent {
	if len(events) == 0 {
		return nil
	}
	listed := r.list(owner)
	// A revision is given its events in order, so it has all that come before the last one that it was given.
	told := sets.New[int64]()
	var untold []v1alpha1.RevisionEvent
	for _, event := range slices.Backward(events) {
		digest := history.EventDigest(event)
		stored := listed[event.Revision]
		isLast := stored != nil && stored.Annotations[v1alpha1.AnnotationLastEvent] == digest
		if isLast || unstored.lastTold(event.Revision) == digest {
			told.Insert(event.Revision)
		}
		if !told.Has(event.Revision) {
			untold = append(untold, event)
		}
	}
	slices.Reverse(untold)
	return untold
}

// Tell gives a Bundle's stored revisions the events of its status that they lack.
func (r *Keeper) Tell(ctx context.Context, unstored *Unstored, bundle *v1alpha1.Bundle) error {
	owner := plan.OwnerOf(bundle)
	untold := r.Untold(unstored, owner, bundle.Status.Events)
	if len(untold) == 0 || bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete {
		return nil
	}
	listed := r.list(owner)
	numbers := sets.New[int64]()
	for _, event := range untold {
		stored := listed[event.Revision]
		isListed := stored != nil && BelongsTo(stored, bundle) && !damage.Is(stored)
		if isListed || unstored.wasJustCreated(event.Revision) {
			numbers.Insert(event.Revision)
		}
	}
	for _, number := range sets.List(numbers) {
		revision := &v1alpha1.BundleRevision{ObjectMeta: metadataOf(bundle, number), Revision: number}
		revision.Status.Events = history.EventsOf(untold, number)
		err := r.hub.FederationV1alpha1().RESTClient().Put().UseProtobufAsDefault().
			NamespaceIfScoped(owner.Namespace, owner.Namespaced()).
			Resource(revisionResource(owner).Resource).Name(revision.Name).SubResource("status").
			SetHeader("Accept", hub.OnlyMetadata).Body(typed(revision)).Do(ctx).Error()
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("writing the story of revision %d: %w", number, err)
		}
		unstored.noteTold(number, revision.Status.Events)
	}
	return nil
}

// beginStory gives a revision that is about to be created the events that its Bundle has for it. That saves a write.
func beginStory(revision *v1alpha1.BundleRevision, events []v1alpha1.RevisionEvent) {
	events = history.EventsOf(events, revision.Revision)
	if len(events) == 0 {
		return
	}
	revision.Status = history.Told(v1alpha1.RevisionStatus{}, events)
	last := history.EventDigest(events[len(events)-1])
	metav1.SetMetaDataAnnotation(&revision.ObjectMeta, v1alpha1.AnnotationLastEvent, last)
}

// noteTold remembers the last of the events that a revision was given, until the informer has seen that.
func (u *Unstored) noteTold(number int64, events []v1alpha1.RevisionEvent) {
	const remembered = 3
	if len(events) == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.told = slices.DeleteFunc(u.told, func(t toldEvent) bool { return t.revision == number })
	u.told = append(u.told, toldEvent{revision: number, digest: history.EventDigest(events[len(events)-1])})
	u.told = u.told[max(0, len(u.told)-remembered):]
}

type toldEvent struct {
	revision int64
	digest   string
}

func (u *Unstored) lastTold(number int64) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, told := range u.told {
		if told.revision == number {
			return told.digest
		}
	}
	return ""
}

func (u *Unstored) wasJustCreated(number int64) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return !u.created[number].IsZero()
}

// typed returns a revision as the kind that it is.
func typed(revision *v1alpha1.BundleRevision) runtime.Object {
	if revision.Namespace == "" {
		return (*v1alpha1.ClusterBundleRevision)(revision)
	}
	return revision
}
