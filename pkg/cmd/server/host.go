package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
)

const (
	hubConfigMap = "flotilla-hub"
	hubNameKey   = "name"
	// startTimeout is how long a start waits for the host, and for what is installed together with the server.
	startTimeout = time.Minute
)

// loadHostConfig reads a kubeconfig or, without one, the pod's credentials.
func loadHostConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("outside a pod, --kubeconfig is required: %w", err)
		}
		return tune(config), nil
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading kubeconfig %s: %w", kubeconfig, err)
	}
	return tune(config), nil
}

// tune makes a client use protobuf, and leaves it to the server to say how fast is too fast.
func tune(config *rest.Config) *rest.Config {
	config.QPS = -1
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = "flotilla-apiserver/" + version.String()
	return config
}

// retryAtStart repeats a step of the start until it succeeds. After startTimeout it returns the step's last error.
func retryAtStart(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var last error
	for {
		err := step(ctx)
		if err == nil {
			return nil
		}
		// An error that comes once the time is over says only that, and must not replace the real one.
		isNew := last == nil || (ctx.Err() == nil && err.Error() != last.Error())
		if isNew {
			klog.ErrorS(err, "Cannot start yet")
			last = err
		}
		select {
		case <-ctx.Done():
			return errors.Join(last, ctx.Err())
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// recordHubName settles the hub's name and keeps it in a ConfigMap, where backups and the next start find it.
func recordHubName(ctx context.Context, host kubernetes.Interface, namespace, name string) (string, error) {
	configMaps := host.CoreV1().ConfigMaps(namespace)
	record, err := configMaps.Get(ctx, hubConfigMap, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		record = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: hubConfigMap}}
	} else if err != nil {
		return "", fmt.Errorf("reading ConfigMap %s/%s: %w", namespace, hubConfigMap, err)
	}
	recorded := record.Data[hubNameKey]
	if recorded != "" && (name == "" || name == recorded) {
		if problems := content.IsLabelValue(recorded); len(problems) > 0 {
			return "", fmt.Errorf("the name in ConfigMap %s/%s: %s",
				namespace, hubConfigMap, strings.Join(problems, "; "))
		}
		return recorded, nil
	}
	if name == "" {
		system, err := host.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		if err != nil {
			return "", fmt.Errorf("reading the host's identity: %w", err)
		}
		name = string(system.UID)
	}
	if recorded != "" {
		klog.InfoS("The hub's name changes: objects that were delivered under the old one are now another hub's",
			"old", recorded, "new", name)
	}
	// The ConfigMap also has the high-water mark, which must outlast a change of name.
	if record.Data == nil {
		record.Data = map[string]string{}
	}
	record.Data[hubNameKey] = name
	if missing {
		_, err = configMaps.Create(ctx, record, metav1.CreateOptions{})
	} else {
		_, err = configMaps.Update(ctx, record, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", fmt.Errorf("writing ConfigMap %s/%s: %w", namespace, hubConfigMap, err)
	}
	return name, nil
}
