package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/controller/autojoin"
	"github.com/flotilla-dev/flotilla/pkg/controller/bundle"
	"github.com/flotilla-dev/flotilla/pkg/controller/commitstatus"
	"github.com/flotilla-dev/flotilla/pkg/controller/membercluster"
	"github.com/flotilla-dev/flotilla/pkg/controller/notifier"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/hub/fleetview"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/storage/highwater"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	"github.com/flotilla-dev/flotilla/pkg/worker"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Config is what the controllers need of the server.
type Config struct {
	hub.Config
	// ProbeInterval is how often each member is asked whether it is there.
	ProbeInterval time.Duration
	// SettleTime is how long pods with no readiness probe must run before they count as Ready.
	SettleTime time.Duration
	// View is where the Bundle controller publishes what it knows of the members.
	View     *fleetview.View
	Usage    *quota.Ledger
	Mark     *highwater.Mark
	Watchdog *watchdog.Watchdog
	// Encryption is that of Bundles at rest, or nil. It is for what the controllers keep in etcd themselves.
	Encryption value.Transformer
}

// Run runs the controllers until ctx ends. Nothing is decided before every cache is full.
func Run(ctx context.Context, c Config) error {
	clients, err := c.Clients()
	if err != nil {
		return err
	}
	defer clients.HostObjects.Close()
	// A replica that loses its Lease no longer speaks for the fleet.
	defer metrics.ResetGauges()
	name, namespace := c.Members.Hub, c.Members.HubNamespace
	unloaded := bundle.NewUnloaded(c.Usage.Crowded)
	api := hubinformers.NewSharedInformerFactoryWithOptions(clients.Hub, 0,
		hubinformers.WithTransform(func(object any) (any, error) {
			if namespaced, ok := object.(*v1alpha1.Bundle); ok {
				unloaded.Unload(namespaced)
			}
			return compact(object)
		}))
	revisions := metadatainformer.NewSharedInformerFactoryWithOptions(clients.HubMetadata,
		0, metadatainformer.WithTransform(dropManagedFields))
	// Only informers of namespaced kinds are confined to the namespace.
	host := informers.NewSharedInformerFactoryWithOptions(clients.Host, 0, informers.WithNamespace(namespace),
		informers.WithTransform(dropManagedFields))
	recorder := newRecorder(ctx, clients.Host)
	dispatcher := worker.New(ctx, worker.Options{
		Connection: c.Members, ProbeInterval: c.ProbeInterval, SettleTime: c.SettleTime, Turns: c.Turns,
		Charts: c.Charts, DeliveredObjects: c.Usage.Limits().DeliveredObjects,
	})

	directory := &call.Directory{
		API:          clients.Hub.FederationV1alpha1().Integrations(),
		Integrations: api.Federation().V1alpha1().Integrations().Lister(),
		Secrets:      host.Core().V1().Secrets().Lister().Secrets(namespace),
		Namespaces:   host.Core().V1().Namespaces().Lister(),
	}
	bundles, err := bundle.New(ctx, bundle.Options{
		Clients: clients, HubName: name, Namespace: namespace, Charts: c.Charts,
		Informers: api.Federation().V1alpha1(), Revisions: revisions, Namespaces: host.Core().V1().Namespaces(),
		Secrets: host.Core().V1().Secrets(), Directory: directory,
		Dispatcher: dispatcher, Recorder: recorder, ProbeInterval: c.ProbeInterval,
		View: c.View, Unloaded: unloaded, Usage: c.Usage, Turns: c.Turns, Watchdog: c.Watchdog,
	})
	if err != nil {
		return err
	}
	sourced, err := autojoin.New(ctx, autojoin.Options{
		Config: c.Members.Sources, Host: clients.HostObjects, API: clients.Hub.FederationV1alpha1().MemberClusters(),
		Members: api.Federation().V1alpha1().MemberClusters(), Recorder: recorder, Watchdog: c.Watchdog,
	})
	if err != nil {
		return err
	}
	members, err := membercluster.New(ctx, membercluster.Options{
		Hub: clients.Hub, Host: clients.Host, Members: api.Federation().V1alpha1().MemberClusters(),
		Secrets: host.Core().V1().Secrets(), Sources: sourced.Read, Connection: c.Members,
		Dispatcher: dispatcher, Bundles: bundles, Recorder: recorder,
		ProbeInterval: c.ProbeInterval, Watchdog: c.Watchdog,
	})
	if err != nil {
		return err
	}

	raiseMark, err := raiseOnChange(c.Mark, api.Federation().V1alpha1().Bundles().Informer(),
		api.Federation().V1alpha1().ClusterBundles().Informer())
	if err != nil {
		return err
	}
	if c.Usage.Wait(ctx) != nil || guardAgainstRewind(ctx, c.Mark, clients) != nil {
		return nil
	}
	api.Start(ctx.Done())
	revisions.Start(ctx.Done())
	host.Start(ctx.Done())
	defer api.Shutdown()
	directorySynced := []cache.InformerSynced{
		api.Federation().V1alpha1().Integrations().Informer().HasSynced,
		host.Core().V1().Namespaces().Informer().HasSynced,
	}
	if awaitSynced(ctx, slices.Concat(bundles.Synced(), members.Synced(), directorySynced)) != nil {
		return nil
	}
	notices, err := notifier.Start(ctx, notifier.Options{
		HubName: name, Directory: directory, Informers: api.Federation().V1alpha1(),
		Recorder: recorder, Watchdog: c.Watchdog, Clock: clock.RealClock{},
		Etcd: c.Mark.Etcd, Prefix: c.Mark.Prefix + "notifications/",
		Encryption: c.Encryption, MayWrite: c.Members.MayWrite,
	})
	if err != nil {
		// It fails only once ctx has ended.
		return nil
	}
	marker, err := commitstatus.New(ctx, commitstatus.Options{
		HubName: name, Directory: directory, Informers: api.Federation().V1alpha1(),
		Watchdog: c.Watchdog, Clock: clock.RealClock{}, MayWrite: c.Members.MayWrite,
	})
	if err != nil {
		return err
	}
	klog.InfoS("Controllers are running", "hub", name)
	var running sync.WaitGroup
	defer notices.Wait()
	defer running.Wait()
	running.Go(func() { bundles.Run(ctx) })
	running.Go(func() { members.Run(ctx) })
	running.Go(func() { marker.Run(ctx) })
	running.Go(func() { sourced.Run(ctx, members.Reroute) })
	defer c.Members.Tunnels.Listen(func(t *tunnel.Tunnel) { dispatcher.Reconnect(t.Member) })()
	running.Go(func() { raiseMark(ctx) })
	pings, reader := c.Watchdog.Watch(ctx, "the dispatcher"), c.Watchdog.Watch(ctx, "the reader of reports")
	go wait.UntilWithContext(ctx, func(context.Context) {
		pings.Busy()
		dispatcher.Ping()
		pings.Idle()
	}, time.Minute)
	for {
		select {
		case report := <-dispatcher.Reports():
			reader.Busy()
			// The Bundle controller goes first, so that it knows of strays before a member's
			// status says that the search is over.
			bundles.Receive(report)
			members.Receive(report)
			reader.Idle()
		case <-ctx.Done():
			return nil
		}
	}
}

// awaitSynced is cache.WaitForCacheSync, which looks only ten times a second while changes wait for it.
func awaitSynced(ctx context.Context, informers []cache.InformerSynced) error {
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(informers, func(synced cache.InformerSynced) bool { return !synced() }), nil
	})
}

// compact makes the cached copy of a Bundle smaller. As decoded, its status has spare
// capacity in the inventory, a copy of the same few words in every entry, and each member's name twice.
func compact(object any) (any, error) {
	var status *v1alpha1.BundleStatus
	switch bundle := object.(type) {
	case *v1alpha1.Bundle:
		status = &bundle.Status
	case *v1alpha1.ClusterBundle:
		status = &bundle.Status
	default:
		return dropManagedFields(object)
	}
	status.Inventory.Clusters = slices.Clone(status.Inventory.Clusters)
	states := map[v1alpha1.ClusterState]v1alpha1.ClusterState{}
	placements := map[v1alpha1.PlacementState]v1alpha1.PlacementState{}
	inventory := status.Inventory.Clusters
	for i := range status.Clusters {
		entry := &status.Clusters[i]
		entry.State, entry.Placement = shared(states, entry.State), shared(placements, entry.Placement)
		// Both lists are sorted, and the inventory is among the entries.
		if len(inventory) > 0 && inventory[0] == entry.Name {
			inventory[0], inventory = entry.Name, inventory[1:]
		}
	}
	return dropManagedFields(object)
}

// shared returns the first copy of a word that it was given.
func shared[T ~string](seen map[T]T, word T) T {
	if first, ok := seen[word]; ok {
		return first
	}
	seen[word] = word
	return word
}

func dropManagedFields(object any) (any, error) {
	if accessor, err := meta.Accessor(object); err == nil {
		accessor.SetManagedFields(nil)
	}
	return object, nil
}

func newRecorder(ctx context.Context, host kubernetes.Interface) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// Each reason has an allowance of its own, so that a long prune cannot crowd out a warning.
		SpamKeyFunc: func(event *corev1.Event) string { return string(event.InvolvedObject.UID) + event.Reason },
		QPS:         1.0 / 10,
	}))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: host.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "flotilla"})
}
