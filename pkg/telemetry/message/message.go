// Package message keeps the texts in status, in Events and on a terminal short and harmless.
package message

import (
	"fmt"
	"strings"
	"unicode"
)

// MaxLength is about the most that Shorten returns.
const MaxLength = 400

// Shorten cleans a message, and cuts the middle out of a long one. An API server puts
// the field at the start, the value in between and what is wrong at the end.
func Shorten(message string) string {
	cut := func(message string) string {
		if len(message) > MaxLength+len(" ... ") {
			const tail = MaxLength / 4
			message = message[:MaxLength-tail] + " ... " + message[len(message)-tail:]
		}
		return strings.ToValidUTF8(message, "")
	}
	// Cleaning can make it longer again.
	return cut(Clean(cut(message)))
}

// Unsafe reports whether a character can drive a terminal, begin a line, or change the order in which others are shown.
func Unsafe(r rune) bool {
	const firstBidiControl = 0x61c // Comparing with it spares most characters the search through the tables.
	return unicode.IsControl(r) ||
		(r >= firstBidiControl && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}

// Clean returns a text as one line that is safe to show. Line ends and tabs become spaces, and other unsafe
// characters are escaped.
func Clean(text string) string {
	return Escape(strings.Map(func(r rune) rune {
		if r == '\n' || r == '\r' || r == '\t' {
			return ' '
		}
		return r
	}, text))
}

// Escape writes each unsafe character but the line feed as JSON would escape it.
func Escape(text string) string {
	if !strings.ContainsFunc(text, Unsafe) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if r != '\n' && Unsafe(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// Some lists the first few names. It does not count the others, so that a status does not change with each of them.
func Some(names []string) string {
	const shown = 5
	if len(names) > shown {
		return strings.Join(names[:shown], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}

// First lists at most so many names, and counts the others. It is for a text that is written once.
func First(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
