package git

import "encoding/binary"

var errBadDelta = damaged("a delta does not fit its base")

// delta makes an object from another.
type delta struct {
	// offset is where the delta stands in its pack.
	offset               int64
	baseSize, resultSize uint64
	instructions         []byte
}

func parseDelta(offset int64, data []byte) (delta, error) {
	baseSize, n := binary.Uvarint(data)
	if n <= 0 {
		return delta{}, errBadDelta
	}
	resultSize, m := binary.Uvarint(data[n:])
	if m <= 0 {
		return delta{}, errBadDelta
	}
	return delta{offset: offset, baseSize: baseSize, resultSize: resultSize, instructions: data[n+m:]}, nil
}

// apply returns the new object. The caller must have checked its size.
func (d delta) apply(base []byte) ([]byte, error) {
	if uint64(len(base)) != d.baseSize {
		return nil, errBadDelta
	}
	result := make([]byte, 0, d.resultSize)
	for rest := d.instructions; len(rest) > 0; {
		var piece []byte
		piece, rest = nextPiece(base, rest)
		if len(piece) == 0 || len(piece) > cap(result)-len(result) {
			return nil, errBadDelta
		}
		result = append(result, piece...)
	}
	if len(result) != cap(result) {
		return nil, errBadDelta
	}
	return result, nil
}

// nextPiece returns the bytes that the first instruction stands for, or none if it is malformed.
func nextPiece(base, instructions []byte) (piece, rest []byte) {
	code, rest := instructions[0], instructions[1:]
	if code < 0x80 {
		// So many new bytes follow.
		if int(code) > len(rest) {
			return nil, nil
		}
		return rest[:code], rest[code:]
	}
	// This copies from the base. The low bits say which of four bytes of the start and three of the length follow.
	var fields [8]byte
	for bit := range 7 {
		if code&(1<<bit) == 0 {
			continue
		}
		if len(rest) == 0 {
			return nil, nil
		}
		fields[bit], rest = rest[0], rest[1:]
	}
	start := uint64(binary.LittleEndian.Uint32(fields[:4]))
	length := uint64(binary.LittleEndian.Uint32(fields[4:]))
	if length == 0 {
		length = 1 << 16
	}
	if start+length > uint64(len(base)) {
		return nil, nil
	}
	return base[start : start+length], rest
}
