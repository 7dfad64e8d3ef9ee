package ui

import (
	"bytes"
	"context"
	"html"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// fakeHost answers in memory, as a host whose hub has one Bundle, shop/web. Its user may read nothing else.
type fakeHost struct {
	mu sync.Mutex
	// revision is that of the Bundle. A watch never tells of a new one.
	revision int64
	// forbidden has the verbs that the user lacks, and hangs the last segment of each path that gets no answer.
	forbidden, hangs []string
	// treeIsAllowed lets the user read the Bundle's tree.
	treeIsAllowed bool
	// isRevoked is true if the user's credentials are no longer valid.
	isRevoked bool
}

func (h *fakeHost) change(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
}

func (h *fakeHost) RoundTrip(r *http.Request) (*http.Response, error) {
	code, body := h.answer(r)
	if code == 0 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	response := &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Request: r}
	if body == "" {
		// This is a watch in which nothing happens.
		events, writer := io.Pipe()
		context.AfterFunc(r.Context(), func() { _ = writer.Close() })
		response.Body = events
		return response, nil
	}
	encoded, err := yaml.YAMLToJSON([]byte(body))
	response.Body = io.NopCloser(bytes.NewReader(encoded))
	return response, err
}

// answer returns a status code and some YAML. The code is zero for a request that hangs.
func (h *fakeHost) answer(r *http.Request) (int, string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	const group = "apiVersion: federation.flotilla.dev/v1alpha1"
	resource := path.Base(r.URL.Path)
	isWatch := r.URL.Query().Has("watch")
	mayList := !slices.Contains(h.forbidden, "list")
	switch {
	case h.isRevoked:
		return http.StatusUnauthorized, "{kind: Status, apiVersion: v1, status: Failure, reason: Unauthorized, code: 401}"
	case resource == "web":
		return http.StatusOK, "{kind: Bundle, " + group + ", metadata: {namespace: shop, name: web, generation: 2}}"
	case slices.Contains(h.hangs, resource):
		return 0, ""
	case resource == "selfsubjectaccessreviews":
		review, _ := io.ReadAll(r.Body)
		allowed := mayList && bytes.Contains(review, []byte("list"))
		return http.StatusCreated, "{kind: SelfSubjectAccessReview, apiVersion: authorization.k8s.io/v1, " +
			"status: {allowed: " + strconv.FormatBool(allowed) + "}}"
	case resource == "tree" && h.treeIsAllowed:
		return http.StatusOK, "{kind: Tree, " + group + ", objects: [{kind: Service, name: front, state: Ready}]}"
	case resource == bundles && isWatch && !slices.Contains(h.forbidden, "watch"):
		return http.StatusOK, ""
	case resource == bundles && !isWatch && mayList:
		return http.StatusOK, "{kind: BundleList, " + group + ", items: [{metadata: {namespace: shop, name: web}, " +
			"status: {revision: " + strconv.FormatInt(h.revision, 10) + ", clusters: [{name: eu-1, state: Ready}]}}]}"
	}
	return http.StatusForbidden, "{kind: Status, apiVersion: v1, status: Failure, reason: Forbidden, code: 403}"
}

// unusedListener has an address, and accepts nothing.
type unusedListener struct{ net.Listener }

func (unusedListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8080} }

func serverOn(t *testing.T, host *fakeHost) *Server {
	t.Helper()
	client, err := hub.New(&rest.Config{Host: "https://host.invalid", Transport: host, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	return New(unusedListener{}, Options{Hub: client, Program: "flotilla", Namespaces: []string{"shop"}, OnlyThose: true})
}

// serverWith returns a server whose store has some objects. If members is nil, its user may not read members.
func serverWith(t *testing.T, members []v1alpha1.MemberCluster, all ...*v1alpha1.Bundle) *Server {
	t.Helper()
	s := serverOn(t, &fakeHost{})
	fill := func(resource string, objects map[hub.Ref]runtime.Object) {
		c := &collection{store: s.store, Collection: hub.Collection{Resource: resource}}
		s.store.collections = append(s.store.collections, c)
		c.replace(objects)
	}
	byRef := map[hub.Ref]runtime.Object{}
	for _, b := range all {
		byRef[hub.RefTo(b)] = b
	}
	fill(bundles, byRef)
	if members != nil {
		byName := map[hub.Ref]runtime.Object{}
		for i := range members {
			byName[hub.Ref{Name: members[i].Name}] = &members[i]
		}
		fill(memberClusters, byName)
	}
	return s
}

func (s *Server) answer(r *http.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	s.guard(s.routes()).ServeHTTP(recorder, r)
	return recorder
}

// html returns the page at a path below the root.
func (s *Server) html(path string) string {
	return s.answer(httptest.NewRequest(http.MethodGet, s.URL()+path, nil)).Body.String()
}

var (
	inlineTags = regexp.MustCompile(`</?(strong|span|code)\b[^>]*>`)
	otherTags  = regexp.MustCompile(`<[^>]*>`)
	tableRows  = regexp.MustCompile(`(?s)<tr>.*?</tr>`)
)

// textOf returns what some markup says, with single spaces.
func textOf(markup string) string {
	text := otherTags.ReplaceAllString(inlineTags.ReplaceAllString(markup, ""), " ")
	return strings.Join(strings.Fields(html.UnescapeString(text)), " ")
}

// rowsOf returns the text of each row of a page's tables, by its first word.
func rowsOf(markup string) map[string]string {
	rows := map[string]string{}
	for _, row := range tableRows.FindAllString(markup, -1) {
		name, _, _ := strings.Cut(textOf(row), " ")
		rows[name] = textOf(row)
	}
	return rows
}

// expect checks that the screen at a path says each text. It must not say one that begins with "not ".
func expect(t *testing.T, s *Server, path string, texts ...string) {
	t.Helper()
	shown := textOf(s.html(path))
	for _, text := range texts {
		text, unwanted := strings.CutPrefix(text, "not ")
		if strings.Contains(shown, text) == unwanted {
			t.Errorf("the screen %q has %q: %t. It says: %s", path, text, unwanted, shown)
		}
	}
}

func decode[Object any](t *testing.T, text string) *Object {
	t.Helper()
	object := new(Object)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}
