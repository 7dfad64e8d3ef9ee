package preview

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// changing returns a member in which each of some objects gets a value of the size.
func changing(objects, size int) *v1alpha1.ClusterPreview {
	cluster, value := &v1alpha1.ClusterPreview{}, strings.Repeat("x", size)
	for range objects {
		cluster.Objects = append(cluster.Objects, v1alpha1.ObjectPreview{
			ObjectReference: v1alpha1.ObjectReference{Kind: "ConfigMap", Name: strings.Repeat("n", 200)},
			Action:          v1alpha1.ActionChange, Fields: []v1alpha1.FieldChange{{Path: "/data/a", From: value, To: value}},
		})
	}
	return cluster
}

func TestOnlyAValuePastTheBoundIsShortened(t *testing.T) {
	for size, cut := range map[int]bool{maxValue: false, maxValue + 1: true} {
		room, cluster := answerRoom{left: maxBytes}, changing(1, size)
		room.fit(cluster)
		if field := cluster.Objects[0].Fields[0]; room.exceeded != cut || len(field.From) < size != cut || len(field.To) < size != cut {
			t.Errorf("of %d bytes, %d and %d are shown; exceeded is %t", size, len(field.From), len(field.To), room.exceeded)
		}
	}
}

func TestAFullPreviewDropsFieldsAndThenObjects(t *testing.T) {
	room := answerRoom{left: maxBytes}
	first, second, third := changing(200, maxValue), changing(20_000, 1), changing(1, 1)
	room.fit(first)
	detailed := slices.IndexFunc(first.Objects, func(o v1alpha1.ObjectPreview) bool { return o.Fields == nil })
	if len(first.Objects) != 200 || detailed <= 0 || !room.exceeded {
		t.Errorf("%d of 200 objects are named, the first %d with fields; exceeded is %t", len(first.Objects), detailed, room.exceeded)
	}
	room.fit(second)
	room.fit(third)
	size := 0
	for _, object := range slices.Concat(first.Objects, second.Objects, third.Objects) {
		size += object.Size()
	}
	if size > maxBytes || size < maxBytes-1024 || len(third.Objects) > 0 {
		t.Errorf("the members take %d of %d bytes, and the last names %d objects", size, maxBytes, len(third.Objects))
	}
}

func TestASecretIsShownWithoutValuesOrAnnotations(t *testing.T) {
	secret := func(value string) map[string]any {
		return map[string]any{"data": map[string]any{"a": value}, "metadata": map[string]any{"annotations": map[string]any{
			"example.com/copy": value, v1alpha1.AnnotationHash: value, v1alpha1.AnnotationOwner: "Bundle/shop/web", v1alpha1.AnnotationPrune: "false",
		}}}
	}
	shown := secret("hunter2")
	hide(shown)
	if diff := cmp.Diff(secret(drift.Hidden), shown); diff != "" {
		t.Error(diff)
	}
}
