package apiserver

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/validation"
)

const (
	// maxEntries bounds the list items and map entries of a request, outside its manifests and patches.
	// One takes two bytes to send and up to hundreds once decoded. The largest status has well under this many.
	maxEntries = 150_000
	// smallRequest is the size up to which a body cannot have too many.
	smallRequest = 2 * maxEntries
)

var protobufMagic = []byte("k8s\x00")

// checkBulk refuses a body that would take seconds and hundreds of megabytes to refuse once it was decoded.
func checkBulk(body []byte, isPatch bool) error {
	const protobufDepth = 10
	var entries, contentBytes int
	if message, ok := bytes.CutPrefix(body, protobufMagic); ok {
		entries = protobufEntries(message, protobufDepth)
	} else if text := bytes.TrimSpace(body); bytes.HasPrefix(text, []byte("{")) {
		entries, contentBytes = jsonEntries(text)
	}
	switch {
	case entries > maxEntries:
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a request may hold at most %d entries outside its manifests and patches", maxEntries))
	// An apply is parsed as YAML and merged before validation.Screen could see it.
	case isPatch && contentBytes > validation.MaxContentBytes:
		return apierrors.NewRequestEntityTooLargeError("spec.resources may hold at most 8 MiB of JSON: split it into several Bundles")
	}
	return nil
}

// protobufEntries counts the fields that repeat. It needs no schema: text, taken for a message, soon stops parsing.
func protobufEntries(message []byte, depth int) (entries int) {
	var seen uint64
	for len(message) > 0 && entries <= maxEntries {
		number, wireType, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			break
		}
		message = message[tagSize:]
		size := protowire.ConsumeFieldValue(number, wireType, message)
		if size < 0 {
			break
		}
		if wireType == protowire.BytesType {
			if seen&(1<<number) != 0 {
				entries++
			}
			seen |= 1 << number
			if value, _ := protowire.ConsumeBytes(message); depth > 0 {
				entries += protobufEntries(value, depth-1)
			}
		}
		message = message[size:]
	}
	return entries
}

// jsonEntries counts the items of lists and maps outside manifests and patches, and the bytes inside them, white space aside.
// A field of a struct takes no memory of its own, but cannot be told from an entry, so several count as one.
func jsonEntries(text []byte) (entries, contentBytes int) {
	const (
		fieldsPerEntry = 8
		// The depths at which spec.resources[i] and spec.overrides[i].patch begin.
		manifestDepth, patchDepth = 3, 4
	)
	var (
		open   []byte // The brackets around this place, up to a manifest or patch.
		inside int    // How deep this place is within one.
		key    []byte // The last string outside.
		fields int
	)
	for i := 0; i < len(text) && len(open) <= maxEntries; i++ {
		start, c := i, text[i]
		switch opens := c == '{' || c == '['; {
		case c <= ' ':
			continue
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			if inside == 0 {
				key = text[start+1 : min(i, len(text))]
			}
		case opens && (inside > 0 || len(open) == manifestDepth && string(key) == "resources" || len(open) == patchDepth && string(key) == "patch"):
			inside++
		case inside > 0:
			if c == '}' || c == ']' {
				inside--
			}
		case opens:
			open = append(open, c)
		case len(open) == 0:
		case c == '}' || c == ']':
			open = open[:len(open)-1]
		case c == ',' && open[len(open)-1] == '[':
			entries++
		case c == ',':
			fields++
		}
		if inside > 0 {
			contentBytes += i + 1 - start
		}
	}
	return entries + len(open) + fields/fieldsPerEntry, contentBytes
}
