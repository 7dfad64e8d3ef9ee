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
	// shown are the headings above the field before, which need not be repeated.
	var shown []string
	for _, field := range fields {
		parents, heading := headingsOf(field)
		for depth, parent := range parents {
			isShown := depth < len(shown) && slices.Equal(shown[:depth+1], parents[:depth+1])
			if !isShown {
				lines = append(lines, "  "+strings.Repeat("  ", depth)+parent)
			}
		}
		shown = parents
		indent := strings.Repeat("  ", len(parents))
		for _, line := range valueLines(heading, field.From, field.To) {
			mark, text := line[:2], line[2:]
			lines = append(lines, mark+indent+text)
		}
	}
	return lines
}

// headingsOf returns the YAML lines that lead to a field, and the field's own key, or a dash for an item of a list.
func headingsOf(field v1alpha1.FieldChange) (parents []string, own string) {
	path, _ := manifest.ParsePointer(field.Path) // An invalid one is shown as a key.
	if len(path) == 0 {
		path = manifest.Pointer{field.Path}
	}
	named, _ := manifest.ParsePointer(field.NamedPath) // An invalid one is shown as if there were no lists.
	last := len(path) - 1
	headings := make([]string, len(path))
	for i, key := range path {
		// The two paths differ only where they go through an item of a list.
		isItem := i < len(named) && named[i] != key
		switch {
		case !isItem:
			headings[i] = scalar(key) + ":"
		case i == last:
			headings[i] = "-"
		default:
			headings[i] = itemHeading(key, named[i])
		}
	}
	return headings[:last], headings[last]
}

// itemHeading introduces an item of a list by its name, if its segment of the named path has one, or else by its index.
func itemHeading(index, segment string) string {
	if name, has := strings.CutPrefix(segment, "[name="); has {
		return "- name: " + scalar(strings.TrimSuffix(name, "]"))
	}
	return "- # item " + index
}

// valueLines compares two values line by line, so that a configuration file shows only where it differs.
func valueLines(heading, from, to string) (lines []string) {
	const context = 2
	before, after := asYAML(heading, from), asYAML(heading, to)
	if slices.Equal(before, after) {
		// The two values look the same only because they are hidden.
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
				lines = append(lines, marked("- ", before[span.I1:span.I2])...)
				lines = append(lines, marked("+ ", after[span.J1:span.J2])...)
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
	if value == "" {
		return nil
	}
	var text string
	isText := json.Unmarshal([]byte(value), &text) == nil
	if isText && strings.Contains(text, "\n") {
		// The library would put a text with a tab or a trailing space on one line.
		indicator := " |"
		if !strings.HasSuffix(text, "\n") {
			indicator += "-"
		}
		return append([]string{heading + indicator}, indented(text)...)
	}
	if strings.HasPrefix(value, `"`) {
		return []string{heading + " " + scalar(text)}
	}
	encoded, err := yaml.JSONToYAML([]byte(value))
	hasEntries := len(value) > len("{}") && strings.ContainsAny(value[:1], "{[")
	if err != nil || !hasEntries {
		return []string{heading + " " + value}
	}
	lines := indented(string(encoded))
	if heading == "-" {
		lines[0] = "-" + lines[0][1:]
		return lines
	}
	return append([]string{heading}, lines...)
}

// indented returns the lines of a text, each indented by one level.
func indented(text string) []string {
	return marked("  ", strings.Split(strings.TrimSuffix(text, "\n"), "\n"))
}

// scalar writes a text on one line, in quotes if YAML needs them.
func scalar(text string) string {
	encoded, err := yaml.Marshal(text)
	if err == nil && strings.Join(strings.Fields(string(encoded)), " ") == text {
		return text
	}
	return fmt.Sprintf("%q", text)
}
