package view

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// History shows the revisions, given oldest first, with who runs each and what it changed, and then their story.
func (s Style) History(b *v1alpha1.Bundle, revisions []*v1alpha1.BundleRevision, now time.Time) string {
	running := map[int64][]string{}
	for _, cluster := range b.Status.Clusters {
		running[cluster.Revision] = append(running[cluster.Revision], cluster.Name)
	}
	var rows [][]cell
	for i, revision := range revisions {
		var notes []string
		if revision.Revision == b.Status.Revision {
			notes = append(notes, "latest")
		}
		if revision.Revision == b.Status.LastGoodRevision {
			notes = append(notes, "last good")
		}
		if plan.InEmergency(&b.Status, revision.Revision) {
			notes = append(notes, "emergency")
		}
		changes := ""
		if i > 0 && revisions[i-1].Revision == revision.Revision-1 {
			changes = RevisionChanges(revisions[i-1], revision)
		}
		rows = append(rows, []cell{
			plain(revision.Revision),
			plain(Age(revision.CreationTimestamp, now)),
			plain(revision.Author),
			unlessZero(int64(len(objectsOf(revision.Content)))),
			plain(strings.Join(notes, ", ")),
			plain(Names(running[revision.Revision])),
			plain(changes),
			plain(CauseOf(revisions, i)),
			plain(commitsLine(NewCommits(revisions, i))),
			plain(Names(NewVersions(revisions, i))),
			plain(OutcomeOf(b, revision)),
		})
	}
	header := []string{
		"REVISION", "AGE", "AUTHOR", "OBJECTS", "NOTE", "MEMBERS", "CHANGES", "CAUSE", "COMMIT", "VERSIONS", "OUTCOME",
	}
	table := paragraphs(s.table(header, rows), s.story(b, revisions))
	if note := MaskNote(revisions...); note != "" {
		return table + "\n" + note + "\n"
	}
	return table
}

// MaskNote tells a reader from whom the server has hidden secrets that a comparison misses them.
// For other readers it is empty.
func MaskNote(revisions ...*v1alpha1.BundleRevision) string {
	if !slices.ContainsFunc(revisions, func(r *v1alpha1.BundleRevision) bool { return masking.Holds(&r.Content) }) {
		return ""
	}
	return "Secrets, packed charts and the strings in chart values are hidden from you, and so are changes to them."
}

func objectsOf(content v1alpha1.Content) []manifest.Manifest {
	// The server stores only what parses.
	objects, _ := manifest.Parse(content.Resources, "", nil)
	return objects
}

// hiddenValues is the change of a revision that seems the same to a reader from whom secrets are hidden.
const hiddenValues = "hidden values"

// ContentChanges names in a line what was added (+), changed (~) and dropped (-).
func ContentChanges(before, after v1alpha1.Content) string {
	masked := masking.Holds(&after)
	old := map[manifest.ID]map[string]any{}
	for _, object := range objectsOf(before) {
		old[object.ID] = object.Content
	}
	var changes []string
	for _, object := range objectsOf(after) {
		if content, existed := old[object.ID]; !existed {
			changes = append(changes, "+"+shortName(object.ID))
		} else if !reflect.DeepEqual(content, object.Content) {
			changes = append(changes, "~"+shortName(object.ID))
		}
		delete(old, object.ID)
	}
	for _, object := range objectsOf(before) {
		if old[object.ID] != nil {
			changes = append(changes, "-"+shortName(object.ID))
		}
	}
	changes = append(changes, chartChanges(before.Charts, after.Charts)...)
	before.Charts, after.Charts = nil, nil
	if !equality.Semantic.DeepEqual(before.Overrides, after.Overrides) {
		changes = append(changes, "overrides")
	}
	if !equality.Semantic.DeepEqual(before.Sources, after.Sources) {
		changes = append(changes, "sources")
	}
	if !equality.Semantic.DeepEqual(before.Images, after.Images) {
		changes = append(changes, "images")
	}
	before.Sources, after.Sources = nil, nil
	before.Images, after.Images = nil, nil
	before.Resources, after.Resources = nil, nil
	before.Overrides, after.Overrides = nil, nil
	if !equality.Semantic.DeepEqual(before, after) {
		changes = append(changes, "settings")
	}
	if len(changes) == 0 && masked {
		// Each revision differs from the one before, so the change must be in what is hidden.
		return hiddenValues
	}
	return Names(changes)
}

func chartChanges(before, after []v1alpha1.Chart) (changes []string) {
	find := func(charts []v1alpha1.Chart, name string) int {
		return slices.IndexFunc(charts, func(c v1alpha1.Chart) bool { return c.Name == name })
	}
	for _, chart := range after {
		i := find(before, chart.Name)
		switch {
		case i < 0:
			changes = append(changes, "+chart/"+chart.Name)
		case before[i].Version != chart.Version && chart.Version != "":
			changes = append(changes, "~chart/"+chart.Name+" to "+chart.Version)
		case !reflect.DeepEqual(before[i], chart):
			changes = append(changes, "~chart/"+chart.Name)
		}
	}
	for _, chart := range before {
		if find(after, chart.Name) < 0 {
			changes = append(changes, "-chart/"+chart.Name)
		}
	}
	return changes
}

// Contents counts the objects that are listed, the folders and the charts.
func Contents(content *v1alpha1.Content) string {
	folders := 0
	for _, source := range content.Sources {
		folders += len(source.Folders)
	}
	var parts []string
	if len(content.Resources) > 0 || folders+len(content.Charts)+len(content.FromHost) == 0 {
		parts = append(parts, Count(len(content.Resources), "object"))
	}
	if len(content.FromHost) > 0 {
		parts = append(parts, Count(len(content.FromHost), "reference")+" to the host")
	}
	if folders > 0 {
		parts = append(parts, Count(folders, "folder"))
	}
	if len(content.Charts) > 0 {
		parts = append(parts, Count(len(content.Charts), "chart"))
	}
	return strings.Join(parts, " and ")
}

func shortName(id manifest.ID) string { return fmt.Sprintf("%s/%s", id.Kind, id.Name) }

// CauseOf returns the change cause of one of some revisions, which are oldest first.
// It leaves out a cause that is the same as the one before, because that describes the earlier change.
func CauseOf(revisions []*v1alpha1.BundleRevision, i int) string {
	if i > 0 && revisions[i].ChangeCause == revisions[i-1].ChangeCause {
		return ""
	}
	return revisions[i].ChangeCause
}
