package tree

import (
	"crypto/sha256"
	"strconv"
)

// Read is a path on which a build depends. No link lies on the way to it, and nothing need be there.
type Read struct {
	Path string
	// Opened is true if the build read the content of the file or the names in the folder, and not only its kind.
	Opened bool
}

// Fingerprint is the same for two trees only if a build with these reads would find the same in both.
func (n *Node) Fingerprint(reads []Read) ID {
	var text []byte
	for _, read := range reads {
		text = strconv.AppendQuote(text, read.Path)
		node := n.Find(read.Path)
		if node == nil {
			text = append(text, byte(Missing))
			continue
		}
		text = append(text, byte(node.Kind))
		switch {
		case read.Opened && node.Kind == Folder:
			// No name holds a zero or is empty, so this list can be told from any other.
			for _, entry := range node.Entries {
				text = append(append(text, entry.Name...), 0)
			}
			text = append(text, 0)
		case read.Opened:
			text = append(text, node.ID[:]...)
		}
	}
	return sha256.Sum256(text)
}
