// Package bundle is the controller of Bundles and ClusterBundles. It gathers what
// is known, lets package plan decide, stores the decision and hands it to the members' queues.
package bundle

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/dispatch"
	"github.com/flotilla-dev/flotilla/pkg/fairqueue"
	"github.com/flotilla-dev/flotilla/pkg/host"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
)

const (
	decisionWorkers = 16
	reportWorkers   = 4
)

// Options are the controller's connections.
type Options struct {
	HubName     string
	Hub         clientset.Interface
	HubMetadata metadata.Interface
	Host        kubernetes.Interface
	HostObjects *member.Client
	Informers   hubinformers.Interface
	Revisions   metadatainformer.SharedInformerFactory
	Namespaces  coreinformers.NamespaceInformer
	Recorder    record.EventRecorder
	Planner     *Planner
	// ProbeInterval is how long it can take to learn that a member is gone.
	ProbeInterval time.Duration
}

// Controller reconciles Bundles and ClusterBundles.
type Controller struct {
	Options
	catalog    *catalog
	catchUp    *catchUp
	fleet      *fleet
	revisions  *revisions
	answers    *answers
	follower   *host.Follower
	dispatcher *dispatch.Dispatcher
	synced     []cache.InformerSynced
	started    time.Time

	// decisions holds the Bundles whose inputs changed, and reports those that only
	// have news to tell. They are apart so that telling never delays delivering.
	decisions, reports workqueue.TypedDelayingInterface[manifest.Owner]
	turns              turns
	backoff            workqueue.TypedRateLimiter[manifest.Owner]
	// goodNews paces the Events that only say that all is well.
	goodNews *rate.Limiter
}

// New returns a controller whose background work ends with ctx.
func New(ctx context.Context, options Options) (*Controller, error) {
	c := &Controller{
		Options: options, catalog: newCatalog(), started: time.Now(),
		backoff:  workqueue.NewTypedItemExponentialFailureRateLimiter[manifest.Owner](20*time.Millisecond, 10*time.Second),
		goodNews: rate.NewLimiter(2, 50),
	}
	c.decisions, c.reports = fairqueue.New("bundle_decisions", c.catalog.atRest), fairqueue.New("bundle_reports", c.catalog.atRest)
	c.catchUp = &catchUp{clusterBundles: options.HubMetadata.Resource(resourceOf(manifest.Owner{})), catalog: c.catalog}
	c.dispatcher = dispatch.New(c)
	c.follower = host.NewFollower(ctx, options.HostObjects, c.decisions.Add)
	c.answers = newAnswers(c.dispatcher, c.decisions.Add)
	c.fleet = &fleet{
		members: options.Informers.MemberClusters().Lister(), changedIn: map[string]uint64{},
		watchingSince: c.started, blackoutOver: c.enqueueFailovers,
	}
	var err error
	if c.revisions, err = newRevisions(options); err != nil {
		return nil, err
	}
	return c, c.watch()
}

// Dispatcher returns the dispatcher that carries out the controller's plans.
func (c *Controller) Dispatcher() *dispatch.Dispatcher { return c.dispatcher }

// WaitForCaches returns true once the controller has seen everything that exists.
func (c *Controller) WaitForCaches(ctx context.Context) bool {
	return cache.WaitForCacheSync(ctx.Done(), c.synced...)
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.Planner.running.Store(c)
	defer c.Planner.running.Store(nil)
	var workers sync.WaitGroup
	for queue, count := range map[workqueue.TypedDelayingInterface[manifest.Owner]]int{c.decisions: decisionWorkers, c.reports: reportWorkers} {
		context.AfterFunc(ctx, queue.ShutDown)
		for range count {
			workers.Go(func() { c.work(ctx, queue) })
		}
	}
	wait.Until(func() { metrics.MemberQueueDepth.Set(float64(c.dispatcher.Depth())) }, time.Second, ctx.Done())
	workers.Wait()
}

func (c *Controller) work(ctx context.Context, queue workqueue.TypedDelayingInterface[manifest.Owner]) {
	defer utilruntime.HandleCrashWithContext(ctx)
	for {
		owner, closed := queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if queue == c.reports {
			c.dispatcher.AwaitLull()
		}
		if err := c.reconcile(ctx, owner, queue == c.reports); err == nil {
			c.backoff.Forget(owner)
		} else {
			if !apierrors.IsConflict(err) && !errors.Is(err, context.Canceled) {
				klog.ErrorS(err, "Reconciling failed and will be retried", "bundle", owner)
			}
			queue.AddAfter(owner, c.backoff.When(owner))
		}
		queue.Done(owner)
	}
}

// Progressed implements dispatch.Bundles. Deciding takes time in proportion to
// the number of members, so the more there are, the longer their news is gathered.
func (c *Controller) Progressed(owner manifest.Owner, outstanding, members int) {
	delay := time.Duration(members) * time.Millisecond
	if outstanding > 0 {
		delay += progressInterval
	}
	c.reports.AddAfter(owner, delay)
}

// Knows reports whether the hub has the Bundle.
func (c *Controller) Knows(owner manifest.Owner) bool { return c.catalog.bundle(owner) != nil }

// Using returns the Bundles that have the member in their inventory.
func (c *Controller) Using(member string) []manifest.Owner { return c.catalog.using(member) }
