// Package notifier tells Webhook and Slack Integrations what has happened. It follows what is stored, beside
// the other controllers, and so delays none of them. It keeps each notice in etcd until that has arrived.
// It reports nothing of the state that it finds at its start, except an emergency that nobody has been told of.
package notifier

import (
	"context"
	"fmt"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/controller/events"
	"github.com/flotilla-dev/flotilla/pkg/controller/notifier/notice"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Options are the notifier's connections.
type Options struct {
	HubName   string
	Directory *call.Directory
	Informers hubinformers.Interface
	Recorder  record.EventRecorder
	Watchdog  *watchdog.Watchdog
	Clock     clock.Clock

	// Etcd keeps the notices, below Prefix, which ends in a slash.
	Etcd   clientv3.KV
	Prefix string
	// Encryption, if set, is applied to all that is kept there.
	Encryption value.Transformer
	// MayWrite, if set, fails once this replica no longer leads. Nothing is sent or stored then.
	MayWrite func() error
}

// Notifier has an outbox for each Integration that has something to be told.
type Notifier struct {
	Options
	life    context.Context
	store   *store
	running sync.WaitGroup

	mu     sync.Mutex
	stalls map[types.UID]notice.Stall
	// told has the digest of the last emergency that has been posted for each Bundle or member that has one.
	told     map[types.UID]string
	outboxes map[string]*outbox
	// lastNumber is the number of the latest notice in the store.
	lastNumber uint64
}

// Start returns a notifier that works until ctx ends. The caches of the informers and of the directory must be full.
// It waits for etcd, and misses no change that is made after it has returned. It fails only if ctx ends first.
func Start(ctx context.Context, options Options) (*Notifier, error) {
	if options.Encryption == nil {
		options.Encryption = identity.NewEncryptCheckTransformer()
	}
	if options.MayWrite == nil {
		options.MayWrite = func() error { return nil }
	}
	n := &Notifier{
		Options: options,
		life:    ctx,
		store: &store{
			etcd: options.Etcd, prefix: options.Prefix, transformer: options.Encryption, mayWrite: options.MayWrite,
			changed: make(chan struct{}, 1), unwritten: map[string][]byte{},
		},
		stalls:   map[types.UID]notice.Stall{},
		told:     map[types.UID]string{},
		outboxes: map[string]*outbox{},
	}
	if err := n.load(ctx); err != nil {
		return nil, err
	}
	n.running.Go(func() { n.store.run(ctx, n.Clock) })
	loop := func() *watchdog.Loop { return n.Watchdog.Watch(ctx, "a handler of the notifier") }
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		n.Informers.Bundles().Informer(): events.On(loop(), n.bundleChanged),
		n.Informers.ClusterBundles().Informer(): events.On(loop(), func(before, after *v1alpha1.ClusterBundle) {
			n.bundleChanged((*v1alpha1.Bundle)(before), (*v1alpha1.Bundle)(after))
		}),
		n.Informers.MemberClusters().Informer(): events.On(loop(), n.memberChanged),
	} {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, fmt.Errorf("watching for the notifier: %w", err)
		}
	}
	return n, nil
}

// load reads the store, and fails only if ctx ends first.
func (n *Notifier) load(ctx context.Context) error {
	var values []storedValue
	err := wait.PollUntilContextCancel(ctx, storeRetry, true, func(ctx context.Context) (done bool, err error) {
		values, err = n.store.load(ctx)
		if err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "The controllers wait for etcd")
		}
		return err == nil, nil
	})
	if err != nil {
		return err
	}
	bundles := map[types.UID]*v1alpha1.Bundle{}
	namespaced, _ := n.Informers.Bundles().Lister().List(labels.Everything()) // A cache always answers.
	for _, bundle := range namespaced {
		bundles[bundle.UID] = bundle
	}
	clusterScoped, _ := n.Informers.ClusterBundles().Lister().List(labels.Everything())
	for _, bundle := range clusterScoped {
		bundles[bundle.UID] = (*v1alpha1.Bundle)(bundle)
	}
	members := sets.New[types.UID]()
	clusters, _ := n.Informers.MemberClusters().Lister().List(labels.Everything())
	for _, cluster := range clusters {
		members.Insert(cluster.UID)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.restore(values, bundles, members)
	return nil
}

// Wait returns soon after the notifier's context has ended, once all that has not been sent is stored.
func (n *Notifier) Wait() {
	<-n.life.Done()
	// outboxOf starts no outbox once the context has ended. Taking the lock waits for a call that began before.
	n.mu.Lock()
	clear(n.stalls)
	n.mu.Unlock()
	n.running.Wait()
	ctx, cancel := withGrace(n.life)
	defer cancel()
	if err := n.store.flush(ctx); err != nil {
		klog.ErrorS(err, "The latest notifications may be lost or repeated")
	}
}

func (n *Notifier) bundleChanged(before, after *v1alpha1.Bundle) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if before != nil && (after == nil || after.UID != before.UID) {
		delete(n.stalls, before.UID)
		n.setTold(before.UID, "")
		before = nil
	}
	if after == nil {
		return
	}
	var notices []*notice.Notice
	stall := notice.StallOf(after)
	emergency := digestOf(after.Status.Emergency)
	if before != nil {
		notices, stall = notice.OfBundle(before, after, n.stalls[after.UID], n.Clock.Now().UTC())
	} else if emergency != "" && emergency != n.told[after.UID] {
		// The API takes an emergency even while no replica runs the controllers.
		notices = append(notices, notice.OfEmergency(after, n.Clock.Now().UTC()))
	}
	delete(n.stalls, after.UID)
	if stall != (notice.Stall{}) {
		n.stalls[after.UID] = stall
	}
	for _, one := range notices {
		if one.Event == v1alpha1.NotifyEmergency {
			reference := &corev1.ObjectReference{
				APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: one.Bundle.Kind,
				Namespace: after.Namespace, Name: after.Name, UID: after.UID,
			}
			n.Recorder.Eventf(reference, corev1.EventTypeWarning, one.Reason,
				"revision %d: %s", one.Revision, one.Message)
		}
		n.post(one, after.Labels)
	}
	n.setTold(after.UID, emergency)
}

func (n *Notifier) memberChanged(before, after *v1alpha1.MemberCluster) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if before != nil && (after == nil || after.UID != before.UID) {
		n.setTold(before.UID, "")
	}
	if after == nil {
		return
	}
	n.postProxyEmergencies(after)
	if before == nil {
		return
	}
	if one := notice.OfMember(before, after, n.Clock.Now().UTC()); one != nil {
		n.post(one, nil)
	}
}

// postProxyEmergencies posts those that come after the last one that any leader has posted.
// It expects the lock to be held.
func (n *Notifier) postProxyEmergencies(cluster *v1alpha1.MemberCluster) {
	emergencies := cluster.Status.ProxyEmergencies
	lastTold := slices.IndexFunc(emergencies, func(e v1alpha1.ProxyEmergency) bool {
		return digestOfProxyEmergency(e) == n.told[cluster.UID]
	})
	for _, emergency := range emergencies[lastTold+1:] {
		one := notice.OfProxyEmergency(cluster.Name, emergency)
		reference := &corev1.ObjectReference{
			APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "MemberCluster",
			Name: cluster.Name, UID: cluster.UID,
		}
		n.Recorder.Event(reference, corev1.EventTypeWarning, one.Reason, one.Message)
		n.post(one, nil)
		n.setTold(cluster.UID, digestOfProxyEmergency(emergency))
	}
}

// post puts a notice in the outbox of each Integration that wants it. It expects the lock to be held.
func (n *Notifier) post(one *notice.Notice, bundleLabels labels.Set) {
	all, _ := n.Directory.Integrations.List(labels.Everything()) // A cache always answers.
	for _, i := range all {
		offered := one.Bundle == nil || n.Directory.Offers(i, one.Bundle.Namespace)
		if offered && wants(i, one, bundleLabels) {
			n.outboxOf(i.Name).add(one)
		}
	}
}

// outboxOf opens the outbox of an Integration if it has none. It expects the lock to be held.
func (n *Notifier) outboxOf(integration string) *outbox {
	if n.outboxes[integration] == nil {
		box := &outbox{Notifier: n, integration: integration, keys: map[*notice.Notice]string{}}
		n.outboxes[integration] = box
		if n.life.Err() == nil {
			n.running.Go(box.run)
		}
	}
	return n.outboxes[integration]
}

func takesNotices(i *v1alpha1.Integration) bool {
	return i.Spec.Type == v1alpha1.IntegrationWebhook || i.Spec.Type == v1alpha1.IntegrationSlack
}

func wants(i *v1alpha1.Integration, one *notice.Notice, bundleLabels labels.Set) bool {
	if !takesNotices(i) {
		return false
	}
	policy := i.Spec.Notify
	if policy == nil {
		return true
	}
	if len(policy.Events) > 0 && !slices.Contains(policy.Events, one.Event) {
		return false
	}
	if one.Bundle == nil || policy.BundleSelector == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(policy.BundleSelector)
	return err == nil && selector.Matches(bundleLabels)
}
