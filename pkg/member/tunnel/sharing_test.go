package tunnel

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

func TestUsersWhoFillTheirShareLeaveRoomForDeliveries(t *testing.T) {
	large := make([]byte, 8<<20)
	hubEnd, agentEnd := net.Pipe()
	go Serve(t.Context(), agentEnd, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			_, _ = io.Copy(io.Discard, r.Body) // The delivery would hang if this did.
			return
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	client, _, err := Client(t.Context(), hubEnd)
	if err != nil {
		t.Fatal(err)
	}
	tunnel := Share(client, clocktesting.NewFakeClock(time.Now()))
	var open []io.Closer
	send := func(method, guest string, body []byte) error {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://edge/", bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set(HeaderGuest, guest)
		response, err := tunnel.RoundTrip(request) //nolint:bodyclose // It stays open until the test ends.
		if err == nil {
			open = append(open, response.Body)
		}
		return err
	}
	fill := func(count int, method, guest string, body []byte) {
		for range count {
			if err := send(method, guest, body); err != nil {
				t.Fatal(err)
			}
		}
	}

	fill(maxSessions, http.MethodPost, GuestStream, large)
	if err := send(http.MethodPost, GuestStream, large); !errors.Is(err, ErrBusy) {
		t.Errorf("one more session: %v", err)
	}
	fill(maxUploads, http.MethodPost, GuestRequest, large)
	fill(maxGuests-maxSessions-maxUploads, http.MethodGet, GuestStream, nil)
	if err := send(http.MethodGet, GuestRequest, nil); !errors.Is(err, ErrBusy) {
		t.Errorf("one more request: %v", err)
	}
	if err := open[0].Close(); err != nil {
		t.Fatal(err)
	}
	fill(1, http.MethodPost, GuestStream, large)
	fill(1, http.MethodPatch, "", large)
}

func TestUsersAreSlowedOnlyWhileTheHubDelivers(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	s := Share(nil, clock).(*shared)
	delayAfter := func(total int) (delay time.Duration) {
		for range total / guestBurst {
			delay = s.delayFor(guestBurst)
		}
		return delay
	}
	idle := delayAfter(100 << 20)
	s.lastDelivery.Store(new(clock.Now()))
	busy := delayAfter(guestBurst + guestBytesPerSecond)
	clock.Step(deliveryLasts + 1)
	if after := delayAfter(100 << 20); idle != 0 || busy != time.Second || after != 0 {
		t.Errorf("the delays are %s, %s and %s, want a second only in the middle", idle, busy, after)
	}
}
