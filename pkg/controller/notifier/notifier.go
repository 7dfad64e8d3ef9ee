// Package notifier tells Webhook and Slack Integrations what has happened. It follows what is stored, beside
// the other controllers, and so delays none of them. What it finds at its start is no news.
package notifier

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/flotilla-dev/flotilla/pkg/controller/events"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/notice"
	"github.com/flotilla-dev/flotilla/pkg/watchdog"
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
}

// Notifier has an outbox for each Integration that has something to be told.
type Notifier struct {
	Options
	life    context.Context
	sending sync.WaitGroup

	mu       sync.Mutex
	stalls   map[types.UID]notice.Stall
	outboxes map[string]*outbox
}

// New returns a notifier that works as soon as the informers run, and until ctx ends.
func New(ctx context.Context, options Options) (*Notifier, error) {
	n := &Notifier{Options: options, life: ctx, stalls: map[types.UID]notice.Stall{}, outboxes: map[string]*outbox{}}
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

// Wait returns once the outboxes have had their last try, which is soon after the notifier's context has ended.
func (n *Notifier) Wait() {
	// No outbox is opened once the lock has been held after the end.
	n.mu.Lock()
	clear(n.stalls)
	n.mu.Unlock()
	n.sending.Wait()
}

func (n *Notifier) bundleChanged(before, after *v1alpha1.Bundle) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var told notice.Stall
	if before != nil {
		told = n.stalls[before.UID]
		delete(n.stalls, before.UID)
	}
	var notices []*notice.Notice
	switch {
	case after == nil:
		return
	case before == nil || before.UID != after.UID:
		told = notice.StallOf(after)
	default:
		notices, told = notice.OfBundle(before, after, told, time.Now().UTC())
	}
	if told != (notice.Stall{}) {
		n.stalls[after.UID] = told
	}
	for _, one := range notices {
		if one.Event == v1alpha1.NotifyEmergency {
			reference := &corev1.ObjectReference{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: one.Bundle.Kind, Namespace: after.Namespace, Name: after.Name, UID: after.UID}
			n.Recorder.Eventf(reference, corev1.EventTypeWarning, one.Reason, "revision %d: %s", one.Revision, one.Message)
		}
		n.post(one, after.Labels)
	}
}

func (n *Notifier) memberChanged(before, after *v1alpha1.MemberCluster) {
	if before == nil || after == nil {
		return
	}
	if one := notice.OfMember(before, after, time.Now().UTC()); one != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.post(one, nil)
	}
}

// post puts a notice in the outbox of each Integration that wants it. It expects the lock to be held.
func (n *Notifier) post(one *notice.Notice, bundleLabels labels.Set) {
	all, _ := n.Directory.Integrations.List(labels.Everything()) // A cache always answers.
	for _, i := range all {
		if n.life.Err() != nil || !wants(i, one, bundleLabels) || one.Bundle != nil && !n.Directory.Offers(i, one.Bundle.Namespace) {
			continue
		}
		if n.outboxes[i.Name] == nil {
			box := &outbox{Notifier: n, integration: i.Name}
			n.outboxes[i.Name] = box
			n.sending.Go(box.run)
		}
		n.outboxes[i.Name].add(one)
	}
}

func takesNotices(i *v1alpha1.Integration) bool {
	return i.Spec.Type == v1alpha1.IntegrationWebhook || i.Spec.Type == v1alpha1.IntegrationSlack
}

func wants(i *v1alpha1.Integration, one *notice.Notice, bundleLabels labels.Set) bool {
	policy := i.Spec.Notify
	switch {
	case !takesNotices(i) || policy != nil && len(policy.Events) > 0 && !slices.Contains(policy.Events, one.Event):
		return false
	case one.Bundle == nil || policy == nil || policy.BundleSelector == nil:
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(policy.BundleSelector)
	return err == nil && selector.Matches(bundleLabels)
}
