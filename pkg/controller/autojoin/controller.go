// Package autojoin keeps a MemberCluster for each cluster that another project has a record of in the host.
package autojoin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/controller/events"
	"github.com/flotilla-dev/flotilla/pkg/controller/workers"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	workerCount = 4
	// byPlace and bySource index members by where their source is, and by which it is.
	byPlace  = "place"
	bySource = "source"

	fieldManager = "flotilla-source"
	// retryInterval is how soon a source that could not be given a member is tried again.
	retryInterval = 30 * time.Second
)

// Options are the controller's connections.
type Options struct {
	Config   *source.Config
	Host     *member.Client
	API      federation.MemberClusterInterface
	Members  hubinformers.MemberClusterInformer
	Recorder record.EventRecorder
	Watchdog *watchdog.Watchdog
}

type collectionKey struct {
	kind      source.Kind
	namespace string
}

// Controller is safe for concurrent use once it runs.
type Controller struct {
	Options
	collections map[collectionKey]*collection
	queue       workqueue.TypedDelayingInterface[v1alpha1.Source]
	// rerouted is told of each member whose source may have changed.
	rerouted func(member string)
}

// New returns a controller that is watched until ctx ends.
func New(ctx context.Context, options Options) (*Controller, error) {
	c := &Controller{
		Options:     options,
		collections: map[collectionKey]*collection{},
		queue:       workqueue.NewTypedDelayingQueue[v1alpha1.Source](),
	}
	for _, place := range options.Config.Places {
		c.addCollections(place)
	}
	index := func(key func(v1alpha1.Source) string) cache.IndexFunc {
		return func(object any) ([]string, error) {
			if from := object.(*v1alpha1.MemberCluster).Spec.Source; from != nil {
				return []string{key(*from)}, nil
			}
			return nil, nil
		}
	}
	informer := options.Members.Informer()
	loop := c.Watchdog.Watch(ctx, "the handler of sourced members")
	_, handlerErr := informer.AddEventHandler(events.On(loop, c.memberChanged))
	indexErr := informer.AddIndexers(cache.Indexers{bySource: index(source.Describe), byPlace: index(placeOf)})
	if err := errors.Join(handlerErr, indexErr); err != nil {
		return nil, fmt.Errorf("watching for the controller of sources: %w", err)
	}
	return c, nil
}

func (c *Controller) memberChanged(before, after *v1alpha1.MemberCluster) {
	for _, m := range []*v1alpha1.MemberCluster{before, after} {
		if m != nil && m.Spec.Source != nil && c.Config.Lists(*m.Spec.Source) {
			c.queue.Add(*m.Spec.Source)
		}
	}
}

func placeOf(from v1alpha1.Source) string { return string(from.Kind) + " " + from.Namespace }

// addCollections adds a collection for a place's sources, and one for their credentials if those are other objects.
func (c *Controller) addCollections(place source.Place) {
	all := v1alpha1.Source{Kind: place.Kind, Namespace: place.Namespace}
	credentials, suffix := source.CredentialOf(all)
	for kind, suffix := range map[source.Kind]string{credentials: suffix, source.KindOf(place.Kind): ""} {
		c.collections[collectionKey{kind, place.Namespace}] = &collection{
			kind:      kind,
			namespace: place.Namespace,
			wanted:    func(name string) bool { return strings.HasSuffix(name, suffix) },
			changed: func(name string) {
				if name != "" {
					name = strings.TrimSuffix(name, suffix)
					c.queue.Add(v1alpha1.Source{Kind: place.Kind, Namespace: place.Namespace, Name: name})
					return
				}
				for _, name := range c.collections[collectionKey{source.KindOf(place.Kind), place.Namespace}].names() {
					c.queue.Add(v1alpha1.Source{Kind: place.Kind, Namespace: place.Namespace, Name: name})
				}
				for _, m := range c.indexed(byPlace, placeOf(all)) {
					c.queue.Add(*m.Spec.Source)
				}
			},
		}
	}
}

func (c *Controller) indexed(index, key string) (members []*v1alpha1.MemberCluster) {
	objects, _ := c.Members.Informer().GetIndexer().ByIndex(index, key) // The index exists.
	for _, object := range objects {
		members = append(members, object.(*v1alpha1.MemberCluster))
	}
	return members
}

// Read is a source.Reader for the places that the flags list.
func (c *Controller) Read(kind source.Kind, namespace, name string) (string, error) {
	return c.collections[collectionKey{kind, namespace}].read(name)
}

// Run works until ctx ends. It tells rerouted of each member whose source may have changed.
func (c *Controller) Run(ctx context.Context, rerouted func(member string)) {
	c.rerouted = rerouted
	var running sync.WaitGroup
	defer running.Wait()
	for _, collection := range c.collections {
		running.Go(func() { collection.follow(ctx, c.Host) })
	}
	workers.Run(ctx, c.Watchdog, "source", c.queue, workerCount, c.reconcile)
}

func (c *Controller) reconcile(ctx context.Context, from v1alpha1.Source) (err error) {
	object, readErr := c.Read(source.KindOf(from.Kind), from.Namespace, from.Name)
	members := c.indexed(bySource, source.Describe(from))
	if object != "" && len(members) == 0 {
		return c.create(ctx, from, object)
	}
	// The member of a source that can no longer be trusted is treated like that of one that is gone.
	usable := object != "" && source.Distrust(from, object) == nil
	for _, m := range members {
		c.rerouted(m.Name)
		switch {
		case readErr != nil || m.DeletionTimestamp != nil:
		case usable:
			if labelled := source.WithLabels(m, object); !equality.Semantic.DeepEqual(labelled, m) {
				_, err = c.API.Update(ctx, labelled, metav1.UpdateOptions{FieldManager: fieldManager})
			}
		case !source.Edited(m):
			// The member's deletion policy is Orphan in this version, so no other version may be deleted.
			err = c.API.Delete(ctx, m.Name, *metav1.NewRVDeletionPrecondition(m.ResourceVersion))
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// create gives a source its member, or an Event that says why it has none.
func (c *Controller) create(ctx context.Context, from v1alpha1.Source, object string) error {
	m, err := source.NewMember(from, object)
	if err != nil {
		c.refuse(from, object, err)
		return nil
	}
	if _, err := c.Members.Lister().Get(m.Name); err == nil {
		c.refuse(from, object, fmt.Errorf("the name %s is that of another member", m.Name))
		return nil
	}
	_, err = c.API.Create(ctx, m, metav1.CreateOptions{FieldManager: fieldManager})
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		c.refuse(from, object, err)
		return nil
	}
	// Any other error has the source looked at again. That includes a name that the cache did not have yet.
	return err
}

// refuse records an Event that says why a source has no member, and has the source tried again later.
func (c *Controller) refuse(from v1alpha1.Source, object string, cause error) {
	c.queue.AddAfter(from, retryInterval)
	reference := &corev1.ObjectReference{
		APIVersion: gjson.Get(object, "apiVersion").Str,
		Kind:       string(from.Kind),
		Namespace:  from.Namespace,
		Name:       from.Name,
		UID:        types.UID(gjson.Get(object, "metadata.uid").Str),
	}
	c.Recorder.Eventf(reference, corev1.EventTypeWarning, "NotJoined", "Flotilla has no member for it: %v", cause)
}
