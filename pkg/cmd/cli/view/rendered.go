package view

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// CompareRendered returns how the objects that were rendered for one member differ between two previews.
func CompareRendered(before, after v1alpha1.ClusterPreview) (v1alpha1.ClusterPreview, error) {
	result := v1alpha1.ClusterPreview{Name: after.Name, Change: v1alpha1.PlacementKeep}
	from, err := byID(before.Rendered)
	if err != nil {
		return result, err
	}
	to, err := byID(after.Rendered)
	if err != nil {
		return result, err
	}
	all := maps.Clone(from)
	maps.Copy(all, to)
	for _, id := range slices.SortedFunc(maps.Keys(all), manifest.ID.Compare) {
		object := v1alpha1.ObjectPreview{ObjectReference: id.Reference(), Action: v1alpha1.ActionChange}
		switch {
		case from[id] == nil:
			object.Action = v1alpha1.ActionCreate
		case to[id] == nil:
			object.Action = v1alpha1.ActionPrune
		default:
			object.Fields = drift.Changes(from[id], to[id], nil)
		}
		switch {
		case object.Action != v1alpha1.ActionChange || len(object.Fields) > 0:
		case id.GroupKind() == manifest.Secret:
			object.Message = "its values are not shown, and may differ"
		default:
			result.Unchanged++
			continue
		}
		result.Objects = append(result.Objects, object)
	}
	return result, nil
}

func byID(rendered []runtime.RawExtension) (map[manifest.ID]map[string]any, error) {
	objects := map[manifest.ID]map[string]any{}
	for _, raw := range rendered {
		object, err := manifest.Decode(raw.Raw)
		if err != nil {
			return nil, err
		}
		kind := schema.FromAPIVersionAndKind(manifest.Text(object, "apiVersion"), manifest.Text(object, "kind"))
		id := manifest.ID{
			Group: kind.Group, Kind: kind.Kind,
			Namespace: manifest.Text(object, "metadata", "namespace"), Name: manifest.Text(object, "metadata", "name"),
		}
		objects[id] = object
	}
	return objects, nil
}
