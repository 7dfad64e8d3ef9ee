package fleet

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// port is a loopback TCP port that stays ours while the program that listens on it is down.
type port int

func (p port) address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(int(p))) }

// reservePort picks a port below the ephemeral range, where no outgoing connection can take it.
// Holding the UDP port of the same number keeps other fleets off it until this one is closed.
func (f *Fleet) reservePort() (port, error) {
	var err error
	for range 100 {
		p := port(20000 + rand.IntN(12000))
		var lock net.PacketConn
		if lock, err = net.ListenPacket("udp", p.address()); err != nil {
			continue
		}
		f.onClose(func() { _ = lock.Close() })
		var probe net.Listener
		if probe, err = net.Listen("tcp", p.address()); err == nil {
			return p, probe.Close()
		}
	}
	return 0, fmt.Errorf("finding a free port: %w", err)
}
