// Package bundle is the controller of Bundles and ClusterBundles. It gathers what is known, lets
// package plan decide, stores the decision and sends the assignments down to the members' workers.
// Their reports lead to the next decision, and a separate writer puts what they found in status.
package bundle

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/artifact/fetchers"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/controller/background"
	"github.com/flotilla-dev/flotilla/pkg/controller/follow"
	"github.com/flotilla-dev/flotilla/pkg/controller/resolve"
	"github.com/flotilla-dev/flotilla/pkg/controller/revisions"
	"github.com/flotilla-dev/flotilla/pkg/controller/sampler"
	"github.com/flotilla-dev/flotilla/pkg/controller/workers"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/fairness/fairqueue"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/hub/fleetview"
	"github.com/flotilla-dev/flotilla/pkg/hub/fromhost"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	"github.com/flotilla-dev/flotilla/pkg/worker"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// One namespace may occupy only a share of the workers: so many with changes, and
// routineShare more with Bundles that are at rest.
const (
	decisionWorkers, decisionShare = 32, 8
	statusWorkers, statusShare     = 16, 4
	routineShare                   = 2
)

// Options are the controller's connections.
type Options struct {
	hub.Clients
	// HubName marks the hub's objects, and Namespace is the server's own in the host.
	HubName, Namespace string
	Charts             *sandbox.Runner
	Informers          hubinformers.Interface
	Revisions          metadatainformer.SharedInformerFactory
	Namespaces         coreinformers.NamespaceInformer
	// Secrets are those of the server's own namespace.
	Secrets    coreinformers.SecretInformer
	Directory  *call.Directory
	Dispatcher *worker.Dispatcher
	Recorder   record.EventRecorder
	// View is where the controller publishes what it knows of the members.
	View *fleetview.View
	// Unloaded knows the Bundles whose manifests the informer has left out.
	Unloaded *Unloaded
	// ProbeInterval is how long it can take to learn that a member is gone.
	ProbeInterval time.Duration
	Usage         *quota.Ledger
	Turns         *budget.Gate
	Watchdog      *watchdog.Watchdog
}

// Controller reconciles Bundles and ClusterBundles.
type Controller struct {
	Options
	jobs       background.Runner
	resolver   *resolve.Resolver
	sources    *follow.Follower
	onDemand   *sources.OnDemand
	cache      *bundleCache
	fleet      *fleet
	revisions  *revisions.Keeper
	follower   *fromhost.Follower
	digestKey  *fromhost.Key
	deliveries *deliveries
	answers    *answers
	claims     *claims
	searches   *searches
	backlog    *backlog
	limits     *limits
	sampler    *sampler.Sampler
	synced     []cache.InformerSynced
	// running is true once the caches are full.
	running atomic.Bool

	// decisions holds the Bundles whose inputs changed, and statuses those whose last
	// decision has something left to store.
	decisions, statuses workqueue.TypedDelayingInterface[manifest.Owner]
	// progress holds the Bundles that have good news from some members, and wait for others.
	progress workqueue.TypedDelayingInterface[manifest.Owner]
	// readyEvents paces the Events that only say that all is well.
	readyEvents *rate.Limiter
}

// New returns a controller whose background work ends with ctx.
func New(ctx context.Context, options Options) (*Controller, error) {
	// The view may have what the controller of an earlier term knew.
	options.View.Update(func(s *fleetview.State) { *s = fleetview.State{} })
	c := &Controller{
		Options: options, cache: newBundleCache(), fleet: newFleet(options.View),
		deliveries: newDeliveries(), answers: newAnswers(), claims: newClaims(), searches: newSearches(),
		progress: workqueue.NewTypedDelayingQueue[manifest.Owner](), readyEvents: rate.NewLimiter(2, 50),
		limits: newLimits(options.Usage.Limits(), options.Turns),
	}
	c.cache.unloaded = options.Unloaded
	c.deliveries.view = options.View
	c.searches.view = options.View
	// The names are labels of released metrics.
	c.decisions = fairqueue.NewTyped("bundle_decisions", c.lanes(decisionShare))
	c.statuses = fairqueue.NewTyped("bundle_reports", c.lanes(statusShare))
	c.jobs = background.Runner{Life: ctx, Clock: clock.RealClock{}, Wake: c.decisions.AddAfter}
	api := options.Hub.FederationV1alpha1()
	fetcher := fetchers.New(api.Integrations(), options.Host.CoreV1(), options.Namespace, true)
	reader := sources.NewReader(options.Charts, fetcher)
	c.onDemand = sources.NewOnDemand(reader, c.liveDirectory(), clock.RealClock{})
	c.sources = follow.New(follow.Options{
		Life: ctx, Reader: reader, Clock: clock.RealClock{},
		Memory: c.limits.Decoded, Wake: c.wakeFollower, Moved: c.followersMoved,
		Report: func(integration string, failure error) { c.reportIntegration(ctx, integration, failure) },
	})
	c.resolver = resolve.New(resolve.Options{
		Fetcher:   fetcher,
		Built:     c.sources.Data,
		Parts:     api.ChartParts(),
		PartNames: options.HubMetadata.Resource(v1alpha1.SchemeGroupVersion.WithResource("chartparts")),
		Admit:     c.admitArtifact, Jobs: c.jobs, Clock: clock.RealClock{},
	})
	c.sources.FetchChart = c.resolver.Fetch
	c.backlog = newBacklog(options.HubMetadata.Resource(hub.ResourceOf(manifest.Owner{})), c.cache)
	c.backlog.lagging = c.sources.Lagging
	c.follower = fromhost.NewFollower(ctx, options.HostObjects, c.limits.Decoded/4, c.decisions.Add)
	c.digestKey = &fromhost.Key{Secrets: options.Host.CoreV1().Secrets(options.Namespace)}
	c.sampler = sampler.New(sampler.Options{
		Directory: options.Directory, Turns: options.Turns, Member: c.fleet.member, News: c.decisions.Add,
	})
	var err error
	c.revisions, err = revisions.New(options.Clients, options.Revisions, options.Usage)
	if err != nil {
		return nil, err
	}
	return c, c.watch(ctx)
}

// lanes gives each namespace a lane with a share for its changes, and another for its Bundles that are at rest.
func (c *Controller) lanes(share int) func(manifest.Owner) fairqueue.Lane {
	return func(owner manifest.Owner) fairqueue.Lane {
		if c.cache.atRest(owner) {
			return fairqueue.Lane{Namespace: owner.Namespace, Routine: true, Share: routineShare}
		}
		return fairqueue.Lane{Namespace: owner.Namespace, Share: share}
	}
}

// Synced returns the functions that say whether the controller has seen everything that exists.
func (c *Controller) Synced() []cache.InformerSynced { return c.synced }

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.View.Update(func(s *fleetview.State) {
		s.Namespaces = c.Namespaces.Lister()
		s.MinFailover = c.minFailover()
	})
	defer c.View.Update(func(s *fleetview.State) { s.Namespaces = nil })
	c.running.Store(true)
	c.checkStoredRevisions()
	var running sync.WaitGroup
	running.Go(func() { workers.Run(ctx, c.Watchdog, "bundle", c.decisions, decisionWorkers, c.reconcile) })
	running.Go(func() { workers.Run(ctx, c.Watchdog, "bundle", c.statuses, statusWorkers, c.writeStatus) })
	running.Go(func() { workers.Run(ctx, c.Watchdog, "bundle", c.progress, 1, c.showProgress) })
	running.Go(func() { c.sampler.Run(ctx, c.Watchdog) })
	running.Go(func() { c.publishBacklogs(ctx) })
	running.Go(func() { wait.UntilWithContext(ctx, c.collectArtifacts, resolve.CollectEvery) })
	running.Wait()
}

// collectArtifacts deletes those that no Bundle needs.
func (c *Controller) collectArtifacts(ctx context.Context) {
	pinned, complete := c.cache.pinned()
	if !complete {
		return
	}
	if err := c.resolver.Collect(ctx, pinned); err != nil && ctx.Err() == nil {
		klog.ErrorS(err, "Artifacts that are no longer needed stay for now")
	}
}

// Knows reports whether the hub has the Bundle.
func (c *Controller) Knows(owner manifest.Owner) bool { return c.cache.bundle(owner) != nil }

// Using returns the Bundles that have the member in their inventory.
func (c *Controller) Using(member string) []manifest.Owner { return c.cache.using(member) }
