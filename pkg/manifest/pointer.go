package manifest

import (
	"errors"
	"strings"
)

// Pointer is a parsed JSON pointer. The segment "*" stands for every key or index.
type Pointer []string

var (
	unescape = strings.NewReplacer("~1", "/", "~0", "~")
	escape   = strings.NewReplacer("/", "~1", "~", "~0")
)

// ParsePointer parses a JSON pointer to something inside an object.
func ParsePointer(text string) (Pointer, error) {
	if !strings.HasPrefix(text, "/") || text == "/" {
		return nil, errors.New(`must be a JSON pointer to a field, such as "/spec/replicas"`)
	}
	pointer := Pointer(strings.Split(text[1:], "/"))
	for i, segment := range pointer {
		pointer[i] = unescape.Replace(segment)
	}
	return pointer, nil
}

// String returns the pointer as text.
func (p Pointer) String() string {
	var text strings.Builder
	for _, segment := range p {
		text.WriteString("/" + escape.Replace(segment))
	}
	return text.String()
}

// Child returns the pointer to a key or index below p. It leaves p as it is.
func (p Pointer) Child(segment string) Pointer {
	return append(p[:len(p):len(p)], segment)
}
