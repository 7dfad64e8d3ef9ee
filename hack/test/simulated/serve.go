package simulated

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

var (
	errUnauthorized error = apierrors.NewUnauthorized("no member has this token")
	errNoSuchPath   error = apierrors.NewGenericServerResponse(
		http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)

	buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

// call is a request about a collection, or about an object if it has a name.
type call struct {
	*resource
	key
	query url.Values
}

func (m *Member) serve(w http.ResponseWriter, r *http.Request) error {
	m.mu.Lock()
	served := m.catalog
	m.mu.Unlock()
	switch r.URL.Path {
	case "/readyz":
		answer(w, http.StatusOK, []byte("ok"))
		return nil
	case "/version":
		answer(w, http.StatusOK, []byte(`{"major":"1","minor":"34","gitVersion":"v1.34.0+simulated"}`))
		return nil
	case "/apis/authentication.k8s.io/v1/selfsubjectreviews":
		const review = `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview",` +
			`"status":{"userInfo":{"username":%q}}}`
		answer(w, http.StatusCreated, fmt.Appendf(nil, review, r.Header.Get("Impersonate-User")))
		return nil
	case "/api":
		return discover(w, served.core)
	case "/apis":
		return discover(w, served.groups)
	}
	c, err := served.route(r.URL)
	switch {
	case err != nil:
		return err
	case r.Method == http.MethodGet && c.name == "":
		return m.read(w, r, c)
	}

	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(r.Body); err != nil {
		return err
	}
	var o *object
	patch := types.PatchType(r.Header.Get("Content-Type"))
	switch {
	case r.Method == http.MethodGet:
		o, err = m.with(c, func(live *object) (*object, error) { return live, nil })
	case r.Method == http.MethodPost && c.name == "":
		o, err = m.create(c, buffer.Bytes())
	case r.Method == http.MethodPatch && patch == types.ApplyYAMLPatchType:
		o, err = m.apply(c, buffer.Bytes())
	case r.Method == http.MethodPatch && patch == types.MergePatchType:
		o, err = m.merge(c, buffer.Bytes())
	case r.Method == http.MethodDelete:
		o, err = m.delete(c, buffer.Bytes())
	default:
		err = apierrors.NewMethodNotSupported(c.GroupResource(), r.Method)
	}
	if err != nil {
		return err
	}
	buffer.Reset()
	answer(w, http.StatusOK, o.appendTo(buffer.AvailableBuffer()))
	return nil
}

func (c *catalog) route(address *url.URL) (call, error) {
	var path schema.GroupVersionResource
	parts := strings.Split(address.Path[1:], "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		path.Version = parts[1]
		parts = parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		path.Group = parts[1]
		path.Version = parts[2]
		parts = parts[3:]
	default:
		return call{}, errNoSuchPath
	}
	var k key
	if len(parts) > 2 && parts[0] == namespaces.Resource {
		k.namespace = parts[1]
		parts = parts[2:]
	}
	path.Resource = parts[0]
	if len(parts) > 1 {
		k.name = parts[1]
	}
	r := c.byPath[path]
	if r == nil || len(parts) > 2 {
		return call{}, errNoSuchPath
	}
	// The path of an object has a namespace exactly if its kind does.
	if k.name != "" && r.namespaced != (k.namespace != "") {
		return call{}, errNoSuchPath
	}
	return call{r, k, address.Query()}, nil
}

// with acts on an object that must exist, under the lock.
func (m *Member) with(c call, act func(live *object) (*object, error)) (*object, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if live := m.find(c.GroupResource(), c.key); live != nil {
		return act(live)
	}
	return nil, apierrors.NewNotFound(c.GroupResource(), c.name)
}

func (m *Member) create(c call, body []byte) (*object, error) {
	parsed, err := m.fleet.contents.of(body, "")
	if err != nil {
		return nil, err
	}
	c.name = parsed.name
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.find(c.GroupResource(), c.key) != nil {
		return nil, apierrors.NewAlreadyExists(c.GroupResource(), c.name)
	}
	return m.put(c.GroupResource(), c.key, parsed, c.query.Has("dryRun"))
}

func (m *Member) apply(c call, body []byte) (*object, error) {
	parsed, err := m.fleet.contents.of(body, c.query.Get("fieldManager"))
	if err != nil {
		return nil, err
	}
	if parsed.name != c.name {
		return nil, apierrors.NewBadRequest("metadata.name is not the name in the URL")
	}
	m.mu.Lock()
	before := m.version
	o, err := m.put(c.GroupResource(), c.key, parsed, c.query.Has("dryRun"))
	changed := m.version != before
	m.mu.Unlock()
	if changed {
		m.fleet.arrived(Arrival{
			Member: m.Name, Resource: c.Resource, Namespace: c.namespace, Name: c.name, Labels: parsed.labels,
		})
	}
	return o, err
}

func (m *Member) merge(c call, patch []byte) (*object, error) {
	return m.with(c, func(live *object) (*object, error) {
		merged, err := jsonpatch.MergePatch(live.appendTo(nil), patch)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		parsed, err := parse(merged, "")
		if err != nil {
			return nil, err
		}
		return m.put(c.GroupResource(), c.key, parsed, c.query.Has("dryRun"))
	})
}

func (m *Member) delete(c call, body []byte) (*object, error) {
	var options metav1.DeleteOptions
	if len(body) > 0 {
		if err := json.Unmarshal(body, &options); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	}
	must := ptr.Deref(options.Preconditions, metav1.Preconditions{})
	return m.with(c, func(live *object) (*object, error) {
		err := live.check(c.GroupResource(), string(ptr.Deref(must.UID, "")), ptr.Deref(must.ResourceVersion, ""))
		if err == nil && len(options.DryRun) == 0 {
			m.remove(c.GroupResource(), live)
		}
		return live, err
	})
}

func discover(w http.ResponseWriter, encode func() ([]byte, error)) error {
	body, err := encode()
	if err == nil {
		w.Header().Set("Content-Type", aggregatedDiscovery)
		answer(w, http.StatusOK, body)
	}
	return err
}

func answer(w http.ResponseWriter, code int, body []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(code)
	_, _ = w.Write(body) // Fails only if the hub has hung up.
}

func encodeError(err error) (code int, body []byte) {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		failure = apierrors.NewInternalError(err)
	}
	status := failure.Status()
	status.APIVersion = "v1"
	status.Kind = "Status"
	body, _ = json.Marshal(status) // A Status always encodes.
	return int(status.Code), body
}
