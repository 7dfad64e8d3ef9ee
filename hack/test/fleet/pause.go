package fleet

import (
	"errors"
	"net"
	"syscall"
)

// Pause freezes the server with SIGSTOP, as a starved or migrating machine does. The host's connections to it
// are cut, so that requests go to the other replicas without waiting for those connections to time out.
func (s *Server) Pause() error {
	if s.process == nil {
		return errors.New("the server is not running")
	}
	s.ready.Store(false)
	if err := s.process.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	for connection := range s.connections.Range {
		_ = connection.(net.Conn).Close() // It fails only if it is closed already.
	}
	return nil
}

// Wake lets a paused server go on where it was.
func (s *Server) Wake() error {
	if err := s.process.cmd.Process.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	s.ready.Store(true)
	return nil
}
