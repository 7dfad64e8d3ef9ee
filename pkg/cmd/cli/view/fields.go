package view

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// fieldLines shows changes as a line diff of the object's YAML, with only the keys that lead to them for context.
// Each line begins with a space, a minus or a plus.
func fieldLines(fields []v1alpha1.FieldChange) (lines []string) {
	var shown []string
	for _, field := range fields {
		path, _ := manifest.ParsePointer(field.Path) // An invalid one is shown as a key.
		if len(path) == 0 {
			path = manifest.Pointer{field.Path}
		}
		headings := make([]string, len(path))
		for i, key := range path {
			headings[i] = scalar(key) + ":"
		}
		last, isItem := len(path)-1, false
		named, _ := manifest.ParsePointer(field.NamedPath) // An invalid one is shown as if there were no lists.
		for at, segment := range named[:min(len(named), len(path))] {
			if segment == path[at] {
				continue
			}
			headings[at], isItem = "- # item "+path[at], at == last
			if name, has := strings.CutPrefix(segment, "[name="); has {
				headings[at] = "- name: " + scalar(strings.TrimSuffix(name, "]"))
			}
		}
		for depth, heading := range headings[:last] {
			if depth >= len(shown) || !slices.Equal(shown[:depth+1], headings[:depth+1]) {
				lines = append(lines, "  "+strings.Repeat("  ", depth)+heading)
			}
		}
		if shown = headings[:last]; isItem {
			headings[last] = "-"
		}
		for _, line := range valueLines(headings[last], field.From, field.To) {
			lines = append(lines, line[:2]+strings.Repeat("  ", last)+line[2:])
		}
	}
	return lines
}

// valueLines compares two values line by line, so that a configuration file shows only where it differs.
func valueLines(heading, from, to string) (lines []string) {
	const context = 2
	before, after := asYAML(heading, from), asYAML(heading, to)
	if slices.Equal(before, after) {
		// They are hidden.
		return slices.Concat(marked("- ", before), marked("+ ", after))
	}
	for _, group := range difflib.NewMatcher(before, after).GetGroupedOpCodes(context) {
		if group[0].I1 > 0 {
			if len(lines) == 0 {
				lines = append(lines, "  "+before[0])
			}
			if group[0].I1 > 1 {
				lines = append(lines, "    ...")
			}
		}
		for _, span := range group {
			if span.Tag == 'e' {
				lines = append(lines, marked("  ", before[span.I1:span.I2])...)
			} else {
				lines = slices.Concat(lines, marked("- ", before[span.I1:span.I2]), marked("+ ", after[span.J1:span.J2]))
			}
		}
	}
	return lines
}

func marked(mark string, lines []string) []string {
	result := make([]string, len(lines))
	for i, line := range lines {
		result[i] = mark + line
	}
	return result
}

// asYAML returns the lines of a JSON value under its key, or under the dash of an item.
func asYAML(heading, value string) []string {
	var text string
	switch {
	case value == "":
		return nil
	case json.Unmarshal([]byte(value), &text) == nil && strings.Contains(text, "\n"):
		// The library would put a text with a tab or a trailing space on one line.
		return append([]string{heading + " |" + map[bool]string{false: "-"}[strings.HasSuffix(text, "\n")]}, marked("  ", strings.Split(strings.TrimSuffix(text, "\n"), "\n"))...)
	case strings.HasPrefix(value, `"`):
		return []string{heading + " " + scalar(text)}
	}
	encoded, err := yaml.JSONToYAML([]byte(value))
	if err != nil || len(value) <= len("{}") || !strings.ContainsAny(value[:1], "{[") {
		return []string{heading + " " + value}
	}
	lines := marked("  ", strings.Split(strings.TrimSuffix(string(encoded), "\n"), "\n"))
	if heading == "-" {
		lines[0] = "-" + lines[0][1:]
		return lines
	}
	return append([]string{heading}, lines...)
}

// scalar writes a text on one line, in quotes if YAML needs them.
func scalar(text string) string {
	if encoded, err := yaml.Marshal(text); err == nil && strings.Join(strings.Fields(string(encoded)), " ") == text {
		return text
	}
	return fmt.Sprintf("%q", text)
}
