package access

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/member/installed"
)

// annotationToken is on an agent's pods, and names the Secret in the host that their token is bound to.
const annotationToken = "flotilla.dev/token"

// InstalledAgent returns the settings of the agent that has called with a token: the host's address, its pull
// secrets, and its image if that is its own. The Deployment may describe a later agent, which never connected. What
// cannot be read is left empty.
func InstalledAgent(ctx context.Context, member *rest.Config, hub, tokenSecret string) Agent {
	var agent Agent
	client, err := kubernetes.NewForConfig(member)
	if err != nil {
		return agent
	}
	annotations, pod := findTemplate(ctx, client, hub, tokenSecret)
	if pod == nil {
		return agent
	}
	// An image from before the readiness probe would never pass it.
	if annotations[annotationOwnImage] == "true" && pod.Containers[0].ReadinessProbe != nil {
		agent.Image = pod.Containers[0].Image
	}
	for _, secret := range pod.ImagePullSecrets {
		agent.PullSecrets = append(agent.PullSecrets, secret.Name)
	}
	if secret, err := client.CoreV1().Secrets(Namespace).Get(ctx, SecretOfAgent(pod), metav1.GetOptions{}); err == nil {
		agent.Host, _, _ = Stored(secret)
	}
	return agent
}

// findTemplate returns the pod that has a token, and the annotations of its Deployment or ReplicaSet.
func findTemplate(
	ctx context.Context, client kubernetes.Interface, hub, tokenSecret string,
) (map[string]string, *corev1.PodSpec) {
	deployment, err := client.AppsV1().Deployments(Namespace).Get(ctx, AgentName(hub), metav1.GetOptions{})
	if err == nil && deployment.Spec.Template.Annotations[annotationToken] == tokenSecret {
		return deployment.Annotations, &deployment.Spec.Template.Spec
	}
	agents := metav1.ListOptions{LabelSelector: installed.Selector(hub)}
	sets, err := client.AppsV1().ReplicaSets(Namespace).List(ctx, agents)
	if err != nil {
		return nil, nil
	}
	for _, set := range sets.Items {
		if set.Spec.Template.Annotations[annotationToken] == tokenSecret {
			return set.Annotations, &set.Spec.Template.Spec
		}
	}
	return nil, nil
}

// SecretOfAgent returns the name of the Secret that an agent's pod reads.
func SecretOfAgent(pod *corev1.PodSpec) string {
	for _, arg := range pod.Containers[0].Args {
		if name, found := strings.CutPrefix(arg, "--secret="); found {
			return name
		}
	}
	return ""
}

// RemoveEarlier deletes the pods and Secrets of the agents that this one has replaced.
//
// The Deployment would keep the last one's pod for a while. If another join came meanwhile, it would end this agent to
// make room, and keep the one whose token is revoked.
func (a Agent) RemoveEarlier(ctx context.Context, member *rest.Config) error {
	client, err := kubernetes.NewForConfig(member)
	if err != nil {
		return err
	}
	replicaSets := client.AppsV1().ReplicaSets(Namespace)
	all, err := replicaSets.List(ctx, metav1.ListOptions{LabelSelector: installed.Selector(a.Hub)})
	if err != nil {
		return err
	}
	for _, set := range all.Items {
		if set.Spec.Template.Annotations[annotationToken] == a.Token.Secret {
			continue
		}
		err := replicaSets.Delete(ctx, set.Name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return removeSecrets(ctx, member, a.Hub, a.SecretName())
}

// removeSecrets deletes all of an agent's Secrets but the one to keep, if any.
func removeSecrets(ctx context.Context, member *rest.Config, hub, keep string) error {
	client, err := kubernetes.NewForConfig(member)
	if err != nil {
		return err
	}
	secrets := client.CoreV1().Secrets(Namespace)
	if err := secrets.Delete(ctx, AgentName(hub), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return secrets.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{
		LabelSelector: installed.Selector(hub), FieldSelector: "metadata.name!=" + keep,
	})
}

// Obstacle is the step that an agent does not get past.
type Obstacle int

// These are the obstacles, in the order in which an agent meets them.
const (
	// ObstacleUnknown means that the member does not say.
	ObstacleUnknown Obstacle = iota
	// ObstaclePod means that the pod is refused, or finds no node.
	ObstaclePod
	// ObstacleImage means that the image cannot be pulled.
	ObstacleImage
	// ObstacleProgram means that the container does not start, or exits.
	ObstacleProgram
	// ObstacleConnection means that the agent runs.
	ObstacleConnection
)

// Diagnose asks the member why the agent has not connected.
func (a Agent) Diagnose(ctx context.Context, member *rest.Config) (Obstacle, string) {
	client, err := kubernetes.NewForConfig(member)
	if err != nil {
		return ObstacleUnknown, ""
	}
	pods, err := client.CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{LabelSelector: installed.Selector(a.Hub)})
	if err != nil {
		return ObstacleUnknown, ""
	}
	for _, pod := range pods.Items {
		if pod.Annotations[annotationToken] != a.Token.Secret {
			continue
		}
		obstacle, why := obstacleOf(pod.Status)
		if obstacle == ObstacleProgram || obstacle == ObstacleConnection {
			why += lastError(ctx, client, pod.Name)
		}
		return obstacle, why
	}
	deployment, err := client.AppsV1().Deployments(Namespace).Get(ctx, AgentName(a.Hub), metav1.GetOptions{})
	if err != nil {
		return ObstacleUnknown, ""
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			return ObstaclePod, "its agent's pod is refused: " + condition.Message
		}
	}
	return ObstaclePod, "its agent has no pod"
}

func obstacleOf(status corev1.PodStatus) (Obstacle, string) {
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return ObstaclePod, "its agent's pod finds no node: " + condition.Message
		}
	}
	if len(status.ContainerStatuses) == 0 {
		return ObstaclePod, "no node has started its agent's pod"
	}
	container := status.ContainerStatuses[0]
	waiting, exit := container.State.Waiting, container.State.Terminated
	if exit == nil {
		exit = container.LastTerminationState.Terminated
	}
	switch {
	case waiting != nil && strings.Contains(waiting.Reason, "Image"):
		// Such as ErrImagePull, ImagePullBackOff and InvalidImageName.
		return ObstacleImage, fmt.Sprintf("its agent's image %s cannot be pulled: %s", container.Image, waiting.Message)
	case exit != nil:
		why := fmt.Sprintf("its agent exits with code %d (%s) %s", exit.ExitCode, exit.Reason, exit.Message)
		return ObstacleProgram, strings.TrimSpace(why)
	case waiting != nil && waiting.Reason == "ContainerCreating":
		return ObstaclePod, "its agent's container is still being created, which includes pulling the image"
	case waiting != nil:
		return ObstacleProgram, fmt.Sprintf("its agent cannot start (%s): %s", waiting.Reason, waiting.Message)
	default:
		return ObstacleConnection, "its agent runs, and has not connected"
	}
}

// lastError returns a clause with the last line of a pod's log, or nothing.
func lastError(ctx context.Context, client kubernetes.Interface, pod string) string {
	options := &corev1.PodLogOptions{TailLines: new(int64(1)), LimitBytes: new(int64(1000))}
	line, err := client.CoreV1().Pods(Namespace).GetLogs(pod, options).DoRaw(ctx)
	if err != nil || len(line) == 0 {
		return ""
	}
	return "; its log ends: " + strings.TrimSpace(string(line))
}
