package proxy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxDeleteOptions bounds the body of a deletion, which is the only one that the proxy reads.
const maxDeleteOptions = 64 << 10

var (
	// hostVerbs has the methods that pass, with the verb that the host has checked for each.
	hostVerbs = map[string]string{
		http.MethodGet: "get", http.MethodHead: "get", http.MethodPost: "create",
		http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
	}
	// upgrades are the protocols of exec, attach and port-forward, in lower case.
	upgrades = sets.New("websocket", "spdy/3.1")
	// connecting are the subresources that lead on to a container or a node, where any method can change things.
	connecting = sets.New("proxy", "exec", "attach", "portforward")
	// dryRunning are the subresources that are known to obey a dry run. Another may ignore the parameter.
	dryRunning = sets.New("", "status", "scale")
	// selfReviews are created, and store nothing.
	selfReviews = sets.New(
		schema.GroupResource{Group: "authentication.k8s.io", Resource: "selfsubjectreviews"},
		schema.GroupResource{Group: "authorization.k8s.io", Resource: "selfsubjectaccessreviews"},
		schema.GroupResource{Group: "authorization.k8s.io", Resource: "selfsubjectrulesreviews"},
	)
	// actions reads a request as a member's API server does.
	actions = request.RequestInfoFactory{
		APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api"),
	}
)

// call is what a user asks of a member.
type call struct {
	member string
	user   user.Info
	method string
	// action is what the member will take the request for. Its Path is the one in the member.
	action *request.RequestInfo
	// query is sent as it was parsed here, so that the member cannot read anything else in it.
	query url.Values
	// upgrade is the protocol to switch to, or "".
	upgrade  string
	isDryRun bool
}

// readCall reads all of a request but its body.
func readCall(r *http.Request, name string) (*call, error) {
	caller, known := request.UserFrom(r.Context())
	if !known || caller.GetName() == user.Anonymous {
		return nil, forbidden("the proxy of %s serves only users who have logged in", name)
	}
	if hostVerbs[r.Method] == "" {
		return nil, refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
			"the proxy does not pass on the method %q", r.Method)
	}
	path := strings.TrimPrefix(r.URL.Path, v1alpha1.ProxyPath(name))
	if path == "" {
		path = "/"
	}
	if err := checkPath(path); err != nil {
		return nil, err
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the query: %v", err))
	}
	upgrade := r.Header.Get("Upgrade")
	if upgrade != "" && !upgrades.Has(strings.ToLower(upgrade)) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the proxy upgrades to WebSocket and SPDY, not to %q", upgrade))
	}
	inMember := &http.Request{Method: r.Method, URL: &url.URL{Path: path, RawQuery: query.Encode()}}
	action, err := actions.NewRequestInfo(inMember)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return &call{
		member: name, user: caller, method: r.Method, action: action, query: query, upgrade: upgrade,
		isDryRun: isDryRun(query["dryRun"]),
	}, nil
}

// checkPath refuses a path that something on the way could take for another, and those that an agent answers itself.
func checkPath(path string) error {
	for _, part := range []string{"..", "//", "/./", `\`} {
		if strings.Contains(path, part) {
			return apierrors.NewBadRequest(fmt.Sprintf("the path in a member may not hold %q", part))
		}
	}
	if strings.HasSuffix(path, "/.") {
		return apierrors.NewBadRequest(`the path in a member may not end in "/."`)
	}
	if strings.HasPrefix(path, tunnel.OwnPaths) {
		return apierrors.NewBadRequest("the paths below " + tunnel.OwnPaths + " are not the member's")
	}
	return nil
}

func isDryRun(values []string) bool { return slices.Equal(values, []string{metav1.DryRunAll}) }

// readDeleteOptions finds out whether a deletion with a body is a dry run. An API server then ignores the query.
// The body is replaced with what was read here, so that the member cannot read anything else in it.
func (c *call) readDeleteOptions(r *http.Request) error {
	if c.method != http.MethodDelete || r.ContentLength == 0 || c.connects() {
		return nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxDeleteOptions))
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("reading the options of the deletion: %v", err))
	}
	if len(body) > 0 {
		options := &metav1.DeleteOptions{}
		kind := schema.GroupVersionKind{Version: "v1", Kind: "DeleteOptions"}
		// A body of another kind leaves the options empty, and so is no dry run.
		_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, &kind, options)
		c.isDryRun = err == nil && isDryRun(options.DryRun)
		if c.isDryRun {
			body, _ = json.Marshal(options) // It holds only texts and numbers.
			r.Header.Set("Content-Type", runtime.ContentTypeJSON)
		}
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.ContentLength = int64(len(body))
	r.TransferEncoding = nil
	return nil
}

// connects reports whether the call leads to something other than the API server. It then counts as a create.
func (c *call) connects() bool {
	return c.upgrade != "" || c.action.Verb == "proxy" || connecting.Has(c.action.Subresource)
}

// isStream reports whether the member lets the call last for more than a minute.
func (c *call) isStream() bool {
	return c.connects() || c.action.Verb == "watch" || c.action.Subresource == "log"
}

func (c *call) timeLimit() time.Duration {
	if c.isStream() {
		return maxStreamTime
	}
	return maxRequestTime
}

// onlyReads reports whether the call passes a closed gate.
func (c *call) onlyReads() bool {
	resource := schema.GroupResource{Group: c.action.APIGroup, Resource: c.action.Resource}
	switch {
	case c.connects():
		return false
	case hostVerbs[c.method] == "get":
		return true
	case selfReviews.Has(resource):
		return true
	}
	return c.isDryRun && c.action.IsResourceRequest && dryRunning.Has(c.action.Subresource)
}

// guestIn returns the caller as a member is to know them.
func (c *call) guestIn(cluster *member.Cluster) member.Guest {
	guest := member.Guest{Cluster: cluster, User: v1alpha1.ProxyUserPrefix + c.user.GetName()}
	for _, group := range c.user.GetGroups() {
		guest.Groups = append(guest.Groups, v1alpha1.ProxyGroupPrefix+group)
	}
	return guest
}
