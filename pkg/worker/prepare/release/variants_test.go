package release

import (
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAFieldThatOnlyAnInstallRendersIsSetOnce(t *testing.T) {
	w := newWorld(t, charttest.Of(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: app}, webhooks: [{
  name: check, mode: {{ ternary "upgraded" "installed" .Release.IsUpgrade }},
  {{ if not .Release.IsUpgrade }}failurePolicy: Ignore{{ end }} }]}`))
	w.deliver(`{}`)
	if got := w.release.Documents[0].Origin.SetOnce; !slices.Equal(got, manifest.Fields{"/webhooks/0/failurePolicy"}) {
		t.Errorf("the install sets %q once", got)
	}
	w.deliver(`{"upgrade":1}`)
	if got := w.release.Documents[0].Origin.SetOnce; len(got) > 0 {
		t.Errorf("the upgrade sets %q once", got)
	}
}

func TestStatusSaysWhenAChartWouldDifferOnTheMembersNewKubernetes(t *testing.T) {
	w := newWorld(t, charttest.Of(`{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {
  old: "{{ and .Values.cares (semverCompare "<1.20-0" .Capabilities.KubeVersion.Version) }}"}}`))
	for values, want := range map[string]string{`{"cares":false}`: "", `{"cares":true}`: v1alpha1.ReasonCapabilitiesChanged} {
		w.deliver(values)
		w.KubernetesVersion = w.state.Capabilities.KubernetesVersion
		w.state.Capabilities.KubernetesVersion = "v1.19.3"
		w.deliver(values)
		if w.release.Remark.Reason != want || want != "" && !strings.Contains(w.release.Remark.Message, "--rerender") {
			t.Errorf("with %s, status says %+v", values, w.release.Remark)
		}
		w.spec.Rerender += "again"
		w.deliver(values)
		if w.release.Remark.Reason != "" || w.field("ConfigMap", "data.old") != "false" {
			t.Errorf("once it is rendered again, status says %+v", w.release.Remark)
		}
	}
}

func TestALookupInAllNamespacesFindsWhatTheChartMayRead(t *testing.T) {
	w := newWorld(t, charttest.Of(`{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {
  found: "{{ range (lookup "v1" "Secret" "" "").items }}{{ .metadata.namespace }} {{ end }}"}}`))
	for _, in := range []string{namespace, "listed", "other"} {
		if err := w.Cluster.EnsureNamespace(t.Context(), in); err != nil {
			t.Fatal(err)
		}
		const secret = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"one"}}` //nolint:gosec // It holds nothing.
		must(w.handle(member.Secrets, in, "one").Apply(t.Context(), []byte(secret)))(t)
	}
	w.spec.LookupNamespaces = []string{"listed"}
	w.deliver(`{}`)
	if got := w.field("ConfigMap", "data.found"); got != "listed shop " {
		t.Errorf("it finds Secrets in %q", got)
	}
}
