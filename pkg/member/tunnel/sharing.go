package tunnel

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"
)

const (
	// HeaderGuest marks a request that the hub passes on for a user. Its value is GuestRequest or GuestStream.
	HeaderGuest = "Flotilla-Guest"
	// GuestRequest is one that the member ends within a minute.
	GuestRequest = "request"
	// GuestStream is one that may last for hours.
	GuestStream = "stream"
)

const (
	// maxGuests leaves half of a tunnel's streams to the hub's own requests.
	maxGuests = 500
	// A body that the member does not read takes 64 KiB of the agent's buffer of 4 MiB. These two leave over a third
	// of that buffer to the hub. A session is a stream with a body, such as kubectl exec.
	maxSessions = 32
	maxUploads  = 8

	// For deliveryLasts after each write of the hub's, all guests together get guestBytesPerSecond.
	deliveryLasts       = 500 * time.Millisecond
	guestBytesPerSecond = 2 << 20
	guestBurst          = 256 << 10
)

// ErrBusy is the error of a user's request for which a tunnel has no room.
var ErrBusy = errors.New("the agent's tunnel carries as many streams of users as it may")

// Share returns a transport into one tunnel on which the requests of users cannot starve the hub's own.
// It belongs where the tunnel is held, because the requests of all replicas meet there.
func Share(tunnel http.RoundTripper, clock clock.Clock) http.RoundTripper {
	return &shared{
		tunnel:   tunnel,
		clock:    clock,
		guests:   semaphore.NewWeighted(maxGuests),
		sessions: semaphore.NewWeighted(maxSessions),
		uploads:  semaphore.NewWeighted(maxUploads),
		pace:     rate.NewLimiter(guestBytesPerSecond, guestBurst),
	}
}

type shared struct {
	tunnel                    http.RoundTripper
	clock                     clock.Clock
	guests, sessions, uploads *semaphore.Weighted
	pace                      *rate.Limiter
	// lastDelivery is when the hub last applied or deleted an object, or nil.
	lastDelivery atomic.Pointer[time.Time]
}

func (s *shared) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get(HeaderGuest) == "" {
		if r.Method == http.MethodPatch || r.Method == http.MethodDelete {
			s.lastDelivery.Store(new(s.clock.Now()))
		}
		return s.tunnel.RoundTrip(r)
	}
	leave, err := s.admit(r)
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Header.Del(HeaderGuest)
	if hasBody(r) {
		r.Body = pacedBody{ReadCloser: r.Body, ctx: r.Context(), shared: s, closed: func() {}}
	}
	response, err := s.tunnel.RoundTrip(r)
	if err != nil {
		leave()
		return nil, err
	}
	response.Body = pacedBody{ReadCloser: response.Body, ctx: r.Context(), shared: s, closed: leave}
	return response, nil
}

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// admit takes the places that a user's request needs. An upload waits for its place, because those are soon free.
func (s *shared) admit(r *http.Request) (leave func(), _ error) {
	if !s.guests.TryAcquire(1) {
		return nil, ErrBusy
	}
	var place *semaphore.Weighted
	var err error
	switch {
	case !hasBody(r):
	case r.Header.Get(HeaderGuest) == GuestStream:
		place = s.sessions
		if !place.TryAcquire(1) {
			err = ErrBusy
		}
	default:
		place = s.uploads
		err = place.Acquire(r.Context(), 1)
	}
	if err != nil {
		s.guests.Release(1)
		return nil, err
	}
	return sync.OnceFunc(func() {
		s.guests.Release(1)
		if place != nil {
			place.Release(1)
		}
	}), nil
}

// delayFor returns how long a user's request has to pause after it has carried some bytes.
func (s *shared) delayFor(bytes int) time.Duration {
	now := s.clock.Now()
	last := s.lastDelivery.Load()
	if last == nil || now.Sub(*last) > deliveryLasts {
		return 0
	}
	return s.pace.ReserveN(now, min(bytes, guestBurst)).DelayFrom(now)
}

// pacedBody is the body of a user's request or of its answer. It slows down while the hub delivers.
type pacedBody struct {
	io.ReadCloser
	ctx    context.Context
	shared *shared
	closed func()
}

func (b pacedBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if delay := b.shared.delayFor(n); delay > 0 {
		select {
		case <-b.shared.clock.After(delay):
		case <-b.ctx.Done():
		}
	}
	return n, err
}

func (b pacedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
