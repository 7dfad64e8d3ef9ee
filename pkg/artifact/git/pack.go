package git

import (
	"cmp"
	"compress/zlib"
	"context"
	"encoding/binary"
	"io"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

const (
	// objectBytes is about what an object takes in the maps of a pack, besides its content.
	objectBytes = 200
	// spareObjects is how many objects a pack may have besides files and folders.
	spareObjects = 100
)

// errIncomplete is the error for a pack that relies on what the client does not have.
var errIncomplete = damaged("it lacks an object that the commit needs")

// pack reads the objects of a pack as they arrive. It holds them compressed, and only one at a time unpacked.
type pack struct {
	limits checkout.Limits
	// onlyCommits is true if the content of all other objects is dropped.
	onlyCommits bool
	// held has the nodes of the tree that the client has already.
	held map[objectID]*tree.Node

	objects  map[objectID]*object
	atOffset map[int64]*object
	// Deltas wait here for a base that has not been made yet.
	awaitingID     map[objectID][]delta
	awaitingOffset map[int64][]delta
	// hasGaps is true if a delta was passed over, so that not even the ID of its object is known.
	hasGaps bool

	// unpacked and memory count towards the limits of those names. reread counts the bases that deltas have needed.
	unpacked, memory, reread int64
	inflater                 io.ReadCloser
	scratch                  []byte
}

func newPack(limits checkout.Limits, held map[objectID]*tree.Node, onlyCommits bool) *pack {
	return &pack{
		limits:         limits,
		onlyCommits:    onlyCommits,
		held:           held,
		objects:        map[objectID]*object{},
		atOffset:       map[int64]*object{},
		awaitingID:     map[objectID][]delta{},
		awaitingOffset: map[int64][]delta{},
	}
}

// find returns an object of the pack or of the held tree, or nil.
func (p *pack) find(id objectID) *object {
	if found := p.objects[id]; found != nil {
		return found
	}
	node := p.held[id]
	switch {
	case node == nil:
		return nil
	case node.Kind == tree.Folder:
		return &object{objectType: typeTree, content: node.Content}
	}
	return &object{objectType: typeBlob, content: node.Content, dropped: node.Kind == tree.Oversized}
}

// read takes in a whole pack.
func (p *pack) read(ctx context.Context, stream *packStream) error {
	var header [12]byte
	if _, err := io.ReadFull(stream, header[:]); err != nil {
		return err
	}
	if string(header[:8]) != "PACK\x00\x00\x00\x02" {
		return damaged("it does not begin as a pack does")
	}
	count := int(binary.BigEndian.Uint32(header[8:]))
	if err := p.limits.Check(tree.Totals{Entries: count - spareObjects}); err != nil {
		return err
	}
	for range count {
		if err := p.readEntry(ctx, stream); err != nil {
			return cmp.Or(stream.err, err)
		}
	}
	return stream.checkSum()
}

func (p *pack) readEntry(ctx context.Context, stream *packStream) error {
	offset := stream.offset()
	t, size, err := readEntryHeader(stream)
	if err != nil {
		return err
	}
	if err := p.chargeUnpacked(size); err != nil {
		return err
	}
	if err := p.chargeMemory(objectBytes); err != nil {
		return err
	}
	if t == typeOffsetDelta || t == typeIDDelta {
		return p.readDelta(ctx, stream, offset, t, size)
	}
	if typeNames[t] == "" {
		return damaged("an object has an unknown type")
	}
	if size > p.limits.File || (p.onlyCommits && t != typeCommit) {
		sum := newObjectHash(t, size)
		err := p.inflate(stream, size, sum)
		dropped := &object{objectType: t, dropped: true}
		p.objects[objectID(sum.Sum(nil))] = dropped
		p.atOffset[offset] = dropped
		return err
	}
	data, err := p.inflateAll(stream, size)
	if err != nil {
		return err
	}
	ready, err := p.keep(offset, t, data)
	if err != nil {
		return err
	}
	return p.resolve(ctx, ready)
}

// readEntryHeader returns the type of an entry, and the size of its data once that is inflated.
func readEntryHeader(stream *packStream) (objectType, int64, error) {
	first, err := stream.ReadByte()
	if err != nil {
		return 0, 0, err
	}
	var high uint64
	if first&0x80 != 0 {
		high, err = binary.ReadUvarint(stream)
	}
	if err != nil || high >= 1<<48 {
		return 0, 0, damaged("an object has an impossible size")
	}
	return objectType(first >> 4 & 7), int64(high<<4) | int64(first&15), nil
}

// readDistance reads how far before a delta its base stands.
func readDistance(stream *packStream) (int64, error) {
	const mostBytes = 7
	distance := int64(-1)
	for range mostBytes {
		b, err := stream.ReadByte()
		if err != nil {
			return 0, err
		}
		distance = (distance+1)<<7 | int64(b&0x7f)
		if b&0x80 == 0 {
			return distance, nil
		}
	}
	return 0, errBadDelta
}

// inflate writes the data of an entry, which must have the size that its header gives.
func (p *pack) inflate(stream *packStream, size int64, to io.Writer) error {
	var err error
	if p.inflater == nil {
		p.inflater, err = zlib.NewReader(stream)
		p.scratch = make([]byte, 32<<10)
	} else {
		err = p.inflater.(zlib.Resetter).Reset(stream, nil)
	}
	var written int64
	if err == nil {
		written, err = io.CopyBuffer(to, io.LimitReader(p.inflater, size+1), p.scratch)
	}
	if err != nil {
		return damaged("an object cannot be unpacked")
	}
	if written != size {
		return damaged("an object has another size than it says")
	}
	return nil
}

// sliceWriter collects bytes. Unlike a bytes.Buffer, it never grows past what it is written.
type sliceWriter struct{ data []byte }

func (w *sliceWriter) Write(data []byte) (int, error) {
	w.data = append(w.data, data...)
	return len(data), nil
}

func (p *pack) inflateAll(stream *packStream, size int64) ([]byte, error) {
	w := &sliceWriter{data: make([]byte, 0, size)}
	err := p.inflate(stream, size, w)
	return w.data, err
}

func (p *pack) readDelta(ctx context.Context, stream *packStream, offset int64, t objectType, size int64) error {
	var baseID objectID
	var distance int64
	var err error
	if t == typeIDDelta {
		_, err = io.ReadFull(stream, baseID[:])
	} else {
		distance, err = readDistance(stream)
	}
	if err != nil {
		return err
	}
	if size > p.limits.File {
		p.hasGaps = true
		return p.inflate(stream, size, io.Discard)
	}
	data, err := p.inflateAll(stream, size)
	if err != nil {
		return err
	}
	d, err := parseDelta(offset, data)
	if err != nil {
		return err
	}
	base := p.atOffset[offset-distance]
	if t == typeIDDelta {
		base = p.find(baseID)
	}
	switch {
	case d.resultSize > uint64(p.limits.File):
		p.hasGaps = true
		return nil
	case base != nil && base.dropped && (p.onlyCommits || p.held == nil):
		p.hasGaps = true
		return nil
	case base != nil && base.dropped:
		// The file is small enough now, and a fetch that builds on nothing gets it whole.
		return errIncomplete
	case base != nil:
		return p.resolve(ctx, []readyDelta{{d, base}})
	case t == typeIDDelta:
		p.awaitingID[baseID] = append(p.awaitingID[baseID], d)
	default:
		p.awaitingOffset[offset-distance] = append(p.awaitingOffset[offset-distance], d)
	}
	return p.chargeMemory(size)
}

// readyDelta is one whose base is there.
type readyDelta struct {
	delta
	base *object
}

// keep stores an object, and returns the deltas that have waited for it.
func (p *pack) keep(offset int64, t objectType, data []byte) ([]readyDelta, error) {
	sum := newObjectHash(t, int64(len(data)))
	sum.Write(data)
	id := objectID(sum.Sum(nil))
	kept := &object{objectType: t, content: tree.Pack(data)}
	p.objects[id] = kept
	p.atOffset[offset] = kept

	var ready []readyDelta
	for _, waiting := range slices.Concat(p.awaitingID[id], p.awaitingOffset[offset]) {
		ready = append(ready, readyDelta{waiting, kept})
	}
	delete(p.awaitingID, id)
	delete(p.awaitingOffset, offset)
	return ready, p.chargeMemory(int64(len(kept.content.Packed)))
}

// resolve makes the objects of some deltas, and of all that have waited for those.
func (p *pack) resolve(ctx context.Context, ready []readyDelta) error {
	for len(ready) > 0 && ctx.Err() == nil {
		next := ready[len(ready)-1]
		ready = ready[:len(ready)-1]
		// A tiny delta can have a large base, so bases have a count of their own.
		p.reread += next.base.content.Size
		if err := cmp.Or(p.chargeUnpacked(int64(next.resultSize)), p.limits.CheckUnpacked(p.reread)); err != nil {
			return err
		}
		base, err := next.base.content.Bytes()
		if err != nil {
			return err
		}
		data, err := next.apply(base)
		if err != nil {
			return err
		}
		more, err := p.keep(next.offset, next.base.objectType, data)
		if err != nil {
			return err
		}
		ready = append(ready, more...)
	}
	return ctx.Err()
}

func (p *pack) chargeUnpacked(bytes int64) error {
	p.unpacked += bytes
	return p.limits.CheckUnpacked(p.unpacked)
}

func (p *pack) chargeMemory(bytes int64) error {
	p.memory += bytes
	return p.limits.Check(tree.Totals{Memory: p.memory})
}

// hasLooseDeltas reports whether some delta never found its base.
func (p *pack) hasLooseDeltas() bool { return len(p.awaitingID)+len(p.awaitingOffset) > 0 }

// commit returns a commit of the pack, or nil.
func (p *pack) commit(id objectID) (*commit, error) {
	found := p.objects[id]
	if found == nil || found.objectType != typeCommit || found.dropped {
		return nil, nil
	}
	data, err := found.content.Bytes()
	return new(parseCommit(data)), err
}
