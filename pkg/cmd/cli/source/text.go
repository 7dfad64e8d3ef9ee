package source

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\uFEFF"

// decodeText returns a file as UTF-8 with plain line ends.
func decodeText(file string, data []byte) ([]byte, error) {
	if wide := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil {
			return nil, Position{File: file}.errorf("cannot be decoded: %w", err)
		}
		// The decoder puts a replacement character where the input is damaged.
		if at := bytes.IndexRune(decoded, utf8.RuneError); at >= 0 {
			return nil, positionAt(file, decoded, at).errorf("is damaged or cut short; save the file again as UTF-8")
		}
		data = decoded
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	// Files that were joined with cat have a mark at the start of each part.
	data = bytes.ReplaceAll(data, []byte("\n"+byteOrderMark), []byte("\n"))
	data = bytes.TrimLeft(data, byteOrderMark)

	for at := 0; at < len(data); {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size == 1 {
			return nil, positionAt(file, data, at).errorf("is not UTF-8; save the file as UTF-8")
		}
		if r < ' ' && r != '\n' && r != '\t' {
			return nil, positionAt(file, data, at).errorf("has the control character %U; remove it", r)
		}
		at += size
	}
	return data, nil
}

// wideEncoding recognises UTF-16 and UTF-32 by their marks, and UTF-16 also by
// the zero byte in its first character.
func wideEncoding(data []byte) encoding.Encoding {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case starts("\xff\xfe"), len(data) > 1 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case starts("\xfe\xff"), len(data) > 1 && data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

func positionAt(file string, text []byte, offset int) Position {
	return Position{File: file, Line: 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))}
}
