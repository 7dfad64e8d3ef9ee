package message

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Hidden stands for a value that a message must not quote.
const Hidden = "(hidden)"

// shortestBare is the length from which a string is hidden wherever it stands. A shorter one could be any word of
// the message, so it is hidden only where it stands as a value: between quotes, or after a colon or an equals sign.
const shortestBare = 8

// fileName finds the files of a chart, whose names often hold the name that the values give the application.
var fileName = regexp.MustCompile(`[\w.-]+/(templates|crds|charts)/[^\s:"()]+:\d+`)

// Conceal takes the strings of some decoded values out of a message, since those who read a status may not see them.
// It guards against a message that happens to quote one. It is no defence against the author of a template,
// who can give a value any form, and knows these values anyway.
func Conceal(message string, values ...any) string {
	var found []string
	for _, value := range values {
		for _, text := range stringsIn(nil, value) {
			for _, form := range formsOf(text) {
				if form != "" && strings.Contains(message, form) {
					found = append(found, form)
				}
			}
		}
	}
	// The longest comes first, so that no part of it is left over.
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	var pairs []string
	if file := fileName.FindString(message); file != "" {
		pairs = append(pairs, file, file)
	}
	for _, form := range slices.Compact(found) {
		if len(form) >= shortestBare {
			pairs = append(pairs, form, Hidden)
			continue
		}
		for _, around := range [][2]string{{`"`, `"`}, {`'`, `'`}, {"`", "`"}, {"=", ""}, {":", "@"}, {": ", "\n"}} {
			pairs = append(pairs, around[0]+form+around[1], around[0]+Hidden+around[1])
		}
	}
	return strings.TrimSuffix(strings.NewReplacer(pairs...).Replace(message+"\n"), "\n")
}

// formsOf returns the ways in which a message may quote a string, or one of its lines.
func formsOf(text string) []string {
	quoted := strconv.Quote(text)
	forms := []string{text, quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(text))}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != text {
			forms = append(forms, line)
		}
	}
	return forms
}

func stringsIn(texts []string, value any) []string {
	switch value := value.(type) {
	case string:
		texts = append(texts, value)
	case []any:
		for _, item := range value {
			texts = stringsIn(texts, item)
		}
	case map[string]any:
		for _, item := range value {
			texts = stringsIn(texts, item)
		}
	}
	return texts
}
