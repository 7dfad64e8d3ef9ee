package manifest

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// EscapeForYAML returns JSON that means the same to a YAML parser, which is what reads the body of an apply.
// That takes U+0085, U+2028 and U+2029 for line breaks, and refuses other characters that JSON allows.
func EscapeForYAML(body []byte) []byte {
	// These are the first bytes of all such characters.
	if bytes.IndexByte(body, 0x7f)&bytes.IndexByte(body, 0xc2)&bytes.IndexByte(body, 0xe2)&bytes.IndexByte(body, 0xef) == -1 {
		return body
	}
	escaped := make([]byte, 0, len(body)+64)
	for len(body) > 0 {
		r, size := utf8.DecodeRune(body)
		if r >= 0x7f && r <= 0x9f || r == 0x2028 || r == 0x2029 || r == 0xfeff || r == 0xfffe || r == 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, body[:size]...)
		}
		body = body[size:]
	}
	return escaped
}
