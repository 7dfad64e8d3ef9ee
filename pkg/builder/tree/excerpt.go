package tree

const (
	// A folder comes with the content of its files if that is little, which saves most builds a second run.
	smallFolderBytes = 1 << 20
	// unaskedBytes bounds all that an excerpt holds for that reason.
	unaskedBytes = 4 << 20
)

// Part is what an excerpt knows of one path. It is plain data, so that it can be sent to another process.
type Part struct {
	Kind Kind
	// HasContent is true if the Content of a file or link is there.
	HasContent bool
	Content    Content
	// Listed is true if Children has all that a folder holds. Otherwise nothing is known of other names.
	Listed   bool
	Children map[string]*Part
}

// Excerpt is the part of a tree that a build has asked for. It keeps the cost of a build independent of the size
// of the repository.
type Excerpt struct {
	// Top is the top folder.
	Top *Part
	// Bytes is about what the excerpt takes.
	Bytes int64

	tree    *Node
	unasked int64
}

// NewExcerpt returns an excerpt that knows of no path yet.
func NewExcerpt(tree *Node) *Excerpt { return &Excerpt{Top: &Part{Kind: Folder}, tree: tree} }

// Add makes known what stands at a path, or what stands in the way to it. For a read that is opened, a file comes
// with its content, and a folder with the names of all that is below it.
func (e *Excerpt) Add(read Read) {
	part, node := e.Top, e.tree
	for _, name := range namesIn(read.Path) {
		if node.Kind != Folder {
			return
		}
		node = node.Child(name)
		if node == nil && part.Listed {
			return
		}
		part = e.child(part, name, node)
		if node == nil {
			return
		}
	}
	switch {
	case !read.Opened:
	case node.Kind != Folder:
		e.fill(part, node)
	case !part.Listed:
		size := node.Totals().Memory
		withContent := size <= smallFolderBytes && e.unasked+size <= unaskedBytes
		if withContent {
			e.unasked += size
		}
		e.list(part, node, withContent)
	}
}

// child returns the part for an entry of a folder, and adds it if need be. node is nil if there is no such entry.
func (e *Excerpt) child(folder *Part, name string, node *Node) *Part {
	if part := folder.Children[name]; part != nil {
		return part
	}
	part := &Part{Kind: Missing}
	if node != nil {
		part.Kind = node.Kind
	}
	if part.Kind == Link {
		e.fill(part, node)
	}
	if folder.Children == nil {
		folder.Children = map[string]*Part{}
	}
	folder.Children[name] = part
	e.Bytes += nodeBytes + int64(len(name))
	return part
}

func (e *Excerpt) fill(part *Part, node *Node) {
	if !part.HasContent {
		part.HasContent = true
		part.Content = node.Content
		e.Bytes += int64(len(node.Content.Packed))
	}
}

func (e *Excerpt) list(folder *Part, node *Node, withContent bool) {
	folder.Listed = true
	for _, entry := range node.Entries {
		part := e.child(folder, entry.Name, entry.Node)
		if entry.Kind == Folder {
			e.list(part, entry.Node, withContent)
		} else if withContent {
			e.fill(part, entry.Node)
		}
	}
}
