// Package membercluster is the controller of MemberClusters. It tells each member's worker how to
// reach the member, puts what the worker finds in status, and accepts the cluster once that is stored.
package membercluster

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/controller/events"
	"github.com/flotilla-dev/flotilla/pkg/controller/workers"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	"github.com/flotilla-dev/flotilla/pkg/worker"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	workerCount = 16

	bySecret = "secret"
	byID     = "id"
)

// Bundles is what the controller needs to know of the hub's Bundles.
type Bundles interface {
	// Knows reports whether the hub has the Bundle.
	Knows(manifest.Owner) bool
	// Using returns the Bundles that may have objects in a member.
	Using(member string) []manifest.Owner
}

// Options are the controller's connections.
type Options struct {
	Hub     clientset.Interface
	Host    kubernetes.Interface
	Members hubinformers.MemberClusterInformer
	// Secrets are those of the server's own namespace.
	Secrets       coreinformers.SecretInformer
	Sources       source.Reader
	Connection    member.Options
	Dispatcher    *worker.Dispatcher
	Bundles       Bundles
	Recorder      record.EventRecorder
	ProbeInterval time.Duration
	Watchdog      *watchdog.Watchdog
}

// Controller reconciles MemberClusters. It sends no request to any member, except to leave it.
type Controller struct {
	Options
	synced []cache.InformerSynced
	queue  workqueue.TypedDelayingInterface[string]

	// began is when the controller began to run.
	began time.Time

	mu      sync.Mutex
	members map[string]*memberState
	// serials counts the serials of settings that were sent, over all members.
	serials uint64
	// claims maps the ID of a cluster to the member that has it, ahead of that member's status.
	claims map[string]string
}

// New returns a controller that is watched until ctx ends.
func New(ctx context.Context, options Options) (*Controller, error) {
	c := &Controller{
		Options: options,
		queue:   workqueue.NewTypedDelayingQueue[string](),
		members: map[string]*memberState{},
		claims:  map[string]string{},
	}
	index := func(key func(*v1alpha1.MemberCluster) string) cache.IndexFunc {
		return func(object any) ([]string, error) {
			return []string{key(object.(*v1alpha1.MemberCluster))}, nil
		}
	}
	err := options.Members.Informer().AddIndexers(cache.Indexers{
		bySecret: index(func(mc *v1alpha1.MemberCluster) string { return mc.Spec.KubeconfigSecretRef.Name }),
		byID:     index(func(mc *v1alpha1.MemberCluster) string { return mc.Status.ID }),
	})
	if err != nil {
		return nil, fmt.Errorf("indexing members: %w", err)
	}
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		options.Members.Informer(): events.On(c.Watchdog.Watch(ctx, "the handler of MemberClusters"), c.memberChanged),
		options.Secrets.Informer(): events.On(c.Watchdog.Watch(ctx, "the handler of Secrets"), c.secretChanged),
	} {
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return nil, fmt.Errorf("watching for the MemberCluster controller: %w", err)
		}
		c.synced = append(c.synced, registration.HasSynced)
	}
	return c, nil
}

// Synced returns the functions that say whether the controller has seen everything that exists.
func (c *Controller) Synced() []cache.InformerSynced { return c.synced }

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.began = time.Now()
	workers.Run(ctx, c.Watchdog, "member", c.queue, workerCount, c.reconcile)
}

// Reroute has the controller look again at how a member is reached.
func (c *Controller) Reroute(name string) { c.queue.Add(name) }

func (c *Controller) memberChanged(before, after *v1alpha1.MemberCluster) {
	if before != nil {
		metrics.Members.WithLabelValues(strconv.FormatBool(isReady(before))).Dec()
	}
	if after != nil {
		metrics.Members.WithLabelValues(strconv.FormatBool(isReady(after))).Inc()
	}
	metrics.Move(metrics.MemberState, stateLabels(before), stateLabels(after))
	name := cmp.Or(after, before).Name
	// A pause takes effect at once, without waiting in the queue.
	c.Dispatcher.Pause(name, after != nil && after.Spec.Paused)
	c.queue.Add(name)
}

// stateLabels returns the labels of a member's series in metrics.MemberState, or nil for nil.
func stateLabels(cluster *v1alpha1.MemberCluster) []string {
	switch {
	case cluster == nil:
		return nil
	case cluster.Spec.Maintenance:
		return []string{cluster.Name, "maintenance"}
	case isReady(cluster):
		return []string{cluster.Name, "ready"}
	}
	return []string{cluster.Name, "not_ready"}
}

func (c *Controller) secretChanged(before, after *corev1.Secret) {
	for _, name := range c.indexed(bySecret, cmp.Or(after, before).Name) {
		c.queue.Add(name)
	}
}

func (c *Controller) indexed(index, key string) []string {
	names, _ := c.Members.Informer().GetIndexer().IndexKeys(index, key) // The index exists.
	return names
}
