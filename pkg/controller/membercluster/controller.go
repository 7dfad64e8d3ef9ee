// Package membercluster is the controller of MemberClusters. It keeps a checked
// connection to each member and tells in status what it finds.
package membercluster

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/flotilla-dev/flotilla/pkg/controller/events"
	"github.com/flotilla-dev/flotilla/pkg/dispatch"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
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
	Dispatcher    *dispatch.Dispatcher
	Bundles       Bundles
	Recorder      record.EventRecorder
	Connection    member.Options
	AllowExec     []string
	ProbeInterval time.Duration
}

// Controller runs a keeper for each member. A pool of workers would let a few
// members that never answer delay the probes of all the others.
type Controller struct {
	Options
	synced []cache.InformerSynced

	mu sync.Mutex
	// life is nil until Run is called.
	life    context.Context
	keepers map[string]*keeper
	running sync.WaitGroup
	// claims maps the ID of a cluster to the member that has it, ahead of that member's status.
	claims map[string]string
}

// New returns a controller.
func New(options Options) (*Controller, error) {
	c := &Controller{Options: options, keepers: map[string]*keeper{}, claims: map[string]string{}}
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
		options.Members.Informer(): events.On(c.memberChanged),
		options.Secrets.Informer(): events.On(c.secretChanged),
	} {
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return nil, fmt.Errorf("watching for the MemberCluster controller: %w", err)
		}
		c.synced = append(c.synced, registration.HasSynced)
	}
	return c, nil
}

// WaitForCaches returns true once the controller has seen everything that exists.
func (c *Controller) WaitForCaches(ctx context.Context) bool {
	return cache.WaitForCacheSync(ctx.Done(), c.synced...)
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.mu.Lock()
	c.life = ctx
	c.mu.Unlock()
	clusters, _ := c.Members.Lister().List(labels.Everything()) // A lister does not fail.
	for _, cluster := range clusters {
		c.wake(cluster.Name)
	}
	<-ctx.Done()
	c.mu.Lock()
	c.life = nil
	c.mu.Unlock()
	c.running.Wait()
}

func (c *Controller) memberChanged(before, after *v1alpha1.MemberCluster) {
	for i, cluster := range []*v1alpha1.MemberCluster{before, after} {
		if cluster != nil {
			ready := meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady)
			metrics.Members.WithLabelValues(strconv.FormatBool(ready)).Add(float64(2*i - 1))
		}
	}
	switch {
	case after == nil:
		c.wake(before.Name)
	case before == nil || before.UID != after.UID || before.Generation != after.Generation || before.Status.ID != "" && after.Status.ID == "":
		c.wake(after.Name)
	}
}

func (c *Controller) secretChanged(before, after *corev1.Secret) {
	if after == nil {
		after = before
	}
	for _, name := range c.indexed(bySecret, after.Name) {
		c.wake(name)
	}
}

func (c *Controller) indexed(index, key string) []string {
	names, _ := c.Members.Informer().GetIndexer().IndexKeys(index, key) // The index exists.
	return names
}

// wake makes a member's keeper look at it now, and starts one if there is none.
func (c *Controller) wake(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.keepers[name]; k != nil {
		signal(k.changed)
	} else if ctx := c.life; ctx != nil {
		k = &keeper{Controller: c, name: name, changed: make(chan struct{}, 1), troubled: make(chan struct{}, 1)}
		c.keepers[name] = k
		c.running.Go(func() { k.run(ctx) })
	}
}

// member returns a keeper's MemberCluster. If there is none, the keeper is retired.
func (c *Controller) member(k *keeper) *v1alpha1.MemberCluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	cluster, err := c.Members.Lister().Get(k.name)
	if err != nil {
		k.disconnect()
		c.release(k)
		delete(c.keepers, k.name)
		return nil
	}
	return cluster
}

// claim reserves a cluster for a member. It returns the name of another member that has it already.
func (c *Controller) claim(k *keeper, cluster *v1alpha1.MemberCluster, id string) (holder string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if holder := c.claims[id]; holder != "" && holder != k.name {
		return holder
	}
	for _, name := range c.indexed(byID, id) {
		if name != k.name && cluster.Status.ID != id {
			return name
		}
	}
	c.release(k)
	c.claims[id], k.claimed = k.name, id
	return ""
}

func (c *Controller) release(k *keeper) {
	delete(c.claims, k.claimed)
	k.claimed = ""
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
