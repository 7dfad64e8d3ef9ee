package simulated_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// noCreateOnly makes a member refuse the resourceVersion of a create-only apply, and notes the requests for the ConfigMap settings.
type noCreateOnly struct {
	next     http.RoundTripper
	requests []string
}

func (n *noCreateOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(r.URL.Path, "/configmaps/settings") {
		return n.next.RoundTrip(r)
	}
	if r.Method == http.MethodPatch {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		if bytes.Contains(body, []byte(`"resourceVersion":"1"`)) {
			n.requests = append(n.requests, "refused")
			const status = `{"kind":"Status","code":500,"message":"resourceVersion should not be set on objects to be created"}`
			return &http.Response{StatusCode: http.StatusInternalServerError, ContentLength: -1, Body: io.NopCloser(strings.NewReader(status))}, nil
		}
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	n.requests = append(n.requests, r.Method)
	return n.next.RoundTrip(r)
}

func TestAMemberThatRefusesCreateOnlyIsReadFirst(t *testing.T) {
	for _, taken := range []bool{false, true} {
		f, _ := start(t, 1)
		o := order(t, fmt.Sprintf(settings, "ours"))
		direct := handle(t, connect(t, f.Members[0]), o.Objects[0].ID)
		if taken {
			must(t, connect(t, f.Members[0]).EnsureNamespace(t.Context(), "shop"))
			_, err := direct.Apply(t.Context(), fmt.Appendf(nil, settings, "theirs"))
			must(t, err)
		}
		kubeconfig, err := f.Members[0].Kubeconfig()
		must(t, err)
		config, err := member.ParseKubeconfig(kubeconfig, nil)
		must(t, err)
		strict := &noCreateOnly{}
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { strict.next = next; return strict })
		cluster, err := member.Connect(t.Context(), config, member.Options{Hub: "hub", Inflight: 4})
		must(t, err)

		result := delivery.Sync(t.Context(), cluster, o, &delivery.Memory{})
		state, value := v1alpha1.StateReady, "ours"
		if taken {
			state, value = v1alpha1.StateConflict, "theirs"
		}
		live, err := direct.Get(t.Context())
		if err != nil || live == nil {
			t.Fatalf("there is no object after %v: %v", strict.requests, err)
		}
		content, err := live.Content()
		must(t, err)
		if result.State != state || fmt.Sprint(content["data"]) != "map[value:"+value+"]" ||
			!strings.HasPrefix(strings.Join(strict.requests, " "), "refused GET") || slices.Contains(strict.requests, http.MethodPatch) == taken {
			t.Errorf("taken is %t: %s with %v after %v", taken, result.State, content["data"], strict.requests)
		}
	}
}
