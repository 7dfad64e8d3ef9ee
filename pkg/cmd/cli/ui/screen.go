package ui

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"net/http"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
)

const (
	// renderWait is how long one rendering waits, in all, for what is being read for it.
	renderWait = time.Second
	// loadingTimeout is how long a first answer waits for the lists before it says that they are still loading.
	loadingTimeout = 3 * time.Second
)

// screen is what a template is given.
type screen interface{ heading() head }

// builder makes the screen for a request.
type builder func(*http.Request, *snapshot) screen

// head says how a screen is shown.
type head struct {
	template string
	Title    string
	// Section is the entry of the menu that it belongs to.
	Section string
	// Stale is set while some of the screen is what was last known.
	Stale *notice
	code  int
}

func (h head) heading() head { return h }

// frame is a screen with what is around every one.
type frame struct {
	head
	Host  string
	Scope string
	Main  template.HTML
}

// notice stands in for a screen that cannot be shown, or says why one is out of date.
type notice struct {
	head
	Mark                  mark
	Text, Detail, Command string
}

func newNotice(code int, m mark, title, text string) notice {
	return notice{head: head{template: "notice", Title: title, code: code}, Mark: m, Text: text}
}

func notFound(text string) notice {
	return newNotice(http.StatusNotFound, markUnknown, "Not found", text)
}

// trouble says why the hub cannot be read, and what to do.
func (s *Server) trouble(err error) notice {
	n := newNotice(http.StatusServiceUnavailable, markFailed, "The host does not answer",
		"Check your network and your kubeconfig. This page tries again by itself.")
	n.Detail = err.Error()
	switch {
	case errors.Is(err, errSilent):
		n.Title = "The hub does not answer"
		n.Text = "The hub, its host or your network hangs. This page tries again by itself."
	case apierrors.IsUnauthorized(err):
		n.Title = "The host does not accept your credentials"
		n.Text = "Log in again, and start " + s.Program + " ui anew."
	case apierrors.IsNotFound(err):
		n.Title = "This cluster does not run Flotilla"
		n.Text = "Choose the host with --context, or install the server there."
	case apierrors.ReasonForError(err) != metav1.StatusReasonUnknown:
		n.Title = "The hub is down"
		n.Text = "What was delivered keeps running. This page tries again by itself. To see why:"
		n.Command = "kubectl describe apiservice " + hub.APIService
	}
	return n
}

// noBundlesAllowed is for a user who may read no Bundle.
func (s *Server) noBundlesAllowed(now *snapshot) notice {
	n := newNotice(http.StatusForbidden, markUnknown, "You may not list Bundles here",
		"That holds for the whole fleet, and for "+view.Names(s.Namespaces)+". Name your own namespace, "+
			"or ask the host's administrator for the role flotilla:tenant, flotilla:approver or flotilla:viewer.")
	if s.OnlyThose {
		n.Text = "That holds for " + view.Names(s.Namespaces) + ". Name another namespace, " +
			"or ask the host's administrator for the role flotilla:tenant, flotilla:approver or flotilla:viewer."
	}
	n.Command = s.Program + " ui -n NAMESPACE"
	if !now.seesNothing() {
		n.Detail = "You may see members, on the screen Members."
	}
	return n
}

// render returns the screen for a request, or the notice that takes its place.
func (s *Server) render(r *http.Request, now *snapshot, build builder) (frame, error) {
	ctx, cancel := context.WithTimeout(r.Context(), renderWait)
	defer cancel()
	var shown screen
	var stale *notice
	switch {
	case now.failure != nil && (now.seesNothing() || now.loading):
		shown = s.trouble(now.failure)
	case now.loading:
		shown = newNotice(http.StatusOK, markProgressing, "Loading", "Reading the fleet from "+s.Host+".")
	case now.seesNothing():
		shown = s.noBundlesAllowed(now)
	default:
		shown = build(r.WithContext(ctx), now)
		stale = shown.heading().Stale
		if now.failure != nil {
			stale = new(s.trouble(now.failure))
		}
	}
	f := frame{head: shown.heading(), Host: s.Host, Scope: view.Names(now.namespaces)}
	f.Stale = stale
	var main bytes.Buffer
	err := s.templates.ExecuteTemplate(&main, f.template, shown)
	f.Main = template.HTML(main.String()) //nolint:gosec // It is the output of a template.
	return f, err
}

// show answers with a screen: as a page or, to the page's script, as a stream of its changes.
func (s *Server) show(build builder) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if websocket.IsWebSocketUpgrade(r) {
			withSocket(w, r, func(ctx context.Context, socket *websocket.Conn) {
				s.stream(r.WithContext(ctx), socket, build)
			})
			return
		}
		f, err := s.render(r, s.awaitLists(), build)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(max(f.code, http.StatusOK))
		_ = s.templates.ExecuteTemplate(w, "page", f) // It fails only if the browser has gone.
	}
}

// awaitLists returns the first snapshot that is no longer loading, or after loadingTimeout the latest.
func (s *Server) awaitLists() *snapshot {
	timeout := time.After(loadingTimeout)
	for {
		now := s.store.snapshot()
		if !now.loading {
			return now
		}
		select {
		case <-now.changed:
		case <-timeout:
			return now
		}
	}
}
