package tree

import (
	"crypto/sha256"
	"fmt"
)

// NewFile returns a node of the kind File or Link.
func NewFile(kind Kind, data []byte) *Node {
	return &Node{Kind: kind, ID: sha256.Sum256(data), Content: Pack(data)}
}

// Draft collects files by their paths, in any order, as an archive has them. The zero value is empty.
type Draft struct {
	top     draftFolder
	entries int
}

type draftFolder struct {
	files   map[string]*Node
	folders map[string]*draftFolder
}

// Add puts a node at a clean path, and makes the folders around it. A node of the kind Folder stands for an empty one.
func (d *Draft) Add(path string, node *Node) error {
	folder := &d.top
	names := namesIn(path)
	for i, name := range names {
		if folder.files == nil {
			folder.files = map[string]*Node{}
			folder.folders = map[string]*draftFolder{}
		}
		isFile := i == len(names)-1 && node.Kind != Folder
		if folder.files[name] != nil || (isFile && folder.folders[name] != nil) {
			return fmt.Errorf("the path %.200q is there twice, or is both a file and a folder", path)
		}
		if isFile {
			folder.files[name] = node
			d.entries++
			return nil
		}
		if folder.folders[name] == nil {
			folder.folders[name] = &draftFolder{}
			d.entries++
		}
		folder = folder.folders[name]
	}
	return nil
}

// Len returns the number of files and folders so far.
func (d *Draft) Len() int { return d.entries }

// Tree returns the top folder.
func (d *Draft) Tree() (*Node, error) { return d.top.node() }

func (f *draftFolder) node() (*Node, error) {
	entries := make([]Entry, 0, len(f.files)+len(f.folders))
	for name, file := range f.files {
		entries = append(entries, Entry{Name: name, Node: file})
	}
	for name, folder := range f.folders {
		node, err := folder.node()
		if err != nil {
			return nil, err
		}
		entries = append(entries, Entry{Name: name, Node: node})
	}
	node, err := NewFolder(entries)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	for _, entry := range node.Entries {
		fmt.Fprintf(sum, "%q %d %x\n", entry.Name, entry.Kind, entry.ID)
	}
	node.ID = ID(sum.Sum(nil))
	return node, nil
}
