package view

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Branch is an object of a tree, with its place in it.
type Branch struct {
	v1alpha1.TreeObject
	// Lines is what is drawn before it.
	Lines string
}

// Branches lays a tree out.
func Branches(tree *v1alpha1.Tree) []Branch {
	// last has the index of each owner's last child, and under has what is drawn before its children's own lines.
	last := map[types.UID]int{}
	under := map[types.UID]string{}
	for i, object := range tree.Objects {
		last[object.Owner] = i
	}
	branches := make([]Branch, len(tree.Objects))
	for i, object := range tree.Objects {
		branch := Branch{TreeObject: object}
		stem := under[object.Owner]
		switch {
		case object.Owner == "":
			// Nothing is drawn before a root.
		case last[object.Owner] == i:
			branch.Lines = stem + "└─ "
			under[object.UID] = stem + "   "
		default:
			branch.Lines = stem + "├─ "
			under[object.UID] = stem + "│  "
		}
		branches[i] = branch
	}
	return branches
}

// Restarts adds up the restarts of a pod's containers.
func (b Branch) Restarts() (sum int64) {
	for _, container := range b.Containers {
		sum += int64(container.Restarts)
	}
	return sum
}

// Tree shows what a Bundle has in a member. Without allEvents, only the warnings about what is not Ready are shown.
func (s Style) Tree(tree *v1alpha1.Tree, allEvents bool, now time.Time) string {
	var rows [][]cell
	var events strings.Builder
	for _, branch := range Branches(tree) {
		name := branch.Kind + "/" + branch.Name
		var namespace, age string
		if tree.Namespace == "" {
			namespace = branch.Namespace
		}
		if branch.CreatedAt != nil {
			age = Age(*branch.CreatedAt, now)
		}
		rows = append(rows, []cell{
			plain(branch.Lines + name),
			plain(namespace),
			stateCell(branch.State),
			unlessZero(branch.Restarts()),
			plain(age),
			plain(branch.Message),
		})
		for _, event := range branch.Events {
			explainsFault := event.Type == corev1.EventTypeWarning && branch.State != v1alpha1.StateReady
			if allEvents || explainsFault {
				line := fmt.Sprintf("%s: %s ago, %s: %s", name, Age(event.Time, now), event.Reason, event.Message)
				events.WriteString("  " + oneLine(line) + "\n")
			}
		}
	}
	text := s.table([]string{"OBJECT", "NAMESPACE", "STATE", "RESTARTS", "AGE", "REASON"}, rows)
	if text == "" {
		text = "It has no object here.\n"
	}
	if tree.Omitted > 0 {
		text += "and " + Count(int(tree.Omitted), "more object") + "\n"
	}
	if events.Len() > 0 {
		text += "\nEvents:\n"
	}
	return s.Paint(Strong, oneLine(tree.Member)) + "\n" + text + events.String()
}

var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

// LogLine keeps a line of a log from driving a terminal, or passing for another line. Colours are dropped.
func LogLine(line string) string {
	line = colourCodes.ReplaceAllString(line, "")
	line = strings.ReplaceAll(line, "\t", "    ")
	line = strings.ToValidUTF8(line, "\uFFFD")
	return message.Escape(line)
}
