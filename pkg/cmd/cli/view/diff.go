package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Diff shows what a preview would change, once for all members that would
// change alike. It is empty if nothing would.
func (s Style) Diff(preview *v1alpha1.Preview) string {
	type change struct {
		placement v1alpha1.PlacementChange
		objects   string
	}
	var changes []change
	members := map[change][]string{}
	for _, cluster := range preview.Clusters {
		if cluster.Change == v1alpha1.PlacementKeep && len(cluster.Objects) == 0 {
			continue
		}
		c := change{cluster.Change, s.objectChanges(cluster)}
		if members[c] == nil {
			changes = append(changes, c)
		}
		members[c] = append(members[c], cluster.Name)
	}
	var blocks []string
	for _, c := range changes {
		heading := strings.Join(members[c], ", ") + placementNotes[c.placement]
		blocks = append(blocks, s.Paint(Strong, heading)+"\n"+c.objects)
	}
	return paragraphs(blocks...)
}

var placementNotes = map[v1alpha1.PlacementChange]string{
	v1alpha1.PlacementGain: " (newly placed)",
	v1alpha1.PlacementLose: " (withdrawn)",
}

// Caveats returns what a user should know beside the differences of a preview.
func Caveats(preview *v1alpha1.Preview) []string {
	var caveats []string
	for _, exclusion := range preview.Excluded {
		if exclusion.Reason != v1alpha1.ReasonNotPicked {
			caveats = append(caveats, ExclusionLine(exclusion))
		}
	}
	for _, warning := range preview.Warnings {
		caveats = append(caveats, oneLine(warning))
	}
	return caveats
}

var actionMarks = map[v1alpha1.PreviewAction]cell{
	v1alpha1.ActionCreate:   {"+", Good},
	v1alpha1.ActionChange:   {"~", Busy},
	v1alpha1.ActionAdopt:    {"<", Busy},
	v1alpha1.ActionRelease:  {">", Busy},
	v1alpha1.ActionRecreate: {"*", Bad},
	v1alpha1.ActionPrune:    {"-", Bad},
	v1alpha1.ActionConflict: {"!", Bad},
	v1alpha1.ActionFail:     {"!", Bad},
}

// lineTones has the tone of a line of a diff, by its first character.
var lineTones = map[byte]Tone{'-': Bad, '+': Good}

func (s Style) objectChanges(cluster v1alpha1.ClusterPreview) string {
	var text strings.Builder
	// In a new namespace every object has the same remark, which is said once.
	remarks := map[string]int{}
	for _, object := range cluster.Objects {
		if object.Action == v1alpha1.ActionCreate && object.Message != "" {
			remarks[object.Message]++
		}
	}
	for _, object := range cluster.Objects {
		if object.Action == v1alpha1.ActionCreate && remarks[object.Message] > 1 {
			object.Message = ""
		}
		text.WriteString(s.Action(object))
		for _, line := range fieldLines(object.Fields) {
			fmt.Fprintf(&text, "    %s\n", s.Paint(lineTones[line[0]], oneLine(line)))
		}
	}
	for _, remark := range slices.Sorted(maps.Keys(remarks)) {
		if remarks[remark] > 1 {
			fmt.Fprintf(&text, "  %s\n", s.Paint(Faint, Count(remarks[remark], "new object")+": "+oneLine(remark)))
		}
	}
	if cluster.Unchanged > 0 {
		fmt.Fprintf(&text, "  %s\n", s.Paint(Faint, Count(int(cluster.Unchanged), "object")+" unchanged"))
	}
	return text.String()
}

// Action shows what is to happen to one object, in a line.
func (s Style) Action(object v1alpha1.ObjectPreview) string {
	mark := actionMarks[object.Action]
	action := s.Paint(mark.tone, fmt.Sprintf("%s %-8s", mark.text, strings.ToLower(string(object.Action))))
	return fmt.Sprintf("  %s %s\n", action, oneLine(explained(objectName(object.ObjectReference), object.Message)))
}

// Refusals returns a line for each object that a member would refuse.
// It also has one for each member for which the Bundle cannot be rendered.
func Refusals(preview *v1alpha1.Preview) []string {
	lines := objectsWith(preview, v1alpha1.ActionFail)
	for _, cluster := range preview.Clusters {
		if strings.HasPrefix(cluster.Error, v1alpha1.ReasonRenderFailed+": ") {
			lines = append(lines, oneLine(cluster.Name+": "+cluster.Error))
		}
	}
	return lines
}

// Conflicts returns a line for each object that would not be written, because it is somebody else's or is held.
func Conflicts(preview *v1alpha1.Preview) []string {
	return objectsWith(preview, v1alpha1.ActionConflict)
}

func objectsWith(preview *v1alpha1.Preview, action v1alpha1.PreviewAction) (lines []string) {
	for _, cluster := range preview.Clusters {
		for _, object := range cluster.Objects {
			if object.Action == action {
				line := cluster.Name + ": " + explained(objectName(object.ObjectReference), object.Message)
				lines = append(lines, oneLine(line))
			}
		}
	}
	return lines
}
