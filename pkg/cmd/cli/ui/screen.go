package ui

import (
	"bytes"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	// A screen is rendered again after each change, but at most once in fastest.
	fastest = 100 * time.Millisecond
	// Without a change it is rendered again after slowest, because its ages and its tree move on.
	slowest = 2 * time.Second
	// answerTimeout is how long a screen waits for the host to confirm a right, and how long a first answer waits
	// for the lists before it says that they are still loading.
	answerTimeout = 3 * time.Second
)

// screen is what a template is given.
type screen interface{ heading() head }

// head says how a screen is shown.
type head struct {
	template string
	Title    string
	// Section is the entry of the menu that it belongs to.
	Section string
	code    int
}

func (h head) heading() head { return h }

// notice stands in for a screen that cannot be shown.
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

// frame is a screen with what is around every one.
type frame struct {
	head
	Host  string
	Scope string
	// Stale is set while the screen shows what was last known.
	Stale *notice
	Main  template.HTML
}

type builder func(*http.Request, *snapshot) screen

// render returns the screen for a request, or the notice that takes its place.
func (s *Server) render(r *http.Request, now *snapshot, build builder) (frame, error) {
	f := frame{Host: s.Host, Scope: view.Names(now.namespaces)}
	var shown screen
	switch {
	case now.failure != nil && !now.seesBundles:
		shown = s.trouble(now.failure)
	case now.loading:
		shown = newNotice(http.StatusOK, markProgressing, "Loading", "Reading the fleet from "+s.Host+".")
	case !now.seesBundles:
		n := newNotice(http.StatusForbidden, markUnknown, "You may not list Bundles here",
			"That holds for the whole fleet, and for "+view.Names(s.Namespaces)+". Name your own namespace, "+
				"or ask the host's administrator for the role flotilla:tenant or flotilla:viewer.")
		n.Command = s.Program + " ui -n NAMESPACE"
		shown = &n
	default:
		shown = build(r, now)
		if now.failure != nil {
			f.Stale = new(s.trouble(now.failure))
		}
	}
	var main bytes.Buffer
	f.head = shown.heading()
	err := s.templates.ExecuteTemplate(&main, f.template, shown)
	f.Main = template.HTML(main.String()) //nolint:gosec // It is the output of a template.
	return f, err
}

// show answers with a screen: as a page or, to the page's script, as a stream of its changes.
func (s *Server) show(build builder) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept") == "text/event-stream" {
			s.stream(w, r, build)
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

// awaitLists returns the first snapshot that is no longer loading, or after answerTimeout the latest.
func (s *Server) awaitLists() *snapshot {
	now := s.store.snapshot()
	deadline := time.Now().Add(answerTimeout)
	for now.loading && time.Now().Before(deadline) {
		select {
		case <-now.changed:
		case <-time.After(time.Until(deadline)):
		}
		now = s.store.snapshot()
	}
	return now
}

// stream sends a screen as a server-sent event each time that it has changed, until the browser goes.
func (s *Server) stream(w http.ResponseWriter, r *http.Request, build builder) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "retry: %d\n\n", retryInterval.Milliseconds())
	sent := ""
	for r.Context().Err() == nil {
		began := time.Now()
		now := s.store.snapshot()
		f, err := s.render(r, now, build)
		if err != nil {
			return
		}
		var html strings.Builder
		if err := s.templates.ExecuteTemplate(&html, "live", f); err != nil {
			return
		}
		if html.String() != sent {
			sent = html.String()
			fmt.Fprintf(w, "data: %s\n\n", strings.NewReplacer("\r", "", "\n", "\ndata: ").Replace(sent))
			_ = http.NewResponseController(w).Flush() // The context tells if the browser has gone.
		}
		// In a burst of changes, rendering gets a third of one core at most.
		time.Sleep(min(max(fastest, 2*time.Since(began)), slowest/4))
		select {
		case <-now.changed:
		case <-time.After(slowest):
		case <-r.Context().Done():
		}
	}
}

func (s *Server) functions() template.FuncMap {
	return template.FuncMap{
		"root":       func() string { return s.root },
		"program":    func() string { return s.Program },
		"bundleLink": s.bundleLink,
		"text":       message.Clean,
		"count":      view.Count,
		"names":      view.Names,
		"ago": func(then metav1.Time) string {
			// An age in seconds would change the screen at every look.
			if time.Since(then.Time) < 2*time.Minute {
				return "just now"
			}
			return duration.ShortHumanDuration(time.Since(then.Time)) + " ago"
		},
		"quantity": func(q resource.Quantity) string { return q.String() },
		"span":     func(d metav1.Duration) string { return duration.HumanDuration(d.Duration) },
		"utc":      func(at time.Time) string { return at.UTC().Format("2006-01-02 15:04:05 UTC") },
	}
}
