package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Planned is what a change would do to one of several Bundles.
type Planned struct {
	Ref hub.Ref
	// Fate is FateNew, FateDeleted or empty.
	Fate string
	// Preview is nil if there is none. Failure says what would go wrong, or could not be found out.
	Preview *v1alpha1.Preview
	Failure error
	Notes   []string
	// SettingsWait are the members at whose gates a change of the Bundle's settings waits.
	SettingsWait []string
}

// What can happen to a Bundle as a whole.
const (
	FateNew     = "new"
	FateDeleted = "deleted"
)

// Differs reports whether anything would change in some member.
func (p Planned) Differs() bool {
	objectsChange := p.Preview != nil && slices.ContainsFunc(p.Preview.Clusters, changes)
	return objectsChange || len(p.SettingsWait) > 0
}

func changes(cluster v1alpha1.ClusterPreview) bool {
	return cluster.Change != v1alpha1.PlacementKeep || len(cluster.Objects) > 0
}

// worthShowing returns the Bundles of which there is something to say, those that fail first.
func worthShowing(plan []Planned) []Planned {
	var failing, others []Planned
	for _, p := range plan {
		switch {
		case p.Failure != nil:
			failing = append(failing, p)
		case p.Differs() || len(p.Notes) > 0:
			others = append(others, p)
		}
	}
	return append(failing, others...)
}

func (p Planned) fateNote() string {
	if p.Fate == "" {
		return ""
	}
	return " (" + p.Fate + ")"
}

// remarks returns the lines that stand ahead of a Bundle's changes.
func (p Planned) remarks() (lines []string) {
	if p.Failure != nil {
		for line := range strings.Lines(p.Failure.Error()) {
			lines = append(lines, "! "+oneLine(strings.TrimSpace(line)))
		}
	}
	if len(p.SettingsWait) > 0 {
		lines = append(lines, "~ a change of its settings waits at the gate of "+Names(p.SettingsWait))
	}
	notes := p.Notes
	if p.Preview != nil {
		preview := *p.Preview
		if len(preview.Clusters) > 0 {
			// The same members are left out in each plan. One that is newly left out shows as withdrawn.
			preview.Excluded = nil
		}
		notes = slices.Concat(notes, Caveats(&preview))
	}
	// A gate has a line for each member.
	const few = 5
	for _, note := range notes[:min(len(notes), few)] {
		lines = append(lines, "# "+oneLine(note))
	}
	if len(notes) > few {
		lines = append(lines, "# and "+Count(len(notes)-few, "more note"))
	}
	return lines
}

// Plan shows what would change in several Bundles.
func (s Style) Plan(plan []Planned) string {
	var blocks []string
	for _, p := range worthShowing(plan) {
		text := s.Paint(Strong, oneLine(p.Ref.String()+p.fateNote())) + "\n" + s.planLines(p.remarks())
		for _, g := range groupsOf(p.Preview) {
			text += "  " + s.Paint(Strong, "in "+strings.Join(g.members, ", ")) + "\n" + s.planLines(g.lines)
		}
		blocks = append(blocks, text)
	}
	return paragraphs(append(blocks, planSummary(plan)+"\n")...)
}

func (s Style) planLines(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "    %s\n", s.Paint(lineTones[line[0]], line))
	}
	return text.String()
}

func planSummary(plan []Planned) string {
	differing, failing := 0, 0
	for _, p := range plan {
		if p.Differs() {
			differing++
		}
		if p.Failure != nil {
			failing++
		}
	}
	summary := fmt.Sprintf("%d of %s would change", differing, Count(len(plan), "Bundle"))
	if failing > 0 {
		summary += fmt.Sprintf(", and %d would fail or could not be examined", failing)
	}
	return summary + "."
}

// group is the changes that exactly the same members get.
type group struct {
	members []string
	// lines each begin with a mark or a space.
	lines []string
}

// ownName stands for the name of each member, in a change that differs in nothing else.
const ownName = "${{ cluster.name }}"

// groupsOf names each change once, with all the members that get it. So what a few members have to themselves does not
// repeat what they share with the rest. The largest groups come first. preview may be nil.
func groupsOf(preview *v1alpha1.Preview) []group {
	if preview == nil {
		return nil
	}
	texts := make([][]string, len(preview.Clusters))
	asItIs, withOwnName := map[string]int{}, map[string]int{}
	for i, cluster := range preview.Clusters {
		texts[i] = changeTexts(cluster)
		for _, text := range texts[i] {
			asItIs[text]++
			withOwnName[strings.ReplaceAll(text, cluster.Name, ownName)]++
		}
	}
	var order []string
	members := map[string][]string{}
	for i, cluster := range preview.Clusters {
		for _, text := range texts[i] {
			general := strings.ReplaceAll(text, cluster.Name, ownName)
			if withOwnName[general] > asItIs[text] {
				text = general
			}
			if members[text] == nil {
				order = append(order, text)
			}
			members[text] = append(members[text], cluster.Name)
		}
	}
	var groups []group
	index := map[string]int{}
	for _, text := range order {
		key := strings.Join(members[text], ",")
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, group{members: members[text]})
		}
		g := &groups[index[key]]
		g.lines = append(g.lines, strings.Split(text, "\n")...)
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(len(b.members), len(a.members)) })
	return groups
}

var placementLines = map[v1alpha1.PlacementChange]string{
	v1alpha1.PlacementGain: "+ the Bundle is newly placed",
	v1alpha1.PlacementLose: "- the Bundle is withdrawn",
}

// changeTexts returns the lines of each change in a member, as one text.
func changeTexts(cluster v1alpha1.ClusterPreview) (texts []string) {
	if line := placementLines[cluster.Change]; line != "" {
		texts = append(texts, line)
	}
	for _, object := range cluster.Objects {
		lines := []string{strings.TrimSpace(Style{}.Action(object))}
		for _, line := range fieldLines(object.Fields) {
			lines = append(lines, line[:1]+"  "+oneLine(line)[1:])
		}
		texts = append(texts, strings.Join(lines, "\n"))
	}
	return texts
}
