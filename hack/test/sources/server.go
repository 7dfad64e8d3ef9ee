package sources

import (
	"bytes"
	"crypto/rand"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// Server serves Git repositories over TLS, to those who have its password. It has a forge's API below /api/.
type Server struct {
	// URL is https:// with its host and port.
	URL                string
	Username, Password string
	// CA is the certificate by which a client knows it, in PEM.
	CA    []byte
	Forge *Forge

	dir         string
	server      *httptest.Server
	backend     http.Handler
	interceptor atomic.Pointer[Interceptor]
	fetches     atomic.Int64
}

// Interceptor answers a request in a server's place. next is the server, which it may call.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// StartServer starts a server that keeps its repositories below a folder.
func StartServer(dir string) (*Server, error) {
	git, err := fleet.Tool("git", "")
	if err != nil {
		return nil, err
	}
	s := &Server{Username: "reader", Password: rand.Text(), dir: dir}
	s.Forge = newForge(s.Password)
	s.backend = &cgi.Handler{
		Path:   git,
		Args:   []string{"http-backend"},
		Dir:    dir,
		Env:    append(gitEnvironment(), "GIT_PROJECT_ROOT="+dir, "GIT_HTTP_EXPORT_ALL=1"),
		Stderr: io.Discard,
		// A client that hangs up is no news.
		Logger: log.New(io.Discard, "", 0),
	}
	s.server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := s.interceptor.Load(); intercept != nil && *intercept != nil {
			(*intercept)(w, r, http.HandlerFunc(s.serve))
			return
		}
		s.serve(w, r)
	}))
	s.URL = s.server.URL
	s.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw})
	return s, nil
}

// Stop ends the server. Its repositories stay.
func (s *Server) Stop() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Secret returns the data of a Secret for an Integration that reads from the server and marks commits.
func (s *Server) Secret() map[string][]byte {
	return map[string][]byte{"username": []byte(s.Username), "password": []byte(s.Password), "ca.crt": s.CA}
}

// Intercept has all later requests go to an interceptor, or, with nil, to the server again.
func (s *Server) Intercept(interceptor Interceptor) { s.interceptor.Store(&interceptor) }

// Fetches returns how many packs have been asked for.
func (s *Server) Fetches() int64 { return s.fetches.Load() }

// NewRepository makes an empty repository with the branch main, under a name such as shop/web.
func (s *Server) NewRepository(name string) (*Repository, error) {
	r := &Repository{Dir: filepath.Join(s.dir, name+".git"), URL: s.URL + "/" + name + ".git"}
	if err := os.MkdirAll(r.Dir, 0o755); err != nil {
		return nil, err
	}
	_, err := r.Git("init", "--quiet", "--initial-branch=main")
	return r, err
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/api/") {
		s.Forge.ServeHTTP(w, r)
		return
	}
	// As with a forge, a token goes with any name.
	_, password, _ := r.BasicAuth()
	if !s.Forge.accepts(password) {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "sign in", http.StatusUnauthorized)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if bytes.Contains(body, []byte("want ")) {
		s.fetches.Add(1)
	}
	// CGI takes no body of unknown length.
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.ContentLength = int64(len(body))
	r.TransferEncoding = nil
	s.backend.ServeHTTP(w, r)
}
