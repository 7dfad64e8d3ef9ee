package manifest

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// EscapeForYAML returns JSON that means the same to a YAML parser. An API server reads the body of an apply as YAML,
// which takes U+0085, U+2028 and U+2029 for line breaks, and refuses other characters that JSON allows.
func EscapeForYAML(body []byte) []byte {
	// Every character that needs an escape begins with one of these bytes.
	has := func(first byte) bool { return bytes.IndexByte(body, first) >= 0 }
	mayNeedEscapes := has(0x7f) || has(0xc2) || has(0xe2) || has(0xef)
	if !mayNeedEscapes {
		return body
	}
	escaped := make([]byte, 0, len(body)+64)
	for len(body) > 0 {
		r, size := utf8.DecodeRune(body)
		if needsEscape(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, body[:size]...)
		}
		body = body[size:]
	}
	return escaped
}

// needsEscape reports whether YAML would refuse or misread a character that JSON allows.
func needsEscape(r rune) bool {
	switch r {
	case 0x2028, 0x2029, 0xfeff, 0xfffe, 0xffff:
		return true
	}
	return r >= 0x7f && r <= 0x9f
}
