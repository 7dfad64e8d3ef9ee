// Package tree holds the files of one commit or OCI artifact in memory. A tree never changes, so the trees of two
// commits share what they have in common. It also cuts out the part that a build needs, and tells whether what a
// build has read is the same in another tree.
package tree

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Kind is what stands at a path.
type Kind uint8

// The kinds. A tree has no node of the kind Missing.
const (
	Missing Kind = iota
	File
	Folder
	// Link is a symbolic link. Its content is where it leads.
	Link
	Submodule
	// Oversized is a file that was too large to keep. It is in nobody's way until it is read.
	Oversized
)

// ID is the same for nodes of one kind only if they have the same content. A shorter hash is padded with zeros.
type ID [sha256.Size]byte

// Node is a file, or a folder with all that is in it. The top folder stands for the tree.
type Node struct {
	Kind Kind
	ID   ID
	// Content is what a file holds. For a folder from Git it is Git's own listing, on which a later fetch builds.
	Content Content
	// Entries are those of a folder, in the order of their names.
	Entries []Entry

	below Totals
}

// Entry is a node under its name in a folder.
type Entry struct {
	Name string
	*Node
}

// Totals measure a tree as if it were written to a disk: what it has twice counts twice.
type Totals struct {
	// Entries counts files and folders, and Depth the folders around the deepest of them.
	Entries, Depth int
	// Memory is about what the tree takes in this process.
	Memory int64
}

const (
	// nodeBytes is about what a node and its entry take, besides the name and the content.
	nodeBytes = 160
	// maxNameBytes is what file systems allow.
	maxNameBytes = 255
)

// NewFolder returns a folder, and takes over the entries. It refuses names that no disk could hold.
func NewFolder(entries []Entry) (*Node, error) {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	folder := &Node{Kind: Folder, Entries: entries}
	for i, entry := range entries {
		if !validName(entry.Name) {
			return nil, fmt.Errorf("a file has the name %.60q, which no disk could hold", entry.Name)
		}
		if i > 0 && entries[i-1].Name == entry.Name {
			return nil, fmt.Errorf("a folder has the name %q twice", entry.Name)
		}
		totals := entry.Totals()
		folder.below.Entries += 1 + totals.Entries
		folder.below.Depth = max(folder.below.Depth, 1+totals.Depth)
		folder.below.Memory += int64(len(entry.Name)) + totals.Memory
	}
	return folder, nil
}

func validName(name string) bool {
	isSpecial := name == "" || name == "." || name == ".."
	return !isSpecial && len(name) <= maxNameBytes && !strings.ContainsAny(name, "/\x00")
}

// Totals measures the node with all that is in it.
func (n *Node) Totals() Totals {
	totals := n.below
	totals.Memory += nodeBytes + int64(len(n.Content.Packed))
	return totals
}

// Child returns the node under a name, or nil.
func (n *Node) Child(name string) *Node {
	i, found := slices.BinarySearchFunc(n.Entries, name, func(e Entry, name string) int {
		return strings.Compare(e.Name, name)
	})
	if !found {
		return nil
	}
	return n.Entries[i].Node
}

// Find returns the node at a clean path, or nil. It follows no link. The path "." is the node itself.
func (n *Node) Find(path string) *Node {
	for _, name := range namesIn(path) {
		n = n.Child(name)
		if n == nil {
			return nil
		}
	}
	return n
}

func namesIn(path string) []string {
	if path == "." {
		return nil
	}
	return strings.Split(path, "/")
}
