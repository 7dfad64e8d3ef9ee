package git

import (
	"bytes"
	"crypto/sha1"
	"errors"
	"hash"
	"io"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
)

// The first byte of each packet of a pack says what the rest is. The band between these two has messages of progress.
const (
	bandPack  = 1
	bandError = 3
)

var errCutShort = checkout.Faultf("the fetch was cut short")

// packStream is the bytes of a pack, taken out of their packets. It has ReadByte, so that zlib reads none beyond
// the end of an object.
type packStream struct {
	packets *packets
	limits  checkout.Limits
	// first is a packet that has been read already.
	first []byte
	// chunk has the bytes that are not in the sum yet, of which those before at have been read.
	chunk  []byte
	at     int
	summed int64
	sum    hash.Hash
	// err is kept, so that it can be told from one of zlib.
	err error
}

func newPackStream(rest *packets, first []byte, limits checkout.Limits) *packStream {
	return &packStream{packets: rest, first: first, limits: limits, sum: sha1.New()}
}

// offset returns how many bytes have been read.
func (s *packStream) offset() int64 { return s.summed + int64(s.at) }

// settle adds what has been read to the sum.
func (s *packStream) settle() {
	s.sum.Write(s.chunk[:s.at])
	s.summed += int64(s.at)
	s.chunk = s.chunk[s.at:]
	s.at = 0
}

// fill makes sure that there is a byte to read.
func (s *packStream) fill() error {
	for s.err == nil && s.at == len(s.chunk) {
		s.settle()
		s.chunk, s.err = s.nextChunk()
	}
	return s.err
}

func (s *packStream) nextChunk() ([]byte, error) {
	content := s.first
	s.first = nil
	var err error
	if content == nil {
		content, err = s.packets.next()
	}
	if _, isRefusal := errors.AsType[*serverError](err); isRefusal {
		return nil, err
	}
	if err != nil || len(content) == 0 {
		return nil, errCutShort
	}
	if err := s.limits.CheckTransfer(s.packets.received); err != nil {
		return nil, err
	}
	switch content[0] {
	case bandPack:
		return content[1:], nil
	case bandError:
		return nil, &serverError{text: string(content[1:])}
	}
	return nil, nil
}

func (s *packStream) ReadByte() (byte, error) {
	if s.at == len(s.chunk) {
		if err := s.fill(); err != nil {
			return 0, err
		}
	}
	s.at++
	return s.chunk[s.at-1], nil
}

func (s *packStream) Read(buffer []byte) (int, error) {
	if err := s.fill(); err != nil {
		return 0, err
	}
	n := copy(buffer, s.chunk[s.at:])
	s.at += n
	return n, nil
}

// checkSum reads the checksum with which a pack ends.
func (s *packStream) checkSum() error {
	s.settle()
	want := s.sum.Sum(nil)
	got := make([]byte, sha1.Size)
	if _, err := io.ReadFull(s, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return damaged("its checksum is wrong")
	}
	return nil
}

// damaged returns the error for a pack that is not what it says.
func damaged(how string) error {
	return checkout.Faultf("the server has sent a damaged pack: %s", how)
}
