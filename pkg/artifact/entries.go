package artifact

import (
	"regexp"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Entry is an image, or a chart from a repository, as some content names it.
type Entry struct {
	Kind v1alpha1.ArtifactKind
	// Name is that of the entry in images or charts.
	Name string
	// URL is that of the repository. Chart is the name of a chart within that.
	URL, Chart string
	// Exactly one of these says which versions will do.
	Exact, Range, Pattern string
}

var exactVersion = regexp.MustCompile(`^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)

// IsRange reports whether the version of a chart is a range, and not one exact version.
func IsRange(version string) bool { return version != "" && !exactVersion.MatchString(version) }

// Entries returns those of some content that have version pins: the charts with a range, and all images.
func Entries(content *v1alpha1.Content) []Entry {
	var entries []Entry
	for _, entry := range AllEntries(content) {
		if entry.Kind == v1alpha1.ArtifactImage || entry.Exact == "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// AllEntries is Entries with the charts that have an exact version, which chart pins resolve.
func AllEntries(content *v1alpha1.Content) []Entry {
	var entries []Entry
	for i := range content.Charts {
		spec := &content.Charts[i]
		if spec.Repository == "" {
			continue
		}
		entry := Entry{Kind: v1alpha1.ArtifactChart, Name: spec.Name, URL: spec.Repository, Chart: spec.Chart}
		if IsRange(spec.Version) {
			entry.Range = spec.Version
		} else {
			entry.Exact = spec.Version
		}
		entries = append(entries, entry)
	}
	for _, image := range content.Images {
		entries = append(entries, EntryOfImage(image))
	}
	return entries
}

// EntryOfImage returns the entry of an image.
func EntryOfImage(image v1alpha1.Image) Entry {
	return Entry{
		Kind: v1alpha1.ArtifactImage, Name: image.Name,
		URL:   integration.SchemeOCI + "://" + manifest.ImageRepository(image.Name),
		Exact: image.Tag, Range: image.Version, Pattern: image.TagPattern,
	}
}

// String names the entry in messages, as in "chart web".
func (e Entry) String() string { return strings.ToLower(string(e.Kind)) + " " + e.Name }

// Wanted returns the exact version, the range or the pattern.
func (e Entry) Wanted() string { return e.Exact + e.Range + e.Pattern }

// Source returns where one version of a chart comes from. digest may be empty.
func (e Entry) Source(version, digest string) Source {
	return Source{Kind: e.Kind, Repository: e.URL, Name: e.Chart, Version: version, Digest: digest}
}

// Resolved returns one version of the entry.
func (e Entry) Resolved(version string, blob Blob) v1alpha1.ResolvedVersion {
	return v1alpha1.ResolvedVersion{
		Kind: e.Kind, Name: e.Name, Repository: e.origin(), Version: version, Digest: blob.Digest, Bytes: blob.Bytes,
	}
}

// origin is empty for an image, whose name is its repository.
func (e Entry) origin() string {
	if e.Kind == v1alpha1.ArtifactImage {
		return ""
	}
	return strings.TrimSuffix(e.URL, "/") + "/" + e.Chart
}

// Has reports whether a version is one of an entry with the same name and repository.
func (e Entry) Has(version v1alpha1.ResolvedVersion) bool {
	switch {
	case version.Kind != e.Kind:
		return false
	case e.Kind == v1alpha1.ArtifactImage:
		return manifest.ImageRepository(version.Name) == manifest.ImageRepository(e.Name)
	}
	return version.Name == e.Name && version.Repository == e.origin()
}

// Failure returns why the entry gives a Bundle nothing new.
func (e Entry) Failure(reason string, cause error) *Failure {
	return &Failure{Reason: reason, Message: e.String() + ": " + message.Shorten(cause.Error())}
}

// IsPromoted reports whether a Bundle takes the entry's version from another Bundle.
func (e Entry) IsPromoted(b *v1alpha1.Bundle) bool { return b.Spec.PromoteFrom != nil && e.Exact == "" }

// IsPromoted reports whether a Bundle takes the source's commit from another Bundle.
func (r Reading) IsPromoted(b *v1alpha1.Bundle) bool {
	return b.Spec.PromoteFrom != nil && !r.isExact()
}

func (r Reading) isExact() bool {
	ref := r.Wanted()
	return ref.Tag+ref.Commit+ref.Digest != "" || checkout.IsCommit(ref.Name) || chart.IsDigest(ref.Name)
}

// At returns a reading of the same paths at one commit or digest. It is for fetching, and has another Digest.
func (r Reading) At(commit string) Reading {
	source := *r.BundleSource
	source.Ref = &v1alpha1.SourceRef{Name: commit}
	return Reading{BundleSource: &source, Items: r.Items}
}

// Follows reports whether a Bundle can get a revision with no edit of its spec.
func Follows(spec *v1alpha1.BundleSpec) bool {
	return len(spec.Sources) > 0 || spec.PromoteFrom != nil || len(Entries(&spec.Content)) > 0
}

// PolicyOf returns a Bundle's spec.follow, with its defaults.
func PolicyOf(b *v1alpha1.Bundle) v1alpha1.FollowPolicy {
	var policy v1alpha1.FollowPolicy
	if b.Spec.Follow != nil {
		policy = *b.Spec.Follow
	}
	v1alpha1.SetDefaults_FollowPolicy(&policy)
	return policy
}
