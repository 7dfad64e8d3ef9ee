package fleet

import (
	"io"
	"math/rand/v2"
	"net"
	"slices"
)

// startBalancer does a Service's work for several replicas: it passes each connection to a ready one.
func (f *Fleet) startBalancer() (port, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	f.onClose(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go f.balance(conn)
		}
	}()
	return port(listener.Addr().(*net.TCPAddr).Port), nil
}

func (f *Fleet) balance(client net.Conn) {
	defer client.Close()
	f.mu.Lock()
	ready := slices.DeleteFunc(slices.Clone(f.backends), func(s *Server) bool { return !s.ready.Load() })
	f.mu.Unlock()
	if len(ready) == 0 {
		return
	}
	chosen := ready[rand.IntN(len(ready))]
	server, err := net.Dial("tcp", chosen.port.address())
	if err != nil {
		return
	}
	chosen.connections.Store(server, nil)
	defer chosen.connections.Delete(server)
	// However one direction ends, both connections close, which is all that either side needs to know.
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
