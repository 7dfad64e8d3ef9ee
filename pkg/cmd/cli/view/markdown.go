package view

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Whatever a user or a repository has written stands in a code span or a code block, where it cannot make a link,
// a mention, a table's cell or HTML.

const (
	// maxMarkdown keeps a plan within the 65,536 characters that GitHub takes for a comment.
	maxMarkdown = 60_000
	// maxRows bounds the table, so that it leaves room for the changes.
	maxRows = 100
	// maxBlockBytes bounds what is shown for one group of members, so that a large change leaves room for others.
	maxBlockBytes = 12_000
)

// Markdown shows a plan for the reviewers of a pull request: a table of the Bundles, and then their changes.
// ref may be empty.
func Markdown(plan []Planned, ref string) string {
	var text strings.Builder
	text.WriteString("## Flotilla's plan")
	if ref != "" {
		text.WriteString(" for " + codeSpan(ref))
	}
	text.WriteString("\n\n" + planSummary(plan) + "\n")
	shown := worthShowing(plan)
	text.WriteString(planTable(shown))

	leftOut := 0
	for _, p := range shown {
		heading := "\n### " + codeSpan(p.Ref.String()) + p.fateNote() + "\n"
		for _, section := range markdownSections(p) {
			if text.Len()+len(heading)+len(section) > maxMarkdown {
				leftOut++
				continue
			}
			text.WriteString(heading + section)
			heading = ""
		}
	}
	if leftOut > 0 {
		fmt.Fprintf(&text, "\n**This is not the whole plan.** It lacks %s, which it has without `-o markdown`.\n",
			Count(leftOut, "section"))
	}
	return text.String()
}

func markdownSections(p Planned) (sections []string) {
	if remarks := p.remarks(); len(remarks) > 0 {
		sections = append(sections, "\n"+codeBlock(remarks))
	}
	for _, g := range groupsOf(p.Preview) {
		members := fmt.Sprintf("\nIn **%s**: %s\n\n", Count(len(g.members), "member"), codeSpan(Names(g.members)))
		sections = append(sections, members+codeBlock(g.lines))
	}
	return sections
}

// tableColumns says which actions each column of the table counts.
var tableColumns = [][]v1alpha1.PreviewAction{
	{v1alpha1.ActionCreate},
	{v1alpha1.ActionChange, v1alpha1.ActionAdopt, v1alpha1.ActionRelease},
	{v1alpha1.ActionPrune, v1alpha1.ActionRecreate},
	{v1alpha1.ActionFail, v1alpha1.ActionConflict},
}

func planTable(plan []Planned) string {
	if len(plan) == 0 {
		return ""
	}
	text := "\n| Bundle | Members | Created | Changed | Deleted | Refused |\n|---|--:|--:|--:|--:|--:|\n"
	for _, p := range plan[:min(len(plan), maxRows)] {
		// Within a table, a bar ends the cell even in a code span.
		name := codeSpan(strings.ReplaceAll(p.Ref.String(), "|", "?")) + p.fateNote()
		if p.Failure != nil {
			name += " **fails**"
		}
		var changing []v1alpha1.ClusterPreview
		if p.Preview != nil {
			changing = slices.Clone(p.Preview.Clusters)
			changing = slices.DeleteFunc(changing, func(c v1alpha1.ClusterPreview) bool { return !changes(c) })
		}
		text += fmt.Sprintf("| %s | %d |", name, len(changing))
		for _, actions := range tableColumns {
			text += fmt.Sprintf(" %d |", countObjects(changing, actions))
		}
		text += "\n"
	}
	if len(plan) > maxRows {
		text += fmt.Sprintf("| and %d more | | | | | |\n", len(plan)-maxRows)
	}
	return text
}

// countObjects counts the objects that get one of some actions, each once for all members.
func countObjects(clusters []v1alpha1.ClusterPreview, actions []v1alpha1.PreviewAction) int {
	objects := sets.New[v1alpha1.ObjectReference]()
	for _, cluster := range clusters {
		for _, object := range cluster.Objects {
			if slices.Contains(actions, object.Action) {
				objects.Insert(object.ObjectReference)
			}
		}
	}
	return objects.Len()
}

var backticks = regexp.MustCompile("`+")

// fenceFor returns more backticks than a text has in a row, and at least some number of them.
func fenceFor(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

func codeSpan(text string) string {
	const longest = 400
	text = oneLine(text)
	text = strings.ToValidUTF8(text[:min(len(text), longest)], "")
	fence := fenceFor(text, 1)
	if len(fence) > 1 {
		return fence + " " + text + " " + fence
	}
	return fence + text + fence
}

func codeBlock(lines []string) string {
	var text strings.Builder
	omitted := 0
	for _, line := range lines {
		// A long list of fields gives way, so that the objects after it are still named.
		room := maxBlockBytes
		if isFieldLine(line) {
			room = maxBlockBytes / 2
		}
		if text.Len()+len(line) > room || omitted > 0 && isFieldLine(line) {
			omitted++
			continue
		}
		text.WriteString(line + "\n")
	}
	if omitted > 0 {
		fmt.Fprintf(&text, "# This lacks %s, which the plan has without -o markdown.\n", Count(omitted, "line"))
	}
	fence := fenceFor(text.String(), 3)
	return fence + "diff\n" + text.String() + fence + "\n"
}

func isFieldLine(line string) bool { return strings.HasPrefix(line[1:], "  ") }
