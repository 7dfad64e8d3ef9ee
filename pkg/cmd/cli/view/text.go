// Package view lays out what the CLI shows. It turns API objects into text and talks to no cluster.
package view

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Style says how to show things.
type Style struct {
	// Colour is true on a terminal.
	Colour bool
	// Program is how the user calls the CLI, for the commands that are suggested.
	Program string
	// Denied are the verbs that the user may not run, and so is told to ask for.
	Denied []string
}

// Tone is a terminal's code for a colour or a weight.
type Tone string

// The tones, by what they mean.
const (
	Plain  Tone = ""
	Strong Tone = "1"
	Faint  Tone = "2"
	Bad    Tone = "31"
	Good   Tone = "32"
	Busy   Tone = "33"
)

// Paint returns the text in a tone.
func (s Style) Paint(tone Tone, text string) string {
	if !s.Colour || tone == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// oneLine keeps a member's message from breaking a table or driving the terminal.
func oneLine(text string) string { return message.Clean(text) }

type cell struct {
	text string
	tone Tone
}

func plain(value any) cell { return cell{text: fmt.Sprint(value)} }

// table aligns the rows under the header, and leaves out the columns that are empty.
// It does its own padding because text/tabwriter counts colour codes as width.
func (s Style) table(header []string, rows [][]cell) string {
	if len(rows) == 0 {
		return ""
	}
	const gap = 3
	widths := make([]int, len(header))
	titles := make([]cell, len(header))
	for i, title := range header {
		titles[i] = cell{title, Faint}
		for _, row := range rows {
			if row[i].text != "" {
				widths[i] = max(widths[i], len(title), utf8.RuneCountInString(oneLine(row[i].text)))
			}
		}
	}
	var text strings.Builder
	for _, row := range slices.Concat([][]cell{titles}, rows) {
		var line strings.Builder
		for i, c := range row {
			if widths[i] > 0 {
				content := oneLine(c.text)
				line.WriteString(s.Paint(c.tone, content))
				line.WriteString(strings.Repeat(" ", widths[i]+gap-utf8.RuneCountInString(content)))
			}
		}
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return text.String()
}

// paragraphs joins the blocks that are not empty with blank lines.
func paragraphs(blocks ...string) string {
	return strings.Join(slices.DeleteFunc(blocks, func(block string) bool { return block == "" }), "\n")
}

// Count returns "1 member" or "2 members".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Names lists the first few of some names.
func Names(names []string) string {
	const few = 8
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

// Age returns how long ago something was, as kubectl words it.
func Age(then metav1.Time, now time.Time) string {
	return duration.HumanDuration(now.Sub(then.Time))
}

func objectName(reference v1alpha1.ObjectReference) string { return manifest.ID(reference).String() }

func explained(reason, message string) string {
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}

func unlessZero(n int64) cell {
	if n == 0 {
		return cell{}
	}
	return plain(n)
}
