package view

import (
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// PreviewedChanges returns a difference for each object that a preview would change in one member.
// New objects come last, each with all of its content if the preview has that.
func PreviewedChanges(cluster v1alpha1.ClusterPreview) ([]Difference, error) {
	rendered, err := byID(cluster.Rendered)
	if err != nil {
		return nil, err
	}
	var changed, created []Difference
	for _, object := range cluster.Objects {
		d := Difference{
			Name:   oneLine(objectName(object.ObjectReference)),
			Change: strings.ToLower(string(object.Action)),
			Note:   oneLine(object.Message),
		}
		if object.Action != v1alpha1.ActionCreate {
			d.Lines = cleaned(fieldLines(object.Fields))
			changed = append(changed, d)
			continue
		}
		if content := rendered[manifest.ID(object.ObjectReference)]; content != nil {
			// The server has hidden what is secret in it.
			dropMarks(content)
			text, err := yaml.Marshal(content)
			if err != nil {
				return nil, err
			}
			d.Lines = cleaned(marked("+ ", strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")))
		}
		created = append(created, d)
	}
	return slices.Concat(changed, created), nil
}

// dropMarks takes out of an object what Flotilla adds to every one.
func dropMarks(content map[string]any) {
	delete(manifest.Map(content, "metadata", "labels"), v1alpha1.LabelHub)
	delete(manifest.Map(content, "metadata", "annotations"), v1alpha1.AnnotationOwner)
	delete(manifest.Map(content, "metadata", "annotations"), v1alpha1.AnnotationHash)
	metadata := manifest.Map(content, "metadata")
	for _, field := range []string{"labels", "annotations"} {
		if len(manifest.Map(metadata, field)) == 0 {
			delete(metadata, field)
		}
	}
}

// SettingsChanges returns the difference in the settings that wait at a member's gate, if there is one.
func SettingsChanges(b *v1alpha1.Bundle, member string) []Difference {
	lines := settingsLines(b, member)
	if len(lines) == 0 {
		return nil
	}
	return []Difference{{Name: "The Bundle's settings", Change: "change", Lines: cleaned(lines)}}
}

func cleaned(lines []string) []string {
	for i, line := range lines {
		lines[i] = oneLine(line)
	}
	return lines
}
