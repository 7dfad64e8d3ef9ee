package template

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

var (
	autoscalerKind = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	scalableKinds  = []schema.GroupKind{
		{Group: "apps", Kind: "Deployment"},
		{Group: "apps", Kind: "ReplicaSet"},
		{Group: "apps", Kind: "StatefulSet"},
		{Kind: "ReplicationController"},
	}

	specReplicas = manifest.Pointer{"spec", "replicas"}
	minReplicas  = manifest.Pointer{"spec", "minReplicas"}
	maxReplicas  = manifest.Pointer{"spec", "maxReplicas"}

	errNotScalable = errors.New("its kind has no scale subresource, so its replicas cannot be divided")
)

// findScaling notes the scale subresources of the Bundle's CRDs, and what its autoscalers scale.
func (t *Template) findScaling(manifests []manifest.Manifest) {
	scaledBy := map[manifest.ID]int{}
	for i, m := range manifests {
		switch m.ID.GroupKind() {
		case manifest.CRD:
			if t.scalePaths == nil {
				t.scalePaths = map[schema.GroupKind]manifest.Pointer{}
			}
			t.scalePaths[manifest.DefinedKind(m.Content)] = definedScalePath(m.Content)
		case autoscalerKind:
			ref := manifest.Map(m.Content, "spec", "scaleTargetRef")
			target := manifest.ID{
				Group:     groupOf(manifest.Text(ref, "apiVersion")),
				Kind:      manifest.Text(ref, "kind"),
				Namespace: m.ID.Namespace,
				Name:      manifest.Text(ref, "name"),
			}
			scaledBy[target] = i
		}
	}
	if len(scaledBy) > 0 {
		t.scaledBy = scaledBy
	}
	for i, m := range manifests {
		if autoscaler, ok := scaledBy[m.ID]; ok {
			if t.autoscalers == nil {
				t.autoscalers = map[int]int{}
			}
			t.autoscalers[i] = autoscaler
		}
	}
}

func definedScalePath(crd map[string]any) manifest.Pointer {
	var path manifest.Pointer
	for _, version := range manifest.Maps(crd, "spec", "versions") {
		text := manifest.Text(version, "subresources", "scale", "specReplicasPath")
		if text != "" && (path == nil || version["storage"] == true) {
			path = strings.Split(strings.TrimPrefix(text, "."), ".")
		}
	}
	return path
}

// scalePath returns where a kind keeps its replicas, or nil. known is false if only a member can tell.
func (t *Template) scalePath(
	kind schema.GroupKind, scale map[schema.GroupKind]manifest.Pointer,
) (path manifest.Pointer, known bool) {
	if slices.Contains(scalableKinds, kind) {
		return specReplicas, true
	}
	if path, ok := t.scalePaths[kind]; ok {
		return path, true
	}
	if manifest.ClusterScoped(kind) || manifest.Scheme().IsGroupRegistered(kind.Group) {
		return nil, true
	}
	if path := scale[kind]; len(path) > 0 {
		return path, false
	}
	return nil, false
}

// scaling is what shares, autoscalers and omissions do to one object in one member.
type scaling struct {
	// path is where a workload keeps its replicas.
	path  manifest.Pointer
	share *Share
	// autoscaled leaves the replicas to the member once the workload exists.
	autoscaled bool
	// autoscaler is true if the object is not the workload, but its autoscaler.
	autoscaler bool
	// omit leaves the object out.
	omit bool
}

// String differs for any two scalings of one object that have different results.
func (s scaling) String() string {
	if s.share == nil {
		return fmt.Sprintf("%q %t", s.path, s.autoscaled)
	}
	return fmt.Sprintf("%q %t %d %d", s.path, s.autoscaled, s.share.Replicas, ptr.Deref(s.share.MaxReplicas, -1))
}

func (t *Template) scalingOf(i int, id manifest.ID, share *Share, scale map[schema.GroupKind]manifest.Pointer) scaling {
	_, autoscaled := t.autoscalers[i]
	if !autoscaled && share == nil {
		return scaling{}
	}
	path, _ := t.scalePath(id.GroupKind(), scale)
	if path == nil && share == nil {
		// Nobody asks a member about a kind that no rule divides, and nearly all kinds keep their replicas here.
		path = specReplicas
	}
	return scaling{path: path, share: share, autoscaled: autoscaled && (share == nil || share.Replicas > 0)}
}

// scalings returns, by index, the objects whose scaling is not the one that they were compiled with.
func (t *Template) scalings(shares []Share, scale map[schema.GroupKind]manifest.Pointer) map[int]scaling {
	scalings := map[int]scaling{}
	for i := range t.autoscalers {
		id := t.objects[i].ID
		if s := t.scalingOf(i, id, nil, scale); !slices.Equal(s.path, t.scalingOf(i, id, nil, nil).path) {
			scalings[i] = s
		}
	}
	if len(shares) == 0 {
		return scalings
	}
	byID := make(map[manifest.ID]*Share, len(shares))
	for n := range shares {
		byID[manifest.ID(shares[n].ObjectReference)] = &shares[n]
	}
	for i, object := range t.objects[:t.listed] {
		share := byID[object.ID]
		if share == nil {
			continue
		}
		scalings[i] = t.scalingOf(i, object.ID, share, scale)
		autoscaler, autoscaled := t.autoscalers[i]
		if autoscaled && (share.MaxReplicas != nil || share.Replicas == 0) {
			scalings[autoscaler] = scaling{share: share, autoscaler: true, omit: share.Replicas == 0}
		}
	}
	return scalings
}

func (s scaling) apply(object map[string]any) error {
	switch {
	case s.share == nil:
		return nil
	case s.autoscaler:
		return errors.Join(
			setCount(object, minReplicas, s.share.Replicas),
			setCount(object, maxReplicas, *s.share.MaxReplicas),
		)
	case s.path == nil:
		return errNotScalable
	}
	return setCount(object, s.path, s.share.Replicas)
}

func setCount(object map[string]any, path manifest.Pointer, count int32) error {
	if err := unstructured.SetNestedField(object, int64(count), path...); err != nil {
		return fmt.Errorf("setting %s: %w", path, err)
	}
	return nil
}
