package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	// NodeName is the name of each member's only node. It has 16 CPUs and 64 GiB.
	NodeName = "simulated"

	nodeWorkers = 4
)

// startNode plays kubelet for all nodes, until stop is called. No container runs. If it binds, it also plays scheduler,
// and gives each pod the one node that it creates.
func startNode(ctx context.Context, client kubernetes.Interface, port int32, binds bool) (stop func(), err error) {
	if _, err := client.CoreV1().Nodes().Create(ctx, readyNode(port), metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	enqueue := func(pod any) { queue.Add(cache.MetaObjectToName(pod.(*corev1.Pod)).String()) }
	pods, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, pod any) { enqueue(pod) }},
	})

	work := func(key string) {
		pod, exists, _ := pods.GetByKey(key) // A store in memory cannot fail.
		if !exists || !binds && pod.(*corev1.Pod).Spec.NodeName == "" {
			queue.Forget(key)
			return
		}
		due, err := advance(ctx, client, pod.(*corev1.Pod))
		if err != nil {
			queue.AddRateLimited(key)
			return
		}
		queue.Forget(key)
		if !due.IsZero() {
			queue.AddAfter(key, time.Until(due))
		}
	}

	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	for range nodeWorkers {
		running.Go(func() {
			for key, done := queue.Get(); !done; key, done = queue.Get() {
				work(key)
				queue.Done(key)
			}
		})
	}
	return func() {
		cancel()
		queue.ShutDown()
		running.Wait()
	}, nil
}

func readyNode(port int32) *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("16"),
		corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourcePods:   resource.MustParse("1000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   NodeName,
			Labels: map[string]string{corev1.LabelHostname: NodeName, corev1.LabelOSStable: "linux"},
		},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: port}},
			Capacity:        capacity,
			Allocatable:     capacity,
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"}},
		},
	}
}

// advance takes a pod one step on. A change brings the pod back for the next step. If that step is only a matter of
// time, advance returns the time.
func advance(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (time.Time, error) {
	pods := client.CoreV1().Pods(pod.Namespace)
	switch {
	case isFinal(pod.Status.Phase) && pod.DeletionTimestamp != nil:
		return time.Time{}, pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case len(pod.Spec.SchedulingGates) > 0:
		return time.Time{}, nil
	case pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil:
		return time.Time{}, pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: NodeName},
		}, metav1.CreateOptions{})
	}

	lacking, err := findLacks(ctx, client, pod)
	if err != nil {
		return time.Time{}, err
	}
	status, due := nextStatus(pod, lacking, time.Now())
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return due, nil
	}
	updated := pod.DeepCopy()
	updated.Status = status
	if _, err := pods.UpdateStatus(ctx, updated, metav1.UpdateOptions{}); err != nil {
		return time.Time{}, err
	}
	for _, event := range newWarnings(pod, status) {
		// A kubelet does not try again for an Event either.
		_, _ = client.CoreV1().Events(pod.Namespace).Create(ctx, event, metav1.CreateOptions{})
	}
	return due, nil
}

// newWarnings returns the Warning Events that a kubelet writes as a pod comes to a status.
func newWarnings(pod *corev1.Pod, status corev1.PodStatus) []*corev1.Event {
	var events []*corev1.Event
	warn := func(reason, message string) {
		events = append(events, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: pod.Name + "-"},
			InvolvedObject: corev1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
			},
			Type: corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.Now(),
		})
	}
	before := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for i, now := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		switch {
		case i < len(before) && equality.Semantic.DeepEqual(before[i].State, now.State):
		case waitsFor(now, reasonPullFailed):
			warn("Failed", fmt.Sprintf("Failed to pull image %q: %s", now.Image, now.State.Waiting.Message))
		case waitsFor(now, reasonPullBackOff):
			warn("Failed", "Error: "+reasonPullBackOff)
		case waitsFor(now, reasonConfigError):
			warn("Failed", "Error: "+now.State.Waiting.Message)
		case waitsFor(now, reasonCrashLoopBackOff):
			warn("BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", now.Name, kubeletName(pod)))
		}
	}
	return events
}
