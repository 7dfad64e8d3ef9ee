package artifact

import (
	"cmp"
	"context"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Reference is an entry of a revision's content that names something outside the hub.
type Reference struct {
	// Entry is the name of that entry. For a version in a chart's memberValues, it is CHART/ENTRY.
	Entry  string
	Source Source
}

// Source is where an artifact comes from.
type Source struct {
	Kind v1alpha1.ArtifactKind
	// Name and Version are those within the repository.
	Repository, Name, Version string
	// Digest, if set, is that of the only artifact that will do.
	Digest string
}

// String gives the name, the version and the repository.
func (s Source) String() string { return s.Name + " " + s.Version + " from " + s.Repository }

// Noun returns what messages call an artifact of the source.
func (s Source) Noun() string { return strings.ToLower(string(s.Kind)) }

// References returns the references in some content that name an exact version of a chart, in order.
func References(content *v1alpha1.Content) []Reference {
	var references []Reference
	for i := range content.Charts {
		spec := &content.Charts[i]
		if len(spec.Archive) > 0 || spec.Source != "" {
			// The content holds the chart itself, or Readings has it.
			continue
		}
		source := Source{
			Kind:       v1alpha1.ArtifactChart,
			Repository: spec.Repository,
			Name:       spec.Chart,
			Version:    spec.Version,
			Digest:     spec.Digest,
		}
		if !IsRange(spec.Version) {
			references = append(references, Reference{Entry: spec.Name, Source: source})
		}
		for _, entry := range spec.MemberValues {
			if entry.Version == "" {
				continue
			}
			source.Version = entry.Version
			source.Digest = entry.Digest
			references = append(references, Reference{Entry: chart.VersionName(spec.Name, entry.Name), Source: source})
		}
	}
	return references
}

// setDigest makes the entry of a reference, in some content, name a digest.
func (r Reference) setDigest(content *v1alpha1.Content, digest string) {
	for i := range content.Charts {
		spec := &content.Charts[i]
		if spec.Name == r.Entry {
			spec.Digest = digest
		}
		for n := range spec.MemberValues {
			if chart.VersionName(spec.Name, spec.MemberValues[n].Name) == r.Entry {
				spec.MemberValues[n].Digest = digest
			}
		}
	}
}

// ResolvedTo returns the reference as one for which only the artifact that a list has for it will do.
// If the list has none, it returns the reference as it is.
func (r Reference) ResolvedTo(artifacts []v1alpha1.Artifact) Reference {
	for _, a := range artifacts {
		if a.Kind == r.Source.Kind && a.Name == r.Entry {
			r.Source.Digest = cmp.Or(r.Source.Digest, a.Digest)
		}
	}
	return r
}

func (r Reference) artifact(pin v1alpha1.ChartPin) v1alpha1.Artifact {
	return v1alpha1.Artifact{Kind: r.Source.Kind, Name: r.Entry, Digest: pin.Digest, Bytes: pin.Bytes}
}

// Fetcher gets the bytes of an artifact, for a Bundle that may use its source.
type Fetcher interface {
	Fetch(ctx context.Context, owner manifest.Owner, source Source) ([]byte, error)
}

// Blob names some bytes.
type Blob struct {
	Digest string
	Bytes  int64
}

// BlobOf returns the name of some bytes.
func BlobOf(data []byte) Blob { return Blob{Digest: chart.Digest(data), Bytes: int64(len(data))} }
