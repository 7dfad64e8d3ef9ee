package lease

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// machine has a term of eight seconds, which has just been renewed.
type machine struct {
	now  Instant
	term *Term
}

func newMachine() *machine {
	m := &machine{now: Instant{Wall: time.Unix(1e9, 0)}}
	m.term = NewTerm(func() Instant { return m.now }, 8*time.Second)
	m.renew(0, nil)
	return m
}

// pass moves the clocks on by some seconds.
func (m *machine) pass(monotonic, wall int) {
	m.now.Monotonic += time.Duration(monotonic) * time.Second
	m.now.Wall = m.now.Wall.Add(time.Duration(wall) * time.Second)
}

// renew writes the Lease, which takes some seconds.
func (m *machine) renew(takes int, result error) {
	_ = m.term.Renew(func() error {
		m.pass(takes, takes)
		return result
	})
}

func TestATermRunsOnlyWhileBothClocksSaySo(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*machine)
		want   error
	}{
		"within the time":               {func(m *machine) { m.pass(7, 7) }, nil},
		"renewed in time":               {func(m *machine) { m.pass(7, 7); m.renew(0, nil); m.pass(7, 7) }, nil},
		"the process was paused":        {func(m *machine) { m.pass(8, 8) }, ErrOver},
		"the machine was suspended":     {func(m *machine) { m.pass(1, 60) }, ErrOver},
		"the wall clock was set back":   {func(m *machine) { m.pass(8, -60) }, ErrOver},
		"a renewal failed":              {func(m *machine) { m.pass(7, 7); m.renew(0, io.EOF); m.pass(1, 1) }, ErrOver},
		"a renewal was answered slowly": {func(m *machine) { m.renew(5, nil); m.pass(3, 3) }, ErrOver},
		"renewed too late":              {func(m *machine) { m.pass(9, 9); m.renew(0, nil) }, ErrOver},
		"it was ended":                  {func(m *machine) { m.term.End(); m.renew(0, nil) }, ErrOver},
	} {
		m := newMachine()
		c.happen(m)
		if err := m.term.Check(); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	if NewTerm(SystemClock(), time.Hour).Check() == nil {
		t.Error("a term runs before the Lease is taken")
	}
}

func TestNoWriteIsSentOnceTheTermIsOver(t *testing.T) {
	var writes atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.ReadAll(r.Body)
		if err == nil && r.Method != http.MethodGet {
			writes.Add(1)
		}
	}))
	send := func(term *Term, method string, whileDialling func()) error {
		transport := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			whileDialling()
			return new(net.Dialer).DialContext(ctx, network, address)
		}}
		request, err := http.NewRequestWithContext(t.Context(), method, server.URL, strings.NewReader("body"))
		if err != nil {
			return err
		}
		response, err := Guard(transport, term.Check).RoundTrip(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	term := newMachine().term
	if err := send(term, http.MethodPatch, func() {}); err != nil {
		t.Errorf("a write within the term: %v", err)
	}
	if err := send(term, http.MethodPatch, term.End); err == nil {
		t.Error("a write went out although the term ended while it waited for a connection")
	}
	if err := send(term, http.MethodDelete, func() {}); !errors.Is(err, ErrOver) {
		t.Errorf("a write after the term: %v", err)
	}
	if err := send(term, http.MethodGet, func() {}); err != nil {
		t.Errorf("a read after the term: %v", err)
	}
	server.Close()
	if writes.Load() != 1 {
		t.Errorf("the server got %d writes, want 1", writes.Load())
	}
}
