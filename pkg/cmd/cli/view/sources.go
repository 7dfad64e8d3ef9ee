package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Source is one of a Bundle's sources, as far as it has been followed. All of it is plain text.
type Source struct {
	Name, URL, Ref string
	// Seen is the newest commit that yields the latest revision, and Made the one that this was built from.
	Seen string
	Made Commit
	// Failure and Hold say why a newer commit is not taken, if one is not.
	Failure, Hold string
}

// Commit is one that a revision was built from. Its author and its subject are whatever the repository says.
type Commit struct {
	ID, Author, Subject string
}

// ShortCommit abbreviates the ID of a commit, or the digest of an artifact.
func ShortCommit(id string) string {
	const digits = 8
	return id[:min(len(id), strings.Index(id, ":")+1+digits)]
}

func commitOf(c v1alpha1.SourceCommit) Commit {
	return Commit{ID: ShortCommit(c.Commit), Author: c.Author, Subject: c.Subject}
}

// Stalls reports whether a source's failure needs somebody to act. failure may be nil.
func Stalls(failure *v1alpha1.SourceFailure) bool {
	return failure != nil && failure.Reason != v1alpha1.ReasonSourceUnavailable
}

// SourcesOf returns the sources of a Bundle.
func SourcesOf(b *v1alpha1.Bundle) []Source {
	var sources []Source
	for _, spec := range b.Spec.Sources {
		source := Source{Name: spec.Name, URL: spec.URL, Ref: "default"}
		if ref := spec.Ref; ref != nil {
			pinned := ShortCommit(cmp.Or(ref.Commit, ref.Digest))
			source.Ref = cmp.Or(ref.Branch, ref.Tag, ref.Version, ref.Name, pinned, source.Ref)
		}
		for _, pin := range b.Status.SourcePins {
			isLatest := pin.FirstRevision <= b.Status.Revision && b.Status.Revision <= pin.LastRevision
			if pin.Source == spec.Name && isLatest {
				source.Made = commitOf(pin.SourceCommit)
			}
		}
		for _, status := range b.Status.Sources {
			if status.Name == spec.Name {
				source.note(status)
			}
		}
		sources = append(sources, source)
	}
	return sources
}

func (s *Source) note(status v1alpha1.SourceStatus) {
	s.Seen = ShortCommit(status.Commit)
	if failure := status.Failure; failure != nil {
		s.Failure = oneLine(explained(failure.Reason, failure.Message))
	}
	if held := status.Held; held != nil {
		s.Hold = "a rollback has left " + cmp.Or(ShortCommit(held.Commit), "its newest commit")
	}
}

// sources shows a Bundle's sources, and what keeps any from being followed.
func (s Style) sources(b *v1alpha1.Bundle) string {
	var rows [][]cell
	var remarks string
	for _, source := range SourcesOf(b) {
		var later cell
		if source.Seen != source.Made.ID {
			later = plain(source.Seen)
		}
		rows = append(rows, []cell{
			plain(source.Name), plain(source.URL), plain(source.Ref),
			plain(source.Made.ID), later, plain(source.Made.Author), plain(source.Made.Subject),
		})
		// The failure names its source, and heads the status if it stalls the Bundle.
		if source.Failure != "" && source.Failure != OfBundle(b).Why() {
			remarks += s.Paint(Bad, source.Failure) + "\n"
		}
		if source.Hold != "" {
			remarks += fmt.Sprintf("Source %s: %s, and waits for a newer one.\n", source.Name, oneLine(source.Hold))
		}
	}
	return s.table([]string{"SOURCE", "URL", "REF", "COMMIT", "SAME AT", "AUTHOR", "SUBJECT"}, rows) + remarks
}

// sourceSteps says how to take again what has failed, or what a rollback has left.
func (s Style) sourceSteps(b *v1alpha1.Bundle) string {
	holdsCommit := slices.ContainsFunc(b.Status.Sources, func(s v1alpha1.SourceStatus) bool { return s.Held != nil })
	holdsVersion := slices.ContainsFunc(b.Status.Versions, func(v v1alpha1.VersionStatus) bool { return v.Held != nil })
	if !holdsCommit && !holdsVersion {
		return ""
	}
	return s.suggest(b, "try again what was rolled back", "refresh", " --retry")
}

// NewCommits returns the commits of one of some revisions that the one before does not have. They are oldest first.
func NewCommits(revisions []*v1alpha1.BundleRevision, i int) (commits []Commit) {
	for _, c := range revisions[i].Commits {
		if i == 0 || !slices.Contains(revisions[i-1].Commits, c) {
			commits = append(commits, commitOf(c))
		}
	}
	return commits
}

func commitsLine(commits []Commit) string {
	var texts []string
	for _, c := range commits {
		text := strings.TrimSpace(c.ID + " " + c.Subject)
		if c.Author != "" {
			text += " (" + c.Author + ")"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}

// RevisionChanges is ContentChanges with the folders, charts, files and images that differ with no edit.
func RevisionChanges(before, after *v1alpha1.BundleRevision) string {
	var moved []string
	for _, a := range after.Artifacts {
		changed := slices.ContainsFunc(before.Artifacts, func(b v1alpha1.Artifact) bool {
			return b.Kind == a.Kind && b.Name == a.Name && b.Digest != a.Digest
		})
		if changed && (len(after.Commits) > 0 || a.Version != "") {
			moved = append(moved, "~"+strings.ToLower(string(a.Kind))+"/"+a.Name)
		}
	}
	edits := ContentChanges(before.Content, after.Content)
	if len(moved) == 0 {
		return edits
	}
	if edits == "" || edits == hiddenValues {
		return Names(moved)
	}
	return edits + ", " + Names(moved)
}

// compareCommits returns a difference for each source that two revisions have at different commits.
func compareCommits(before, after []v1alpha1.SourceCommit) (differences []Difference) {
	for _, to := range after {
		i := slices.IndexFunc(before, func(c v1alpha1.SourceCommit) bool { return c.Source == to.Source })
		if i < 0 || before[i].Commit == to.Commit {
			continue
		}
		differences = append(differences, Difference{Name: "source " + to.Source, Change: "changed", Lines: []string{
			oneLine("- " + commitsLine([]Commit{commitOf(before[i])})),
			oneLine("+ " + commitsLine([]Commit{commitOf(to)})),
		}})
	}
	return differences
}

// compareVersions is compareCommits for images, and for charts with a range.
func compareVersions(before, after []v1alpha1.Artifact) (differences []Difference) {
	for _, to := range after {
		i := slices.IndexFunc(before, func(a v1alpha1.Artifact) bool { return a.Kind == to.Kind && a.Name == to.Name })
		if to.Version == "" || i < 0 || before[i] == to {
			continue
		}
		name := "version of " + strings.ToLower(string(to.Kind)) + " " + to.Name
		differences = append(differences, Difference{Name: oneLine(name), Change: "changed", Lines: []string{
			oneLine("- " + before[i].Version + " " + ShortCommit(before[i].Digest)),
			oneLine("+ " + to.Version + " " + ShortCommit(to.Digest)),
		}})
	}
	return differences
}

// CompareRevisions is Compare, after the commits and versions in which two revisions differ.
func CompareRevisions(before, after *v1alpha1.BundleRevision) []Difference {
	return slices.Concat(
		compareCommits(before.Commits, after.Commits),
		compareVersions(before.Artifacts, after.Artifacts),
		Compare(before.Content, after.Content),
	)
}
