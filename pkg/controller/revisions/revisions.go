// Package revisions stores, reads and trims the revisions of Bundles.
package revisions

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const byOwner = "owner"

// Keeper keeps the history of Bundles. It caches only metadata. Revisions have
// no owner reference: with --cascade=orphan the host's garbage collector would
// have to update them, which nobody may.
type Keeper struct {
	hub                       clientset.Interface
	metadata                  metadata.Interface
	usage                     *quota.Ledger
	namespaced, clusterScoped cache.SharedIndexInformer
}

func revisionResource(owner manifest.Owner) schema.GroupVersionResource {
	return v1alpha1.SchemeGroupVersion.WithResource(strings.ToLower(owner.Kind()) + "revisions")
}

// New returns a Keeper, whose informers the caller is to start.
func New(
	clients hub.Clients, informers metadatainformer.SharedInformerFactory, usage *quota.Ledger,
) (*Keeper, error) {
	r := &Keeper{
		hub: clients.Hub, metadata: clients.HubMetadata, usage: usage,
		namespaced:    informers.ForResource(revisionResource(manifest.Owner{Namespace: metav1.NamespaceDefault})).Informer(),
		clusterScoped: informers.ForResource(revisionResource(manifest.Owner{})).Informer(),
	}
	for _, informer := range r.Informers() {
		err := informer.AddIndexers(cache.Indexers{byOwner: func(object any) ([]string, error) {
			return []string{OwnerOf(object.(*metav1.PartialObjectMetadata)).String()}, nil
		}})
		if err != nil {
			return nil, fmt.Errorf("indexing revisions: %w", err)
		}
	}
	return r, nil
}

// Informers returns those of the metadata of both kinds of revision.
func (r *Keeper) Informers() []cache.SharedIndexInformer {
	return []cache.SharedIndexInformer{r.namespaced, r.clusterScoped}
}

// Numbers returns those of the stored revisions under a Bundle's name, in no order.
func (r *Keeper) Numbers(owner manifest.Owner) []int64 {
	return slices.Collect(maps.Keys(r.list(owner)))
}

// OwnerOf returns the name of the Bundle that a revision was stored for.
func OwnerOf(revision metav1.Object) manifest.Owner {
	return manifest.Owner{Namespace: revision.GetNamespace(), Name: revision.GetLabels()[v1alpha1.LabelBundle]}
}

// BelongsTo tells a Bundle's revisions from those of an earlier one of the same name.
func BelongsTo(revision metav1.Object, bundle *v1alpha1.Bundle) bool {
	if bundle != nil && (damage.Is(bundle) || damage.Is(revision)) {
		// That cannot be told, and what is in doubt is not deleted.
		return true
	}
	return bundle != nil && revision.GetLabels()[v1alpha1.LabelBundleUID] == string(bundle.UID)
}

// list returns the revisions under a Bundle's name, by number.
func (r *Keeper) list(owner manifest.Owner) map[int64]*metav1.PartialObjectMetadata {
	informer := r.clusterScoped
	if owner.Namespaced() {
		informer = r.namespaced
	}
	objects, _ := informer.GetIndexer().ByIndex(byOwner, owner.String()) // The index exists.
	found := make(map[int64]*metav1.PartialObjectMetadata, len(objects))
	for _, object := range objects {
		if revision, ok := object.(*metav1.PartialObjectMetadata); ok {
			if number, err := strconv.ParseInt(strings.TrimPrefix(revision.Name, owner.Name+"-"), 10, 64); err == nil {
				found[number] = revision
			}
		}
	}
	return found
}

// Read returns a revision. The latest comes from the spec, and lists artifacts only if its pins are lost.
// The error is a *plan.Problem if there is no such revision.
func (r *Keeper) Read(ctx context.Context, bundle *v1alpha1.Bundle, number int64) (*v1alpha1.BundleRevision, error) {
	if number == bundle.Status.Revision {
		return r.readLatest(ctx, bundle)
	}
	revision, err := history.Get(ctx, r.hub.FederationV1alpha1(), bundle, number)
	switch {
	case apierrors.IsNotFound(err) || err == nil && !BelongsTo(revision, bundle):
		return nil, &plan.Problem{Reason: v1alpha1.ReasonRevisionMissing, Message: fmt.Sprintf(
			"revision %d was deleted; the member is left as it is until it gets another", number)}
	case err != nil:
		return nil, fmt.Errorf("reading revision %d: %w", number, err)
	case damage.Is(revision):
		return nil, &plan.Problem{Reason: v1alpha1.ReasonRevisionMissing, Message: fmt.Sprintf(
			"revision %d is damaged; the member is left as it is until it gets another", number)}
	}
	return revision, nil
}

func (r *Keeper) readLatest(ctx context.Context, bundle *v1alpha1.Bundle) (*v1alpha1.BundleRevision, error) {
	// A pointer into the Bundle would keep its status in memory long after the next one was written.
	latest := latestOf(bundle)
	_, pinned := artifact.Pinned(bundle.Status.ChartPins, latest.Revision, &latest.Content)
	if pinned || plan.BeingRestored(bundle) {
		return latest, nil
	}
	if listed := r.list(plan.OwnerOf(bundle))[latest.Revision]; listed == nil || !BelongsTo(listed, bundle) {
		return latest, nil
	}
	// It has been resolved once, so a tag that was moved since must not change what it delivers.
	stored, err := history.Get(ctx, r.hub.FederationV1alpha1(), bundle, latest.Revision)
	if err != nil {
		return nil, fmt.Errorf("reading revision %d: %w", latest.Revision, err)
	}
	latest.Artifacts = stored.Artifacts
	return latest, nil
}

// latestOf returns the revision that a Bundle's spec is, without its metadata.
func latestOf(bundle *v1alpha1.Bundle) *v1alpha1.BundleRevision {
	number := bundle.Status.Revision
	return &v1alpha1.BundleRevision{
		Revision: number, Content: bundle.Spec.Content,
		Author:      history.AuthorOf(bundle.Status.Authors, number),
		ChangeCause: message.Shorten(bundle.Annotations[v1alpha1.AnnotationChangeCause]),
	}
}

func metadataOf(bundle *v1alpha1.Bundle, number int64) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: bundle.Namespace, Name: history.Name(bundle.Name, number),
		Labels: map[string]string{v1alpha1.LabelBundle: bundle.Name, v1alpha1.LabelBundleUID: string(bundle.UID)},
	}
}

func (r *Keeper) create(ctx context.Context, bundle *v1alpha1.Bundle, revision *v1alpha1.BundleRevision) error {
	revision.ObjectMeta = metadataOf(bundle, revision.Revision)
	beginStory(revision, bundle.Status.Events)
	owner := plan.OwnerOf(bundle)
	return r.hub.FederationV1alpha1().RESTClient().Post().UseProtobufAsDefault().
		NamespaceIfScoped(owner.Namespace, owner.Namespaced()).Resource(revisionResource(owner).Resource).
		SetHeader("Accept", hub.OnlyMetadata).Body(typed(revision)).Do(ctx).Error()
}

func (r *Keeper) delete(ctx context.Context, revision *metav1.PartialObjectMetadata) error {
	err := r.metadata.Resource(revisionResource(OwnerOf(revision))).Namespace(revision.Namespace).
		Delete(ctx, revision.Name, metav1.DeleteOptions{
			Preconditions: metav1.NewUIDPreconditions(string(revision.UID)),
		})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting revision %s: %w", revision.Name, err)
	}
	return nil
}

// DropOrphans deletes the revisions that an earlier Bundle of this name left behind.
func (r *Keeper) DropOrphans(ctx context.Context, owner manifest.Owner, bundle *v1alpha1.Bundle) error {
	orphans := r.list(owner)
	maps.DeleteFunc(orphans, func(_ int64, revision *metav1.PartialObjectMetadata) bool {
		return BelongsTo(revision, bundle)
	})
	if len(orphans) == 0 {
		return nil
	}
	// The cache of Bundles may be the one that is behind.
	live, err := r.metadata.Resource(hub.ResourceOf(owner)).Namespace(owner.Namespace).Get(ctx,
		owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		bundle = nil
	} else if err != nil {
		return fmt.Errorf("looking for the owner of revisions: %w", err)
	} else {
		bundle = &v1alpha1.Bundle{ObjectMeta: live.ObjectMeta}
	}
	for _, revision := range orphans {
		if !BelongsTo(revision, bundle) {
			if err := r.delete(ctx, revision); err != nil {
				return err
			}
		}
	}
	return nil
}

// Store creates the revisions that the hub lacks: the latest, any that an edit superseded,
// and those in use, one of which somebody may have deleted while a member runs it.
func (r *Keeper) Store(
	ctx context.Context, unstored *Unstored, bundle *v1alpha1.Bundle, inUse map[int64]*v1alpha1.Content,
) error {
	if bundle.DeletionTimestamp != nil {
		return nil
	}
	owner := plan.OwnerOf(bundle)
	if err := r.DropOrphans(ctx, owner, bundle); err != nil {
		return err
	}
	due, listed := map[int64]*v1alpha1.BundleRevision{}, r.list(owner)
	if !plan.BeingRestored(bundle) {
		for number, content := range inUse {
			due[number] = &v1alpha1.BundleRevision{
				Revision: number, Content: *content, Author: history.AuthorOf(bundle.Status.Authors, number),
			}
		}
		due[bundle.Status.Revision] = latestOf(bundle)
	}
	due = unstored.missing(due, func(number int64) bool {
		return listed[number] != nil && BelongsTo(listed[number], bundle)
	})
	for _, number := range slices.Sorted(maps.Keys(due)) {
		if manifest.WeighContent(&due[number].Content) > manifest.MaxWeight {
			// It is from before that limit, and is neither delivered nor accepted as a revision.
			unstored.stored(number)
			continue
		}
		// Only pins that status has count, because a restart could fetch something else in place of any other.
		revision := new(*due[number])
		complete := artifact.Complete(revision, &bundle.Status)
		if !complete && number == bundle.Status.Revision {
			// A stored revision never changes, so this one waits until it is resolved, or until an edit replaces it.
			continue
		}
		switch err := r.create(ctx, bundle, revision); {
		case err == nil, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			unstored.stored(number)
			unstored.noteTold(number, revision.Status.Events)
			if !r.usage.HasRoom(bundle.Namespace) && number > 1 {
				unstored.owe(storedSize(&due[number].Content))
			}
		case apierrors.IsAlreadyExists(err):
			// If it is an earlier Bundle's, the informer has the Bundle decided again once it sees it.
		default:
			if apierrors.IsForbidden(err) {
				// A quota can refuse for good, and memory is no place for history.
				unstored.dropReplaced()
			}
			return fmt.Errorf("storing revision %d: %w", number, err)
		}
	}
	// Revisions are trimmed after a status write, off the path of an edit. But that write
	// does not come while edits follow each other closely, or while the Bundle is stopped.
	if len(due) > 0 && len(r.doomed(unstored, bundle, inUse)) > maxUntrimmed {
		return r.Trim(ctx, unstored, bundle, inUse)
	}
	return nil
}

// storedSize is a little less than what a revision takes, so that an older one of the same size makes up for it.
func storedSize(content *v1alpha1.Content) quota.Size {
	data, _ := content.Marshal() // It has just been sent.
	packed, _ := compression.PackedSize(data)
	return quota.RecordOf(packed, len(data)).Size
}
