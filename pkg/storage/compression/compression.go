// Package compression packs stored values with zstd, so that a Bundle of several
// megabytes fits into one etcd request.
package compression

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	"k8s.io/apiserver/pkg/storage/value"
)

const (
	// threshold is the size below which packing costs more than it saves.
	threshold = 8 << 10
	// tight is just below the 1.5 MiB that etcd takes in one request.
	tight = 3<<19 - 16<<10
	// maxUnpacked is far above any object that is accepted; it bounds what a damaged value can cost.
	maxUnpacked = 64 << 20
)

// magic begins every zstd frame. An unpacked value begins with "k8s\x00".
var magic = []byte{0x28, 0xb5, 0x2f, 0xfd}

var (
	encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil,
			zstd.WithEncoderConcurrency(2),
			zstd.WithLowerEncoderMem(true),
			// Without this option, base64 that repeats nothing would be stored as it is.
			zstd.WithAllLitEntropyCompression(true),
		)
	})
	decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxUnpacked))
	})
)

// IsPacked reports whether a stored value begins as a packed one does.
func IsPacked(stored []byte) bool { return bytes.HasPrefix(stored, magic) }

// PackedSize returns the most that data takes at rest.
func PackedSize(data []byte) (int, error) {
	packed, err := packQuickly(data)
	return len(packed), err
}

// Pack returns data as it is stored.
func Pack(data []byte) ([]byte, error) {
	packed, err := packQuickly(data)
	if err != nil || len(packed) <= tight {
		return packed, err
	}
	// The quick level overlooks that a status names each of thousands of members more than once.
	// The best one takes several times as long and tens of megabytes, so its encoder is not kept.
	thorough, err := zstd.NewWriter(nil,
		zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return nil, fmt.Errorf("setting up zstd: %w", err)
	}
	if smaller := thorough.EncodeAll(data, nil); len(smaller) < len(packed) {
		return smaller, nil
	}
	return packed, nil
}

func packQuickly(data []byte) ([]byte, error) {
	if len(data) < threshold {
		return data, nil
	}
	e, err := encoder()
	if err != nil {
		return nil, fmt.Errorf("setting up zstd: %w", err)
	}
	return e.EncodeAll(data, nil), nil
}

func unpack(data []byte) ([]byte, error) {
	if !IsPacked(data) {
		return data, nil
	}
	d, err := decoder()
	if err != nil {
		return nil, fmt.Errorf("setting up zstd: %w", err)
	}
	data, err = d.DecodeAll(data, nil)
	if err != nil {
		return nil, fmt.Errorf("unpacking a stored value: %w", err)
	}
	return data, nil
}

// Transformer packs values before Next sees them, because what is encrypted no longer compresses.
type Transformer struct {
	// Next encrypts, or is the identity.
	Next value.Transformer
}

// TransformToStorage packs data and passes it on.
func (t Transformer) TransformToStorage(ctx context.Context, data []byte, key value.Context) ([]byte, error) {
	packed, err := Pack(data)
	if err != nil {
		return nil, err
	}
	return t.Next.TransformToStorage(ctx, packed, key)
}

// TransformFromStorage undoes TransformToStorage.
func (t Transformer) TransformFromStorage(ctx context.Context, data []byte, key value.Context) ([]byte, bool, error) {
	packed, stale, err := t.Next.TransformFromStorage(ctx, data, key)
	if err != nil {
		return nil, false, err
	}
	data, err = unpack(packed)
	return data, stale, err
}
