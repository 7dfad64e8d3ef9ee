package ui

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// A screen is rendered again after each change, but at most once in fastest.
	fastest = 100 * time.Millisecond
	// Without a change it is rendered again after slowest, because its ages and its tree move on.
	slowest = 2 * time.Second
)

// withSocket turns a request into a WebSocket, and calls send with a context that ends when the browser goes.
//
// A browser makes only six plain connections to one address, which three windows with a log would use up.
// WebSockets do not count towards those.
func withSocket(w http.ResponseWriter, r *http.Request, send func(context.Context, *websocket.Conn)) {
	socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		// Upgrade has answered the request.
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	go func() {
		// The page sends nothing, so this returns only when the socket closes.
		_, _, _ = socket.NextReader()
		cancel()
	}()
	send(ctx, socket)
}

// stream sends a screen each time that it has been rendered, until the browser goes. One that has not changed is sent
// as an empty message, so that the page's script can tell a fleet at rest from a CLI that hangs.
func (s *Server) stream(r *http.Request, socket *websocket.Conn, build builder) {
	shown := ""
	for {
		began := time.Now()
		now := s.store.snapshot()
		html, err := s.renderLive(r, now, build)
		if err != nil {
			return
		}
		message := html
		if html == shown {
			message = ""
		}
		shown = html
		if socket.WriteMessage(websocket.TextMessage, []byte(message)) != nil {
			return
		}
		// In a burst of changes, rendering gets a third of one core at most.
		time.Sleep(min(max(fastest, 2*time.Since(began)), slowest/4))
		select {
		case <-now.changed:
		case <-time.After(slowest):
		case <-r.Context().Done():
			return
		}
	}
}

// renderLive returns the part of the page that the script keeps up to date.
func (s *Server) renderLive(r *http.Request, now *snapshot, build builder) (string, error) {
	f, err := s.render(r, now, build)
	if err != nil {
		return "", err
	}
	var html strings.Builder
	err = s.templates.ExecuteTemplate(&html, "live", f)
	// A browser closes a socket on which a text is not valid UTF-8.
	return strings.ToValidUTF8(html.String(), "\uFFFD"), err
}
