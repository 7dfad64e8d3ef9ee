package git

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"hash"
	"strconv"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

// objectType is the number by which a pack tells what an entry is.
type objectType byte

const (
	typeCommit objectType = 1
	typeTree   objectType = 2
	typeBlob   objectType = 3
	typeTag    objectType = 4
	// A delta names its base by how far before it that stands in the pack, or by its ID.
	typeOffsetDelta objectType = 6
	typeIDDelta     objectType = 7
)

var typeNames = map[objectType]string{typeCommit: "commit", typeTree: "tree", typeBlob: "blob", typeTag: "tag"}

// objectID is the hash of an object. It is always computed, and never taken from the server.
type objectID [sha1.Size]byte

func (id objectID) String() string { return hex.EncodeToString(id[:]) }

// parseID returns the zero ID, which no object has, for a text that is none.
func parseID(text string) objectID {
	decoded, err := hex.DecodeString(text)
	if err != nil || len(decoded) != sha1.Size {
		return objectID{}
	}
	return objectID(decoded)
}

func idOfNode(node *tree.Node) objectID { return objectID(node.ID[:sha1.Size]) }

func (id objectID) forNode() (padded tree.ID) {
	copy(padded[:], id[:])
	return padded
}

// newObjectHash returns a hash that gives the ID of an object once it has been written the content.
func newObjectHash(t objectType, size int64) hash.Hash {
	sum := sha1.New()
	fmt.Fprintf(sum, "%s %d\x00", typeNames[t], size)
	return sum
}

type object struct {
	objectType objectType
	// dropped is true if only the ID is known, because the content is too large or not needed.
	dropped bool
	content tree.Content
}

// commit is what Flotilla reads of one.
type commit struct {
	tree            objectID
	parents         []objectID
	author, subject string
	time            time.Time
}

func parseCommit(data []byte) commit {
	var c commit
	header, text, _ := bytes.Cut(data, []byte("\n\n"))
	c.subject = checkout.Line(string(text))
	for line := range strings.SplitSeq(string(header), "\n") {
		key, value, _ := strings.Cut(line, " ")
		// A person is written as "Name <address> seconds zone".
		switch key {
		case "tree":
			c.tree = parseID(value)
		case "parent":
			c.parents = append(c.parents, parseID(value))
		case "author":
			name, _, _ := strings.Cut(value, "<")
			c.author = checkout.Line(name)
		case "committer":
			_, when, _ := strings.Cut(value, "> ")
			c.time = parseTime(when)
		}
	}
	return c
}

// parseTime returns the zero time for one that a status could not hold.
func parseTime(when string) time.Time {
	digits, _, _ := strings.Cut(when, " ")
	seconds, err := strconv.ParseUint(digits, 10, 36)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0).UTC()
}
