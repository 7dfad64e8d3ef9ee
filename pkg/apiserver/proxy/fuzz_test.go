package proxy

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The judge reads the request that is passed on as a member does, after a proxy on the way has tidied its path.
func FuzzAMemberTakesACallForWhatTheHubDid(f *testing.F) {
	f.Add("GET", "api/v1/namespaces/shop/pods/web/%65xec?command=ls")
	f.Add("PATCH", "apis/apps/v1/namespaces/shop/deployments/web/scale/?dryRun=All&dry%52un=")
	f.Add("GET", "api/v1/pods?watch=1&fieldSelector=metadata.name%3Dweb")
	f.Add("DELETE", "api/v1/namespaces/shop/pods/.")
	f.Fuzz(func(t *testing.T, method, target string) {
		asked, err := url.ParseRequestURI(v1alpha1.ProxyPath("edge") + "/" + target)
		if err != nil {
			t.Skip()
		}
		r := &http.Request{Method: method, URL: asked}
		c, err := readCall(r.WithContext(request.WithUser(t.Context(), &user.DefaultInfo{Name: "dana"})), "edge")
		if err != nil {
			return
		}
		sent := &url.URL{Path: c.action.Path, RawQuery: c.query.Encode()}
		received, err := url.ParseRequestURI(sent.RequestURI())
		if err != nil {
			t.Fatal(err)
		}
		received.Path = path.Clean(received.Path)
		action, err := actions.NewRequestInfo(&http.Request{Method: method, URL: received})
		if err != nil || strings.HasPrefix(received.Path, tunnel.OwnPaths) {
			t.Fatalf("%s is passed on: %v", sent, err)
		}
		action.Path = c.action.Path
		if diff := cmp.Diff(c.action, action); diff != "" {
			t.Fatalf("%s (-hub +member):\n%s", sent, diff)
		}
		isDryRun := slices.Equal(received.Query()["dryRun"], []string{"All"})
		isHarmless := hostVerbs[method] == "get" || isDryRun || strings.HasPrefix(action.Resource, "selfsubject")
		if c.onlyReads() && (!isHarmless || connecting.Has(action.Subresource)) {
			t.Fatalf("%s %s passes a closed gate", method, sent)
		}
	})
}
