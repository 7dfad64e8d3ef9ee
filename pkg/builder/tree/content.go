package tree

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Content is some bytes, kept compressed because a repository is held for long and little of it is read.
type Content struct {
	Size   int64
	Packed []byte
}

// The coders are made on first use, because most processes of the program need neither.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		// Only an invalid option is an error.
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2),
			zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(2), zstd.WithDecoderLowmem(true))
		return d
	})
)

// Pack returns data as Content. It keeps no reference to data.
func Pack(data []byte) Content {
	packed := encoder().EncodeAll(data, nil)
	// The encoder's slice has room for data that does not compress, which would be held as long as the content.
	exact := make([]byte, len(packed))
	copy(exact, packed)
	return Content{Size: int64(len(data)), Packed: exact}
}

// Bytes returns a copy of what was packed.
func (c Content) Bytes() ([]byte, error) {
	data, err := decoder().DecodeAll(c.Packed, make([]byte, 0, c.Size))
	if err != nil {
		return nil, fmt.Errorf("unpacking a file: %w", err)
	}
	return data, nil
}
