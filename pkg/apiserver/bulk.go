package apiserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protowire"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// maxEntries bounds the list items and map entries of a request, outside its manifests and patches.
	// One takes two bytes to send and up to hundreds once decoded. The largest status has well under this many.
	maxEntries = 150_000
	// smallRequest is the size up to which a body cannot have too many.
	smallRequest = 2 * maxEntries
	// maxOperations and maxCopyBytes bound a JSON patch. Each operation may rewrite the longest list.
	maxOperations = 256
	maxCopyBytes  = 1 << 20
	// protobufDepth is more than the messages of the API nest.
	protobufDepth = 10
)

var protobufMagic = []byte("k8s\x00")

var errTooManyEntries = apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
	"a request may hold at most %d entries outside its manifests and patches or, in YAML, with them", maxEntries))

// checkBulk refuses a body that would take seconds and hundreds of megabytes to refuse once it was decoded.
// It goes by the body and not by its content type, since an apply may be either JSON or YAML.
func checkBulk(body []byte) error {
	if message, ok := bytes.CutPrefix(body, protobufMagic); ok {
		if len(body) > smallRequest && protobufEntries(message, protobufDepth) > maxEntries {
			return errTooManyEntries
		}
		return nil
	}
	if !json.Valid(body) {
		if yamlEntries(body) > maxEntries {
			return errTooManyEntries
		}
		return checkAliases(body)
	}
	size := jsonBulk(body)
	switch {
	case size.entries > maxEntries:
		return errTooManyEntries
	case size.operations > maxOperations:
		message := fmt.Sprintf("a JSON patch may hold at most %d operations", maxOperations)
		return apierrors.NewRequestEntityTooLargeError(message)
	}
	return nil
}

// checkPatched refuses the result of a patch, which can copy entries or move them out of a manifest.
// It has room for a stored spec and a status, each of which came in a request of its own.
func checkPatched(object []byte) error {
	if len(object) > smallRequest && object[0] == '{' && jsonBulk(object).entries > 2*maxEntries {
		return errTooManyEntries
	}
	return nil
}

// yamlEntries counts the marks that can begin an entry. Only a parser could tell
// those in text from the others, so there may be fewer entries, but never more.
func yamlEntries(text []byte) (entries int) {
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			entries++
		case '-', ':', '?':
			// Some line breaks are not ASCII.
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] >= utf8.RuneSelf {
				entries++
			}
		}
	}
	return entries
}

// checkAliases holds YAML to the limits as it will be once its aliases are expanded.
func checkAliases(text []byte) error {
	if !bytes.ContainsRune(text, '&') || !bytes.ContainsRune(text, '*') {
		return nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the request is neither JSON nor YAML: %v", err))
	}
	var entries, size int
	for todo := []*yaml.Node{&root}; len(todo) > 0; {
		node := todo[len(todo)-1]
		if node.Alias != nil {
			node = node.Alias
		}
		todo = append(todo[:len(todo)-1], node.Content...)
		if node.Kind == yaml.MappingNode {
			entries += len(node.Content) / 2
		} else {
			entries += len(node.Content)
		}
		size += len(node.Value)
		if size > maxRequestBytes {
			message := fmt.Sprintf("with its aliases expanded, a request may hold at most %d bytes", maxRequestBytes)
			return apierrors.NewRequestEntityTooLargeError(message)
		}
		if entries > maxEntries {
			return errTooManyEntries
		}
	}
	return nil
}

// protobufEntries counts the fields that repeat. It needs no schema: text, taken for a message, soon stops parsing.
func protobufEntries(message []byte, depth int) (entries int) {
	var seen uint64
	for number, value := range bytesFields(message) {
		if seen&(1<<number) != 0 {
			entries++
		}
		seen |= 1 << number
		if depth > 0 {
			entries += protobufEntries(value, depth-1)
		}
		if entries > maxEntries {
			break
		}
	}
	return entries
}

// bytesFields returns the fields of a protobuf message that hold text or another message, for as long as it parses.
func bytesFields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := message; len(rest) > 0; {
			number, wireType, tagSize := protowire.ConsumeTag(rest)
			if tagSize < 0 {
				return
			}
			size := protowire.ConsumeFieldValue(number, wireType, rest[tagSize:])
			if size < 0 {
				return
			}
			if wireType == protowire.BytesType {
				if value, _ := protowire.ConsumeBytes(rest[tagSize:]); !yield(number, value) {
					return
				}
			}
			rest = rest[tagSize+size:]
		}
	}
}

// bulk is how much there is in a body.
type bulk struct {
	// entries are the items of lists and maps outside manifests and patches.
	entries int
	// operations are the items of a body that is itself a list.
	operations int
}

// bracket is a list or an object that has begun and not yet ended.
type bracket struct {
	list   bool
	key    []byte // The last one in an object.
	path   []byte // That of an operation of a JSON patch.
	commas int
}

// atContent reports whether the brackets lead to resources[i] or overrides[i].patch, in a spec or a revision,
// or to a manifest in a JSON patch that sets all resources, as the CLI sends.
func atContent(open []bracket) bool {
	const manifestDepth, patchDepth = 3, 4
	switch len(open) {
	case manifestDepth:
		if open[0].list {
			return string(open[1].key) == "value" && string(open[1].path) == "/spec/resources"
		}
		return string(open[1].key) == "resources"
	case patchDepth:
		return !open[0].list && string(open[1].key) == "overrides" && string(open[3].key) == "patch"
	}
	return false
}

// jsonBulk measures JSON without decoding it. A field of a struct takes no memory of its own, but cannot
// be told from an entry of a small map, so several count as one. So do brackets, which nest without commas.
func jsonBulk(text []byte) (size bulk) {
	const fieldsPerEntry, largestStruct = 4, 16
	var (
		open   []bracket // Those around this place, up to a manifest or patch.
		inside int       // How deep this place is within one.
		last   []byte    // The last string.
		fields int
	)
	for i := 0; i < len(text) && len(open) <= maxEntries; i++ {
		start := i
		c := text[i]
		opens := c == '{' || c == '['
		switch {
		case c <= ' ':
			continue
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			last = text[start+1 : min(i, len(text))]
		case opens && (inside > 0 || atContent(open)):
			inside++
		case inside > 0:
			if c == '}' || c == ']' {
				inside--
			}
		case opens:
			open = append(open, bracket{list: c == '['})
			fields++
		case len(open) == 0:
		case c == '}' || c == ']':
			if len(open) == 1 && open[0].list {
				size.operations = open[0].commas + 1
			}
			open = open[:len(open)-1]
		case c == ':':
			open[len(open)-1].key = last
		case c == ',':
			around := &open[len(open)-1]
			if string(around.key) == "path" {
				around.path = last
			}
			around.commas++
			if around.list || around.commas > largestStruct {
				size.entries++
			} else {
				fields++
			}
		}
	}
	size.entries += len(open) + fields/fieldsPerEntry
	return size
}
