package fleet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// RenderChart returns what Helm makes of artifacts/chart, in Namespace, with values over its defaults.
func RenderChart(ctx context.Context, values map[string]any) (string, error) {
	return Release{}.render(ctx, values)
}

func (r Release) render(ctx context.Context, values map[string]any) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	helm, err := Tool("helm", "")
	if err != nil {
		return "", err
	}
	data, err := json.Marshal(values)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, helm, "template", "flotilla", cmp.Or(r.Chart, filepath.Join(root, "artifacts", "chart")), "--namespace", Namespace, "--values", "-")
	cmd.Stdin = bytes.NewReader(data)
	return output(cmd)
}

// Decode returns the objects in a stream of YAML documents.
func Decode(manifests string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("decoding the document after object %d: %w", len(objects), err)
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// install applies the chart to the host. What needs a kubelet or a pod network is replaced: the
// Deployment, which no controller acts on, by child processes with its arguments, and the Service by a name for loopback.
func (f *Fleet) install(ctx context.Context, entry port) error {
	values := map[string]any{"createNamespace": true}
	secrets := map[string]map[string][]byte{}
	if f.options.Replicas > 1 {
		var err error
		if f.Etcd, secrets["etcd"], err = f.startEtcd(ctx, "flotilla-etcd", 3); err != nil {
			return err
		}
		var urls []string
		for _, node := range f.Etcd {
			urls = append(urls, node.URL)
		}
		values["replicas"] = f.options.Replicas
		values["etcd"] = map[string]any{"servers": urls, "tlsSecret": "etcd"}
	}
	maps.Copy(values, f.options.Values)
	maps.Copy(secrets, f.options.Secrets)

	manifests, err := f.options.Release.render(ctx, values)
	if err != nil {
		return err
	}
	objects, err := Decode(manifests)
	if err != nil {
		return err
	}
	for _, object := range objects {
		switch object.GetKind() {
		case "PersistentVolumeClaim", "PodDisruptionBudget":
			continue
		case "Deployment":
			if f.serverArgs, err = localArgs(object, secrets, filepath.Join(f.Dir, "volumes")); err != nil {
				return err
			}
		case "Service":
			object.Object["spec"] = map[string]any{"type": "ExternalName", "externalName": "localhost"}
		case "APIService":
			if err := unstructured.SetNestedField(object.Object, int64(entry), "spec", "service", "port"); err != nil {
				return err
			}
		}
		if err := f.Host.apply(ctx, object); err != nil {
			return err
		}
	}
	kubeconfig, err := f.Host.ServiceAccountKubeconfig(ctx, Namespace, serviceAccount)
	if err != nil {
		return err
	}
	return writeFiles(f.Dir, map[string][]byte{serverKubeconfig: kubeconfig})
}

const serverKubeconfig = "server.kubeconfig"

// localArgs returns the arguments of the chart's Deployment, with its Secret volumes written under dir.
func localArgs(object *unstructured.Unstructured, secrets map[string]map[string][]byte, dir string) ([]string, error) {
	var deployment appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment); err != nil {
		return nil, err
	}
	pod := deployment.Spec.Template.Spec
	sources := map[string]*corev1.SecretVolumeSource{}
	for _, volume := range pod.Volumes {
		sources[volume.Name] = volume.Secret
	}
	args := pod.Containers[0].Args
	for _, mount := range pod.Containers[0].VolumeMounts {
		source := sources[mount.Name]
		if source == nil {
			continue
		}
		files, ok := secrets[source.SecretName]
		if !ok {
			return nil, fmt.Errorf("the chart mounts the Secret %q, which Options.Secrets lacks", source.SecretName)
		}
		local := filepath.Join(dir, mount.Name)
		if err := writeFiles(local, files); err != nil {
			return nil, err
		}
		for i := range args {
			args[i] = strings.Replace(args[i], "="+mount.MountPath, "="+local, 1)
		}
	}
	return args, nil
}

// apply is a server-side apply for the fleet's own objects, whose resource names are all regular.
func (c *Cluster) apply(ctx context.Context, object *unstructured.Unstructured) error {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := c.Dynamic.Resource(resource).Namespace(object.GetNamespace()).
		Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "local-fleet", Force: true})
	if err != nil {
		return fmt.Errorf("applying %s %s to %s: %w", object.GetKind(), object.GetName(), c.Name, err)
	}
	return nil
}

func (c *Cluster) applyYAML(ctx context.Context, manifests string) error {
	objects, err := Decode(manifests)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.apply(ctx, object); err != nil {
			return err
		}
	}
	return nil
}
