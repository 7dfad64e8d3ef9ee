package git

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"strconv"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

// The modes of an entry in a tree, without the permissions.
const (
	modeMask      = 0o170000
	modeFolder    = 0o040000
	modeFile      = 0o100000
	modeLink      = 0o120000
	modeSubmodule = 0o160000
)

var errBadTree = damaged("a folder's listing is malformed")

// indexNodes adds a node and all below it to a map, by the IDs of their objects.
func indexNodes(node *tree.Node, index map[objectID]*tree.Node) map[objectID]*tree.Node {
	if node.Kind == tree.Submodule || index[idOfNode(node)] != nil {
		return index
	}
	index[idOfNode(node)] = node
	for _, entry := range node.Entries {
		indexNodes(entry.Node, index)
	}
	return index
}

// assembler makes a tree from the objects of a pack. It uses the folders of the held tree where they are the same.
type assembler struct {
	pack *pack
	// made has the folders so far, since one may stand in many places.
	made map[objectID]*tree.Node
	// entries counts those that have been parsed.
	entries int
}

func assemble(p *pack, top objectID) (*tree.Node, error) {
	a := assembler{pack: p, made: map[objectID]*tree.Node{}}
	return a.folder(top, 0)
}

// folder returns the node of a tree object. depth counts the folders around it.
func (a *assembler) folder(id objectID, depth int) (*tree.Node, error) {
	if known := cmp.Or(a.made[id], a.pack.held[id]); known != nil && known.Kind == tree.Folder {
		return known, nil
	}
	found := a.pack.find(id)
	switch {
	case found == nil:
		return nil, errIncomplete
	case found.objectType != typeTree:
		return nil, errBadTree
	case found.dropped:
		return nil, checkout.Faultf("the listing of a folder is larger than %d MiB", a.pack.limits.File>>20)
	}
	listing, err := found.content.Bytes()
	if err != nil {
		return nil, err
	}
	entries, err := a.parseListing(listing, depth+1)
	if err != nil {
		return nil, err
	}
	node, err := tree.NewFolder(entries)
	if err != nil {
		return nil, &checkout.Fault{Err: err}
	}
	node.ID = id.forNode()
	node.Content = found.content
	a.made[id] = node
	// A few objects that name each other many times can stand for billions of files, so each folder is measured.
	return node, a.pack.limits.Check(node.Totals())
}

// parseListing reads entries of the form: mode, space, name, zero, ID.
func (a *assembler) parseListing(listing []byte, depth int) ([]tree.Entry, error) {
	var entries []tree.Entry
	for len(listing) > 0 {
		a.entries++
		if err := a.pack.limits.Check(tree.Totals{Entries: a.entries, Depth: depth}); err != nil {
			return nil, err
		}
		head, rest, _ := bytes.Cut(listing, []byte{0})
		digits, name, _ := bytes.Cut(head, []byte(" "))
		mode, err := strconv.ParseUint(string(digits), 8, 32)
		if err != nil || len(rest) < sha1.Size {
			return nil, errBadTree
		}
		node, err := a.node(mode&modeMask, objectID(rest[:sha1.Size]), depth)
		if err != nil {
			return nil, err
		}
		entries = append(entries, tree.Entry{Name: string(name), Node: node})
		listing = rest[sha1.Size:]
	}
	return entries, nil
}

func (a *assembler) node(mode uint64, id objectID, depth int) (*tree.Node, error) {
	switch mode {
	case modeFolder:
		return a.folder(id, depth)
	case modeFile:
		return a.file(tree.File, id)
	case modeLink:
		return a.file(tree.Link, id)
	case modeSubmodule:
		return &tree.Node{Kind: tree.Submodule, ID: id.forNode()}, nil
	}
	return nil, errBadTree
}

func (a *assembler) file(kind tree.Kind, id objectID) (*tree.Node, error) {
	found := a.pack.find(id)
	switch {
	case found == nil && !a.pack.hasGaps:
		return nil, errIncomplete
	case found == nil || found.dropped:
		return &tree.Node{Kind: tree.Oversized, ID: id.forNode()}, nil
	case found.objectType != typeBlob:
		return nil, errBadTree
	}
	return &tree.Node{Kind: kind, ID: id.forNode(), Content: found.content}, nil
}
