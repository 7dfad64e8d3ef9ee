// Package message keeps the texts in status and Events short.
package message

import "strings"

// MaxLength is about the most that Shorten returns.
const MaxLength = 400

// Shorten cuts the middle out of a long message. An API server puts the field at
// the start, the value in between and what is wrong at the end.
func Shorten(message string) string {
	if len(message) > MaxLength {
		const tail = MaxLength / 4
		message = message[:MaxLength-tail] + " ... " + message[len(message)-tail:]
	}
	return strings.ToValidUTF8(message, "")
}

// Some lists the first few of some names.
func Some(names []string) string {
	const shown = 5
	if len(names) > shown {
		return strings.Join(names[:shown], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}
