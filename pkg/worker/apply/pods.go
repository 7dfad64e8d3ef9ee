package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// podWatcher looks at the pods of workloads, which no watch covers. It learns from them why a workload is not ready,
// and whether one that says it is has settled.
type podWatcher struct {
	*scope
	examiner *examiner
}

// pod is a live pod with its content.
type pod struct {
	*member.Object
	content map[string]any
}

func contentsOf(pods []pod) []map[string]any {
	contents := make([]map[string]any, len(pods))
	for i, p := range pods {
		contents[i] = p.content
	}
	return contents
}

// pods reads the pods of a workload once in a sync, with the rights of whoever delivers. A Pod stands for itself.
func (t *task) pods(ctx context.Context, selector string) ([]pod, error) {
	t.podsOnce.Do(func() { t.podList, t.podsErr = t.readPods(ctx, selector) })
	return t.podList, t.podsErr
}

func (t *task) readPods(ctx context.Context, selector string) ([]pod, error) {
	var objects []*member.Object
	var err error
	if t.ID.GroupKind() == manifest.Pod {
		objects = make([]*member.Object, 1)
		objects[0], err = t.Get(ctx)
	} else {
		objects, err = t.Pods(ctx, selector)
	}
	if err != nil {
		return nil, err
	}
	var pods []pod
	for _, object := range objects {
		if object == nil {
			continue
		}
		content, err := object.Content()
		if err != nil {
			return nil, err
		}
		pods = append(pods, pod{object, content})
	}
	return pods, nil
}

// ownPods leaves out the pods that are being deleted, and those of others that happen to have the same labels.
func (t *task) ownPods(ctx context.Context, selector string) ([]pod, error) {
	pods, err := t.pods(ctx, selector)
	return slices.DeleteFunc(slices.Clone(pods), func(p pod) bool {
		return p.Terminating || !madeBy(t.ID, p.Metadata)
	}), err
}

// madeBy reports whether a pod is of a workload, or of one of its ReplicaSets, which have its name and then a hash.
func madeBy(workload manifest.ID, pod *member.Metadata) bool {
	if pod.ID == workload || pod.Controller == workload.Kind+" "+workload.Name {
		return true
	}
	replicaSet, found := strings.CutPrefix(pod.Controller, "ReplicaSet ")
	hash := strings.LastIndex(replicaSet, "-")
	return found && hash > 0 && replicaSet[:hash] == workload.Name
}

// podSelector returns the selector of a live workload's pods, or "".
func podSelector(workload map[string]any) string {
	if selector := formatSelector(manifest.Map(workload, "spec", "selector")); selector != "" {
		return selector
	}
	if workload["kind"] == "ReplicationController" {
		return formatSelector(map[string]any{"matchLabels": manifest.Map(workload, "spec", "selector")})
	}
	// A Rollout with workloadRef may have its selector only in its status.
	selector, err := labels.Parse(manifest.Text(workload, "status", "selector"))
	if err != nil {
		return ""
	}
	return selector.String()
}

// formatSelector returns "" unless it is given a label selector that selects something.
func formatSelector(fields map[string]any) string {
	var selector metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector) != nil {
		return ""
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return parsed.String()
}

// selectorOf returns the selector of a manifest, or "".
func selectorOf(body []byte) string {
	fields, _ := manifest.Decode([]byte(gjson.GetBytes(body, "spec.selector").Raw)) // Many kinds have none.
	return formatSelector(fields)
}
