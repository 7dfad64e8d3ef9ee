// Package ui is the web page of flotilla ui. Each screen is rendered here, by html/template, so that every text stays
// text. The page's script only keeps a socket open, on which the screen comes again whenever it has changed.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"html/template"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
)

//go:embed static templates
var files embed.FS

// Options say what a page shows.
type Options struct {
	Hub *hub.Client
	// Host is the address of the host, and Program how the user calls the CLI.
	Host, Program string
	// Namespaces are shown to a user who may not list all. With OnlyThose, no others are shown to anybody.
	Namespaces []string
	OnlyThose  bool
}

// Server serves the page.
type Server struct {
	Options
	listener net.Listener
	// root is the path below which all is served. The secret is in this path and not in a cookie, because a cookie
	// would go to every port of this machine.
	root      string
	store     *store
	templates *template.Template
	readings  *readings
	// previewing has an entry for each preview that is under way.
	previewing chan struct{}
}

// New returns a server for a listener on loopback.
func New(listener net.Listener, options Options) *Server {
	s := &Server{
		Options:    options,
		listener:   listener,
		root:       "/" + strings.ToLower(rand.Text()),
		store:      newStore(),
		previewing: make(chan struct{}, parallelPreviews),
	}
	s.readings = &readings{arrived: s.store.wake, entries: map[any]*readingEntry{}}
	s.templates = template.Must(template.New("").Funcs(s.functions()).ParseFS(files, "templates/*.html"))
	return s
}

// URL returns the address of the first screen, which has the secret.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() + s.root + "/" }

// Serve works until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	s.followFleet(ctx)
	server := &http.Server{
		Handler:           s.guard(s.routes()),
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	stopWatching := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stopWatching()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// routes are all that the page can do. None passes a path on to the host.
func (s *Server) routes() http.Handler {
	routes := http.NewServeMux()
	handle := func(method, path string, handler http.HandlerFunc) { routes.Handle(method+" "+s.root+path, handler) }
	handle("GET", "/static/{file}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "private, max-age=3600")
		http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
	})
	handle("GET", "/{$}", s.show(s.fleetScreen))
	handle("GET", "/versions", s.show(s.versionsScreen))
	handle("GET", "/members", s.show(s.membersScreen))
	handle("GET", "/members/{member}", s.show(s.memberScreen))
	for _, bundle := range []string{"/bundles/{namespace}/{name}", "/clusterbundles/{name}"} {
		handle("GET", bundle, s.show(s.bundleScreen))
		handle("GET", bundle+"/members/{member}", s.show(s.treeScreen))
		handle("GET", bundle+"/members/{member}/log", s.streamLog)
		handle("POST", bundle+"/{action}", s.act)
	}
	handle("GET", "/", s.show(func(*http.Request, *snapshot) screen { return notFound("There is no such page.") }))
	return routes
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types screen"

// securityHeaders are set on every answer.
var securityHeaders = map[string]string{
	"Content-Security-Policy":      contentPolicy,
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cache-Control":                "no-store",
}

// guard refuses what another site could have made the browser send, and what another user of this machine sends.
func (s *Server) guard(next http.Handler) http.Handler {
	_, port, _ := net.SplitHostPort(s.listener.Addr().String())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		refuse := func(why string) { http.Error(w, why, http.StatusForbidden) }
		switch {
		case r.Host != "127.0.0.1:"+port && r.Host != "localhost:"+port:
			refuse("This page is served only as 127.0.0.1:" + port + ".")
		case isFromAnotherSite(r):
			refuse("This page takes no request from another site. Paste its address into the address bar.")
		case !s.hasSecret(r.URL.Path):
			refuse("This address lacks the secret of this run. Open the one that " + s.Program + " ui has printed.")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func isFromAnotherSite(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin != "" && origin != "http://"+r.Host {
		return true
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return site != "" && site != "same-origin" && site != "none"
}

// hasSecret reports whether a path begins with the root. The time that it takes tells nothing of the secret.
func (s *Server) hasSecret(path string) bool {
	beginning := path[:min(len(path), len(s.root))]
	return subtle.ConstantTimeCompare([]byte(beginning), []byte(s.root)) == 1
}
