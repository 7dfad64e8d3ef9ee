package files

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// lineEnds are the replacements that make each line end in a plain newline.
// They also drop the byte order marks within a file that cat has joined from several.
var lineEnds = [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\n\uFEFF", "\n"}}

// DecodeText returns a file as UTF-8 with plain line ends.
func DecodeText(file string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, Position{File: file}.Errorf("cannot be decoded: %w", err)
	}
	for _, end := range lineEnds {
		text = bytes.ReplaceAll(text, []byte(end[0]), []byte(end[1]))
	}
	// A decoder puts the replacement character in place of what it cannot read.
	damaged := bytes.IndexRune(text, utf8.RuneError)
	if damaged >= 0 && !utf8.Valid(data) {
		return nil, positionAt(file, text, damaged).Errorf("is not UTF-8, or is damaged; save the file as UTF-8")
	}
	if control := bytes.IndexFunc(text, isControl); control >= 0 {
		at := positionAt(file, text, control)
		return nil, at.Errorf("has the control character %U; remove it, or save the file as UTF-8", text[control])
	}
	return text, nil
}

func isControl(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }

func positionAt(file string, text []byte, offset int) Position {
	return Position{File: file, Line: 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))}
}
