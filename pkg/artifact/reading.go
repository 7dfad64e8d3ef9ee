package artifact

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Reading is all that some content takes from one of its sources.
type Reading struct {
	*v1alpha1.BundleSource
	// Items are sorted by kind and name.
	Items []Item
}

// Item is a path of a source, from which one artifact is built.
type Item struct {
	// Kind and Name are those of the artifact.
	Kind    v1alpha1.ArtifactKind
	Name    string
	Path    string
	Exclude []string `json:",omitempty"`
}

// Readings returns one for each source of some content, in order.
func Readings(content *v1alpha1.Content) []Reading {
	var readings []Reading
	for i := range content.Sources {
		source := &content.Sources[i]
		readings = append(readings, Reading{BundleSource: source, Items: itemsOf(content, source)})
	}
	return readings
}

func itemsOf(content *v1alpha1.Content, source *v1alpha1.BundleSource) []Item {
	var items []Item
	for _, folder := range source.Folders {
		name := manifest.FolderName(source.Name, folder.Name)
		items = append(items, Item{
			Kind: v1alpha1.ArtifactFolder, Name: name, Path: folder.Path, Exclude: folder.Exclude,
		})
	}
	for i := range content.Charts {
		spec := &content.Charts[i]
		if spec.Source == source.Name {
			items = append(items, Item{Kind: v1alpha1.ArtifactChart, Name: spec.Name, Path: spec.Path})
		}
		for _, file := range manifest.ValuesFilesOf(spec) {
			if file.Source == source.Name {
				name := manifest.ValuesName(file)
				items = append(items, Item{Kind: v1alpha1.ArtifactValues, Name: name, Path: file.Path})
			}
		}
	}
	compare := func(a, b Item) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }
	slices.SortFunc(items, compare)
	return slices.CompactFunc(items, func(a, b Item) bool { return compare(a, b) == 0 })
}

// Wanted returns the ref, which is empty if the source has none.
func (r Reading) Wanted() v1alpha1.SourceRef { return ptr.Deref(r.Ref, v1alpha1.SourceRef{}) }

// Digest is the same for two readings only if they take the same from any commit. It must stay as it is,
// because stored pins hold it.
func (r Reading) Digest() string {
	return shortDigest(struct {
		URL   string
		Ref   v1alpha1.SourceRef
		Items []Item
	}{r.URL, r.Wanted(), r.Items})
}

// Yield returns one digest for all that was built from a commit. Stored holds have it.
func Yield(artifacts []v1alpha1.Artifact) string { return shortDigest(artifacts) }

func shortDigest[T any](value T) string {
	text, _ := json.Marshal(value) // It holds only texts and numbers.
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}
