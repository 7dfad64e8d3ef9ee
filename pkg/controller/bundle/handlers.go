package bundle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/flotilla-dev/flotilla/pkg/controller/events"
	"github.com/flotilla-dev/flotilla/pkg/controller/revisions"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// watch registers the handlers that turn events into work.
func (c *Controller) watch(ctx context.Context) error {
	loop := func() *watchdog.Loop { return c.Watchdog.Watch(ctx, "a handler of the bundle controller") }
	handlers := map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		c.Informers.Bundles().Informer(): events.On(loop(), c.bundleChanged),
		c.Informers.ClusterBundles().Informer(): events.On(loop(), func(before, after *v1alpha1.ClusterBundle) {
			c.bundleChanged((*v1alpha1.Bundle)(before), (*v1alpha1.Bundle)(after))
		}),
		c.Informers.MemberClusters().Informer(): events.On(loop(), c.memberChanged),
		c.Namespaces.Informer():                 events.On(loop(), c.namespaceChanged),
		c.Informers.Integrations().Informer():   events.On(loop(), c.integrationChanged),
		c.Secrets.Informer():                    events.On(loop(), c.secretChanged),
	}
	for _, informer := range c.revisions.Informers() {
		handlers[informer] = events.On(loop(), c.revisionChanged)
	}
	for informer, handler := range handlers {
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return fmt.Errorf("watching for the Bundle controller: %w", err)
		}
		c.synced = append(c.synced, registration.HasSynced)
	}
	return nil
}

func (c *Controller) bundleChanged(before, after *v1alpha1.Bundle) {
	edited := before == nil || after == nil || before.Generation != after.Generation
	if edited {
		c.backlog.noteChange()
	}
	owner := plan.OwnerOf(cmp.Or(after, before))
	if after == nil {
		c.cache.remove(owner)
		c.Unloaded.forget(before.UID)
		c.decisions.Add(owner)
	} else if c.cache.put(after) {
		c.decisions.Add(owner)
	}
	c.enqueueDependents(owner, edited, sets.New(owner))
	c.enqueuePromoters(owner, edited, sets.New(owner))
}

// enqueueDependents follows dependencies all the way after an edit, which may make or break a cycle.
func (c *Controller) enqueueDependents(owner manifest.Owner, edited bool, seen sets.Set[manifest.Owner]) {
	for _, dependent := range c.cache.concernedWith(topic{dependency: owner}) {
		if !seen.Has(dependent) {
			c.decisions.Add(dependent)
			if edited {
				c.enqueueDependents(dependent, true, seen.Insert(dependent))
			}
		}
	}
}

func (c *Controller) memberChanged(before, after *v1alpha1.MemberCluster) {
	name := cmp.Or(after, before).Name
	if after != nil && damage.Is(after) {
		// With no labels, it would be withdrawn from. A member that is gone keeps its objects.
		after = nil
	}
	if after == nil {
		c.answers.forget(name)
	}
	// This comes first, so that no decision sees a new member without knowing that it has yet to be searched.
	for _, owner := range c.searches.memberChanged(name, after) {
		c.decisions.AddAfter(owner, fleetDelay)
	}
	if placement.Changed(before, after) {
		c.noteMember(name, after)
	}
}

func (c *Controller) namespaceChanged(before, after *corev1.Namespace) {
	if after != nil && (before == nil || !maps.Equal(before.Labels, after.Labels)) {
		owners := c.cache.concernedWith(topic{namespace: after.Name})
		c.backlog.noteChange()
		c.cache.markUndecided(owners)
		for _, owner := range owners {
			c.decisions.Add(owner)
		}
	}
}

func (c *Controller) integrationChanged(before, after *v1alpha1.Integration) {
	if before == nil || after == nil || before.Generation != after.Generation || before.UID != after.UID {
		c.accessChanged()
	}
}

func (c *Controller) secretChanged(before, after *corev1.Secret) {
	name := cmp.Or(after, before).Name
	all, _ := c.Directory.Integrations.List(labels.Everything()) // A cache always answers.
	usesIt := func(i *v1alpha1.Integration) bool { return i.Spec.SecretRef != nil && i.Spec.SecretRef.Name == name }
	if slices.ContainsFunc(all, usesIt) {
		c.accessChanged()
	}
}

// revisionChanged looks after revisions that have lost their Bundle, and Bundles that have lost a revision.
func (c *Controller) revisionChanged(before, after *metav1.PartialObjectMetadata) {
	if !c.running.Load() {
		// The cache may lack the revision's Bundle so far. That would then be queued as a change, and after a restart
		// a real change would wait behind all Bundles. Run looks at these revisions instead.
		return
	}
	owner := revisions.OwnerOf(cmp.Or(after, before))
	if after == nil || !revisions.BelongsTo(after, c.cache.bundle(owner)) {
		c.decisions.Add(owner)
	}
}

// checkStoredRevisions queues the owners of the revisions that have lost their Bundle while no controller ran.
func (c *Controller) checkStoredRevisions() {
	for _, informer := range c.revisions.Informers() {
		for _, revision := range informer.GetStore().List() {
			c.revisionChanged(nil, revision.(*metav1.PartialObjectMetadata))
		}
	}
}
