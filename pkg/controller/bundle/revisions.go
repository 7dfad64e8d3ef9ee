package bundle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/history"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	byOwner = "owner"
	// informerLag is how long a revision that was just created is taken to exist unseen.
	informerLag = 5 * time.Second
)

// revisions keeps the history of Bundles. It caches only metadata. Revisions have
// no owner reference: with --cascade=orphan the host's garbage collector would
// have to update them, which nobody may.
type revisions struct {
	hub                       clientset.Interface
	metadata                  metadata.Interface
	namespaced, clusterScoped cache.SharedIndexInformer
}

func revisionResource(owner manifest.Owner) schema.GroupVersionResource {
	return v1alpha1.SchemeGroupVersion.WithResource(strings.ToLower(owner.Kind()) + "revisions")
}

func newRevisions(options Options) (*revisions, error) {
	r := &revisions{
		hub: options.Hub, metadata: options.HubMetadata,
		namespaced:    options.Revisions.ForResource(revisionResource(manifest.Owner{Namespace: metav1.NamespaceDefault})).Informer(),
		clusterScoped: options.Revisions.ForResource(revisionResource(manifest.Owner{})).Informer(),
	}
	for _, informer := range []cache.SharedIndexInformer{r.namespaced, r.clusterScoped} {
		err := informer.AddIndexers(cache.Indexers{byOwner: func(object any) ([]string, error) {
			return []string{ownerOfRevision(object.(*metav1.PartialObjectMetadata)).String()}, nil
		}})
		if err != nil {
			return nil, fmt.Errorf("indexing revisions: %w", err)
		}
	}
	return r, nil
}

func ownerOfRevision(revision metav1.Object) manifest.Owner {
	return manifest.Owner{Namespace: revision.GetNamespace(), Name: revision.GetLabels()[v1alpha1.LabelBundle]}
}

// belongsTo tells a Bundle's revisions from those of an earlier one of the same name.
func belongsTo(revision metav1.Object, bundle *v1alpha1.Bundle) bool {
	return bundle != nil && revision.GetLabels()[v1alpha1.LabelBundleUID] == string(bundle.UID)
}

// list returns the revisions under a Bundle's name, by number.
func (r *revisions) list(owner manifest.Owner) map[int64]*metav1.PartialObjectMetadata {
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

// content returns that of a stored revision, or nil if there is none.
func (r *revisions) content(ctx context.Context, bundle *v1alpha1.Bundle, number int64) (*v1alpha1.Content, error) {
	revision, err := history.Get(ctx, r.hub.FederationV1alpha1(), bundle, number)
	switch {
	case apierrors.IsNotFound(err) || err == nil && !belongsTo(revision, bundle):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading revision %d: %w", number, err)
	}
	return &revision.Content, nil
}

func (r *revisions) create(ctx context.Context, bundle *v1alpha1.Bundle, number int64, content *v1alpha1.Content) error {
	revision := &v1alpha1.BundleRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: bundle.Namespace, Name: history.Name(bundle.Name, number),
			Labels: map[string]string{v1alpha1.LabelBundle: bundle.Name, v1alpha1.LabelBundleUID: string(bundle.UID)},
		},
		Revision: number, Content: *content,
	}
	owner := plan.OwnerOf(bundle)
	request := r.hub.FederationV1alpha1().RESTClient().Post().UseProtobufAsDefault().SetHeader("Accept", onlyMetadata).
		NamespaceIfScoped(owner.Namespace, owner.Namespaced()).Resource(revisionResource(owner).Resource)
	if owner.Namespaced() {
		request.Body(revision)
	} else {
		request.Body((*v1alpha1.ClusterBundleRevision)(revision))
	}
	return request.Do(ctx).Error()
}

func (r *revisions) delete(ctx context.Context, revision *metav1.PartialObjectMetadata) error {
	err := r.metadata.Resource(revisionResource(ownerOfRevision(revision))).Namespace(revision.Namespace).
		Delete(ctx, revision.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(revision.UID))})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting revision %s: %w", revision.Name, err)
	}
	return nil
}

// dropStrays deletes the revisions that a Bundle which is gone left under this name.
func (r *revisions) dropStrays(ctx context.Context, owner manifest.Owner, bundle *v1alpha1.Bundle) error {
	strays := r.list(owner)
	maps.DeleteFunc(strays, func(_ int64, revision *metav1.PartialObjectMetadata) bool { return belongsTo(revision, bundle) })
	if len(strays) == 0 {
		return nil
	}
	// The cache of Bundles may be the one that is behind.
	live, err := r.metadata.Resource(resourceOf(owner)).Namespace(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		bundle = nil
	} else if err != nil {
		return fmt.Errorf("looking for the owner of revisions: %w", err)
	} else {
		bundle = &v1alpha1.Bundle{ObjectMeta: live.ObjectMeta}
	}
	for _, revision := range strays {
		if !belongsTo(revision, bundle) {
			if err := r.delete(ctx, revision); err != nil {
				return err
			}
		}
	}
	return nil
}

// trim deletes the oldest revisions beyond the limit.
func (r *revisions) trim(ctx context.Context, bundle *v1alpha1.Bundle) error {
	if dormant(bundle) {
		return nil
	}
	stored := r.list(plan.OwnerOf(bundle))
	for _, number := range expired(bundle, slices.Collect(maps.Keys(stored))) {
		if err := r.delete(ctx, stored[number]); err != nil {
			return err
		}
	}
	return nil
}

// expired returns the revisions that are neither recent, nor run by a member, nor the last good one.
func expired(bundle *v1alpha1.Bundle, numbers []int64) []int64 {
	status := &bundle.Status
	earlier := slices.DeleteFunc(numbers, func(number int64) bool { return number >= status.Revision })
	slices.Sort(earlier)
	old := earlier[:max(0, len(earlier)-int(ptr.Deref(bundle.Spec.RevisionHistoryLimit, 0)))]
	needed := sets.New(status.LastGoodRevision)
	for i := range status.Clusters {
		needed.Insert(status.Clusters[i].Revision)
	}
	return slices.DeleteFunc(old, needed.Has)
}

// storeRevisions creates the revisions that the controller has the content of and the hub lacks.
func (c *Controller) storeRevisions(ctx context.Context, e *entry, bundle *v1alpha1.Bundle) error {
	if bundle.DeletionTimestamp != nil {
		return nil
	}
	owner := plan.OwnerOf(bundle)
	if err := c.revisions.dropStrays(ctx, owner, bundle); err != nil {
		return err
	}
	stored := c.revisions.list(owner)
	maps.DeleteFunc(e.created, func(number int64, at time.Time) bool { return stored[number] != nil || time.Since(at) > informerLag })
	store := func(number int64, content *v1alpha1.Content) error {
		if _, created := e.created[number]; created || stored[number] != nil && belongsTo(stored[number], bundle) {
			return nil
		}
		switch err := c.revisions.create(ctx, bundle, number, content); {
		case err == nil:
			e.created[number] = time.Now()
		case apierrors.IsAlreadyExists(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			// If it is a stray, the informer brings the Bundle back here once it sees it.
		default:
			return fmt.Errorf("storing revision %d: %w", number, err)
		}
		return nil
	}
	if err := c.catalog.takeSuperseded(e, store); err != nil || dormant(bundle) {
		return err
	}
	// One that somebody deleted while a member runs it is put back.
	for number, compiled := range e.compiled {
		if err := store(number, compiled.content); err != nil {
			return err
		}
	}
	return store(bundle.Status.Revision, &bundle.Spec.Content)
}
