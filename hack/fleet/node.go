package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	// BadImage can never be pulled, with any tag. Every other image starts at once.
	BadImage = "example.invalid/never-starts"
	// FailingImage starts, and exits with an error in a pod that does not restart it.
	FailingImage = "example.invalid/fails"
	// CrashingImage starts, and is in CrashLoopBackOff in a pod that restarts it.
	CrashingImage = "example.invalid/crashes"
	// NodeName is the name of each member's only node. It has 16 CPUs and 64 GiB.
	NodeName = "simulated"

	nodeWorkers = 4
)

// startNode plays scheduler and kubelet for one node, until stop is called. No container runs.
func startNode(ctx context.Context, client kubernetes.Interface, port int32) (stop func(), err error) {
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

	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	for range nodeWorkers {
		running.Go(func() {
			for key, done := queue.Get(); !done; key, done = queue.Get() {
				pod, exists, _ := pods.GetByKey(key) // A store in memory cannot fail.
				if exists && advance(ctx, client, pod.(*corev1.Pod).DeepCopy()) != nil {
					queue.AddRateLimited(key)
				} else {
					queue.Forget(key)
				}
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

// advance takes a pod one step on. The change brings the pod back for the next.
func advance(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	pods := client.CoreV1().Pods(pod.Namespace)
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	switch {
	case pod.DeletionTimestamp != nil && len(pod.Finalizers) > 0 && !ended:
		// The Job controller keeps its finalizer until the pod has ended.
		pod.Status.Phase = corev1.PodFailed
	case pod.DeletionTimestamp != nil:
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case ended || len(pod.Spec.SchedulingGates) > 0:
		return nil
	case pod.Spec.NodeName == "":
		return pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: NodeName},
		}, metav1.CreateOptions{})
	case reported(pod):
		return nil
	default:
		pod.Status = kubeletStatus(pod, metav1.Now())
	}
	if _, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
		return err
	}
	for _, status := range pod.Status.ContainerStatuses {
		if waiting := status.State.Waiting; waiting != nil && waiting.Message != "" {
			// A kubelet does not try again for an Event either.
			_, _ = client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{GenerateName: pod.Name + "-"}, Type: corev1.EventTypeWarning, Reason: "BackOff", Message: waiting.Message,
				InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, LastTimestamp: metav1.Now(),
			}, metav1.CreateOptions{})
		}
	}
	return nil
}

// reported tells whether the status is about the images that the pod has now. Until they change, a
// status that a test wrote stays.
func reported(pod *corev1.Pod) bool {
	return slices.EqualFunc(pod.Spec.Containers, pod.Status.ContainerStatuses,
		func(c corev1.Container, s corev1.ContainerStatus) bool { return c.Image == s.Image })
}

// kubeletStatus is what a kubelet would report if every container but those of the images above worked: those that
// restart keep running, and the others exit with success.
func kubeletStatus(pod *corev1.Pod, now metav1.Time) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: pod.Status.QOSClass, StartTime: &now}
	finishes := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	initialized := !slices.ContainsFunc(pod.Spec.InitContainers, isBad)
	for _, c := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, containerStatus(c, finishes || c.RestartPolicy == nil, now))
	}
	for _, c := range pod.Spec.Containers {
		s := containerStatus(c, finishes, now)
		if !initialized {
			s.Ready, s.State = false, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, s)
	}

	var whyNotInitialized, whyNotReady string
	switch {
	case !initialized:
		status.Phase, whyNotInitialized, whyNotReady = corev1.PodPending, "ContainersNotInitialized", "ContainersNotReady"
	case slices.ContainsFunc(pod.Spec.Containers, isBad):
		status.Phase, whyNotReady = corev1.PodPending, "ContainersNotReady"
	case !finishes && slices.ContainsFunc(pod.Spec.Containers, crashes):
		whyNotReady = "ContainersNotReady"
	case finishes && slices.ContainsFunc(pod.Spec.Containers, fails):
		status.Phase, whyNotReady = corev1.PodFailed, "PodFailed"
	case finishes:
		status.Phase, whyNotReady = corev1.PodSucceeded, "PodCompleted"
	}
	condition := func(kind corev1.PodConditionType, whyNot string) corev1.PodCondition {
		c := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, Reason: whyNot, LastTransitionTime: now}
		if whyNot != "" {
			c.Status = corev1.ConditionFalse
		}
		return c
	}
	status.Conditions = []corev1.PodCondition{
		condition(corev1.PodScheduled, ""),
		condition(corev1.PodInitialized, whyNotInitialized),
		condition(corev1.ContainersReady, whyNotReady),
		condition(corev1.PodReady, whyNotReady),
	}
	return status
}

func containerStatus(c corev1.Container, finishes bool, now metav1.Time) corev1.ContainerStatus {
	s := corev1.ContainerStatus{Name: c.Name, Image: c.Image}
	switch {
	case isBad(c):
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q", c.Image)}
	case !finishes && crashes(c):
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "Back-off restarting failed container " + c.Name}
		s.RestartCount, s.LastTerminationState.Terminated = 3, &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, StartedAt: now, FinishedAt: now}
	case finishes && fails(c):
		s.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, StartedAt: now, FinishedAt: now}
	case finishes:
		s.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}
	default:
		s.Ready, s.Started = true, new(true)
		s.State.Running = &corev1.ContainerStateRunning{StartedAt: now}
	}
	return s
}

func isBad(c corev1.Container) bool { return strings.HasPrefix(c.Image, BadImage) }

func fails(c corev1.Container) bool { return strings.HasPrefix(c.Image, FailingImage) }

func crashes(c corev1.Container) bool { return strings.HasPrefix(c.Image, CrashingImage) }
