package git

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	// A packet begins with its length in four hexadecimal digits, which count themselves.
	lengthBytes    = 4
	maxPacketBytes = 65520
	// flush ends a message, and delimiter a section of one.
	flush     = "0000"
	delimiter = "0001"
)

var (
	errNotGit = errors.New("the server's answer is not that of a Git repository")
	errEnded  = errors.New("the server's answer is cut short")
)

// appendLines adds a packet to a request for each line.
func appendLines(request []byte, lines ...string) []byte {
	for _, line := range lines {
		request = fmt.Appendf(request, "%04x%s\n", lengthBytes+len(line)+1, line)
	}
	return request
}

// packets reads the packets of an answer.
type packets struct {
	input  *bufio.Reader
	buffer []byte
	// received counts all bytes so far.
	received int64
}

func newPackets(input io.Reader) *packets {
	return &packets{input: bufio.NewReader(input), buffer: make([]byte, maxPacketBytes)}
}

// next returns the content of a packet, which is valid until the next call. That of a flush or delimiter is empty.
func (p *packets) next() ([]byte, error) {
	digits := p.buffer[:lengthBytes]
	if err := p.fill(digits); err != nil {
		return nil, err
	}
	length, err := strconv.ParseUint(string(digits), 16, 16)
	if err != nil || length > maxPacketBytes {
		return nil, errNotGit
	}
	content := p.buffer[:max(int(length)-lengthBytes, 0)]
	if err := p.fill(content); err != nil {
		return nil, err
	}
	if text, isError := bytes.CutPrefix(content, []byte("ERR ")); isError {
		return nil, &serverError{text: string(text)}
	}
	return content, nil
}

func (p *packets) fill(buffer []byte) error {
	n, err := io.ReadFull(p.input, buffer)
	p.received += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errEnded
	}
	return err
}

// line returns a packet as text, without its line end. It is empty at the end of a message.
func (p *packets) line() (string, error) {
	content, err := p.next()
	return strings.TrimSuffix(string(content), "\n"), err
}
