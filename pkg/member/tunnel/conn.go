package tunnel

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// conn is an upgraded connection. It has no deadlines, since pings notice when it is broken.
type conn struct {
	io.ReadWriteCloser
	once   sync.Once
	closed chan struct{}
}

func newConn(upgraded io.ReadWriteCloser) *conn {
	return &conn{ReadWriteCloser: upgraded, closed: make(chan struct{})}
}

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.ReadWriteCloser.Close()
}

func (*conn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*conn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*conn) SetDeadline(time.Time) error      { return nil }
func (*conn) SetReadDeadline(time.Time) error  { return nil }
func (*conn) SetWriteDeadline(time.Time) error { return nil }

// Client makes the hub's end of an upgraded connection. The channel is closed when that has ended.
func Client(ctx context.Context, upgraded io.ReadWriteCloser) (*http.ClientConn, <-chan struct{}, error) {
	c := newConn(upgraded)
	transport := &http.Transport{
		Protocols: protocols(), HTTP2: Settings(1 << 20), MaxResponseHeaderBytes: 64 << 10,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return c, nil },
	}
	client, err := transport.NewClientConn(ctx, "http", "agent:80")
	return client, c.closed, err
}

// Serve answers the hub's requests on an upgraded connection, until that or ctx ends.
func Serve(ctx context.Context, upgraded io.ReadWriteCloser, handler http.Handler) {
	server := &http.Server{
		Handler:   handler,
		Protocols: protocols(),
		HTTP2:     Settings(64 << 10),
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	// Uploads that the member does not read fill this buffer. It holds more of them than the hub ever has open,
	// with those of users, which Share bounds.
	server.HTTP2.MaxReceiveBufferPerConnection = 4<<20 - 1
	c := newConn(upgraded)
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	_ = server.Serve(&listener{conn: c}) // It always ends with the listener's error.
}

// listener accepts one connection, and fails once that is closed.
type listener struct {
	*conn
	accepted bool
}

func (l *listener) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *listener) Addr() net.Addr { return l.LocalAddr() }
