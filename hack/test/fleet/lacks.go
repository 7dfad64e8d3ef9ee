package fleet

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// lacks names ConfigMaps and Secrets that a pod needs and that do not exist, in a kubelet's words.
type lacks struct {
	// volume keeps the whole pod from starting.
	volume string
	// environment keeps a container from starting, and has its name as the key.
	environment map[string]string
}

// need is a pod's reference to a ConfigMap or a Secret, or to one key of it.
type need struct {
	secret    bool
	name, key string
	optional  *bool
}

// findLacks looks only at what has not started yet, because what runs goes on when its objects are deleted.
func findLacks(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (lacks, error) {
	found := lacks{environment: map[string]string{}}
	if pod.Status.StartTime == nil || pod.DeletionTimestamp != nil {
		return found, nil
	}
	run := newPodRun(pod)
	var err error
	if !slices.ContainsFunc(run.statuses, hasRun) {
		if found.volume, err = firstLack(ctx, client, pod.Namespace, volumeNeeds(pod)); err != nil {
			return found, err
		}
	}
	for i, c := range run.containers {
		if hasRun(run.statuses[i]) {
			continue
		}
		if found.environment[c.Name], err = firstLack(ctx, client, pod.Namespace, environmentNeeds(c)); err != nil {
			return found, err
		}
	}
	return found, nil
}

// volumeNeeds returns those of the volumes that some container mounts. A kubelet ignores the others.
func volumeNeeds(pod *corev1.Pod) []need {
	mounted := map[string]bool{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, mount := range c.VolumeMounts {
			mounted[mount.Name] = true
		}
	}
	var needs []need
	for _, volume := range pod.Spec.Volumes {
		switch {
		case !mounted[volume.Name]:
		case volume.ConfigMap != nil:
			needs = append(needs, need{name: volume.ConfigMap.Name, optional: volume.ConfigMap.Optional})
		case volume.Secret != nil:
			needs = append(needs, need{secret: true, name: volume.Secret.SecretName, optional: volume.Secret.Optional})
		}
	}
	return needs
}

func environmentNeeds(c container) []need {
	var needs []need
	for _, source := range c.EnvFrom {
		if from := source.ConfigMapRef; from != nil {
			needs = append(needs, need{name: from.Name, optional: from.Optional})
		}
		if from := source.SecretRef; from != nil {
			needs = append(needs, need{secret: true, name: from.Name, optional: from.Optional})
		}
	}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			continue
		}
		if from := variable.ValueFrom.ConfigMapKeyRef; from != nil {
			needs = append(needs, need{name: from.Name, key: from.Key, optional: from.Optional})
		}
		if from := variable.ValueFrom.SecretKeyRef; from != nil {
			needs = append(needs, need{secret: true, name: from.Name, key: from.Key, optional: from.Optional})
		}
	}
	return needs
}

func firstLack(ctx context.Context, client kubernetes.Interface, namespace string, needs []need) (string, error) {
	for _, n := range needs {
		if n.optional != nil && *n.optional {
			continue
		}
		kind, title := "configmap", "ConfigMap"
		if n.secret {
			kind, title = "secret", "Secret"
		}
		hasKey, err := n.lookUp(ctx, client, namespace)
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("%s %q not found", kind, n.name), nil
		case err != nil:
			return "", err
		case n.key != "" && !hasKey:
			return fmt.Sprintf("couldn't find key %s in %s %s/%s", n.key, title, namespace, n.name), nil
		}
	}
	return "", nil
}

func (n need) lookUp(ctx context.Context, client kubernetes.Interface, namespace string) (hasKey bool, _ error) {
	if n.secret {
		secret, err := client.CoreV1().Secrets(namespace).Get(ctx, n.name, metav1.GetOptions{})
		_, hasKey = secret.Data[n.key]
		return hasKey, err
	}
	configMap, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, n.name, metav1.GetOptions{})
	_, hasKey = configMap.Data[n.key]
	return hasKey, err
}
