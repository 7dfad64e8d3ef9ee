package preview

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxBytes bounds the objects and fields of a preview. Rendered objects are bounded as the Bundle is.
	maxBytes = 4 << 20
	// maxValue is how much of one value is shown.
	maxValue = 16 << 10
	// maxNotes is how much of one chart's notes is shown.
	maxNotes = 64 << 10
)

// answerRoom is the room that is left in a preview.
type answerRoom struct {
	mu       sync.Mutex
	left     int
	exceeded bool
}

// fit cuts a member's preview to the room that is left: first fields, then objects.
func (b *answerRoom) fit(cluster *v1alpha1.ClusterPreview) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range cluster.Objects {
		object := &cluster.Objects[i]
		for j := range object.Fields {
			for _, value := range []*string{&object.Fields[j].From, &object.Fields[j].To} {
				if len(*value) > maxValue {
					*value, b.exceeded = message.Shorten(*value), true
				}
			}
		}
		// Half of the room is kept for naming objects.
		if len(object.Fields) > 0 && object.Size() > b.left-maxBytes/2 {
			object.Fields = nil
			b.exceeded = true
		}
		if b.left -= object.Size(); b.left < 0 {
			cluster.Objects = cluster.Objects[:i]
			b.exceeded = true
			return
		}
	}
}

// show returns objects as they are applied, but for the values and annotations of Secrets.
// Of a hidden object it shows only the name.
func show(
	objects []*manifest.Object, namespaceOf func(*manifest.Object) string, isHidden func(manifest.ID) bool,
) []runtime.RawExtension {
	var shown []runtime.RawExtension
	for _, object := range objects {
		content := object.Content()
		if isHidden(object.ID) {
			name := map[string]any{"name": object.ID.Name}
			content = map[string]any{"apiVersion": content["apiVersion"], "kind": content["kind"], "metadata": name}
		}
		if namespace := namespaceOf(object); namespace != "" {
			manifest.Map(content, "metadata")["namespace"] = namespace
		}
		if object.ID.GroupKind() == manifest.Secret {
			hide(content)
		}
		if manifest.IsBundle(object.ID.GroupKind()) {
			masking.Delivered(content)
		}
		raw, _ := json.Marshal(content) // What was decoded from JSON always encodes.
		shown = append(shown, runtime.RawExtension{Raw: raw})
	}
	return shown
}

// notesOf returns what some charts have to say to their users.
func notesOf(charts []prepare.Chart) []v1alpha1.ChartNotes {
	var notes []v1alpha1.ChartNotes
	for _, c := range charts {
		text := strings.TrimSpace(c.Notes)
		if text != "" {
			text = strings.ToValidUTF8(text[:min(len(text), maxNotes)], "")
			notes = append(notes, v1alpha1.ChartNotes{Chart: c.Name, Text: text})
		}
	}
	return notes
}

func hide(secret map[string]any) {
	for _, field := range []string{"data", "stringData"} {
		values := manifest.Map(secret, field)
		for key := range values {
			values[key] = drift.Hidden
		}
		if values == nil && secret[field] != nil {
			secret[field] = drift.Hidden
		}
	}
	// An annotation can hold a copy of the values, and a guess at them could be checked against their hash.
	annotations := manifest.Map(secret, "metadata", "annotations")
	for key := range annotations {
		switch key {
		case v1alpha1.AnnotationOwner, v1alpha1.AnnotationPrune, v1alpha1.AnnotationRecreate,
			v1alpha1.AnnotationWave, manifest.HelmHook:
		default:
			annotations[key] = drift.Hidden
		}
	}
}

// hideValues leaves of a hidden object only what would be done with it.
func hideValues(objects []v1alpha1.ObjectPreview, isHidden func(manifest.ID) bool) {
	for i := range objects {
		object := &objects[i]
		if isHidden(manifest.ID(object.ObjectReference)) {
			object.Fields = nil
			object.Message = "it comes from the host, where you may not read it"
		}
	}
}
