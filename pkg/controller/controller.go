// Package controller runs the controllers that keep members as their Bundles declare.
package controller

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/controller/bundle"
	"github.com/flotilla-dev/flotilla/pkg/controller/membercluster"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers"
)

// hostInflight caps concurrent reads of host objects.
const hostInflight = 16

// Config is what the controllers need of the server.
type Config struct {
	// Hub reaches the server's own API, and Host the cluster that it is registered with.
	Hub, Host *rest.Config
	// HubName tells this hub's objects from another's, and Namespace is its own in the host.
	HubName, Namespace string
	// MemberInflight caps concurrent requests to each member.
	MemberInflight int
	// ProbeInterval is how often each member is asked whether it is there.
	ProbeInterval time.Duration
	// AllowExec lists the credential plugins that a member's kubeconfig may run.
	AllowExec []string
	// Planner answers for the Bundle controller while it runs.
	Planner *bundle.Planner
}

// Clients are the connections to the hub and the host.
type Clients struct {
	Hub  clientset.Interface
	Host kubernetes.Interface
	// HostObjects reads host objects of any kind.
	HostObjects *member.Client
}

// Clients connects to the hub and the host.
func (c Config) Clients() (clients Clients, err error) {
	if clients.Hub, err = clientset.NewForConfig(unthrottled(c.Hub)); err != nil {
		return Clients{}, fmt.Errorf("connecting to the hub: %w", err)
	}
	if clients.Host, err = kubernetes.NewForConfig(unthrottled(c.Host)); err != nil {
		return Clients{}, fmt.Errorf("connecting to the host: %w", err)
	}
	if clients.HostObjects, err = member.NewClient(c.Host, hostInflight); err != nil {
		return Clients{}, fmt.Errorf("connecting to the host: %w", err)
	}
	return clients, nil
}

// MemberOptions returns how to connect to a member.
func (c Config) MemberOptions() member.Options {
	return member.Options{Hub: c.HubName, HubNamespace: c.Namespace, Inflight: c.MemberInflight}
}

// unthrottled leaves pacing to the number of workers.
func unthrottled(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	config.ContentType = runtime.ContentTypeProtobuf
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return config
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
	hubMetadata, err := metadata.NewForConfig(unthrottled(c.Hub))
	if err != nil {
		return fmt.Errorf("connecting to the hub: %w", err)
	}
	hub := hubinformers.NewSharedInformerFactoryWithOptions(clients.Hub, 0, hubinformers.WithTransform(dropManagedFields))
	revisions := metadatainformer.NewSharedInformerFactoryWithOptions(hubMetadata, 0, metadatainformer.WithTransform(dropManagedFields))
	// Only informers of namespaced kinds are confined to the namespace.
	host := informers.NewSharedInformerFactoryWithOptions(clients.Host, 0, informers.WithNamespace(c.Namespace), informers.WithTransform(dropManagedFields))
	recorder := newRecorder(ctx, clients.Host)

	bundles, err := bundle.New(ctx, bundle.Options{
		HubName: c.HubName, Hub: clients.Hub, HubMetadata: hubMetadata, Host: clients.Host, HostObjects: clients.HostObjects,
		Informers: hub.Federation().V1alpha1(), Revisions: revisions, Namespaces: host.Core().V1().Namespaces(),
		Recorder: recorder, ProbeInterval: c.ProbeInterval, Planner: c.Planner,
	})
	if err != nil {
		return err
	}
	members, err := membercluster.New(membercluster.Options{
		Hub: clients.Hub, Host: clients.Host, Members: hub.Federation().V1alpha1().MemberClusters(), Secrets: host.Core().V1().Secrets(),
		Dispatcher: bundles.Dispatcher(), Bundles: bundles, Recorder: recorder,
		Connection: c.MemberOptions(), AllowExec: c.AllowExec, ProbeInterval: c.ProbeInterval,
	})
	if err != nil {
		return err
	}

	hub.Start(ctx.Done())
	revisions.Start(ctx.Done())
	host.Start(ctx.Done())
	defer hub.Shutdown()
	if !bundles.WaitForCaches(ctx) || !members.WaitForCaches(ctx) {
		return nil
	}
	klog.InfoS("Controllers are running", "hub", c.HubName)
	var running sync.WaitGroup
	running.Go(func() { bundles.Run(ctx) })
	running.Go(func() { members.Run(ctx) })
	running.Wait()
	return nil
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
