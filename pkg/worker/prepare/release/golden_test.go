package release

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
)

// everySortOfDraw has draws that land in a key, in a part of one, and in another kind.
// Some come from a helper or a subchart.
var everySortOfDraw = charttest.With(charttest.Files{
	"templates/_helpers.tpl": `{{ define "token" }}{{ uuidv4 }}{{ end }}`,
	"templates/accounts.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: accounts}, data: {
  {{ range .Values.accounts }}{{ . }}: {{ randAlphaNum 16 | b64enc }}, {{ end }} }}`,
	"templates/mixed.yaml": `{{ $ca := genCAWithKey "ca" 3650 (genPrivateKey "ecdsa") }}
{apiVersion: v1, kind: Secret, metadata: {name: mixed, namespace: other}, stringData: {
  url: "db://{{ randAlpha 8 }}:{{ randAlpha 12 }}@db", token: {{ include "token" . }},
  ca.crt: {{ quote $ca.Cert }}, ca.key: {{ quote $ca.Key }} }}`,
	"templates/settings.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings},
  data: {id: "{{ randNumeric 9 }}"}}`,
	"charts/cache/Chart.yaml": `{apiVersion: v2, name: cache, version: 1.0.0}`,
	"charts/cache/templates/secret.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: cache},
  stringData: {password: "{{ randAlphaNum 16 }}"}}`,
})

// keptInstall is a chart as a release has installed it.
type keptInstall struct {
	Archive []byte
	Time    time.Time
	State   record.Chart
	Objects []any
}

func (w *world) objects() []any {
	objects := make([]any, len(w.release.Documents))
	for i, document := range w.release.Documents {
		if err := json.Unmarshal(document.JSON, &objects[i]); err != nil {
			w.t.Fatal(err)
		}
	}
	return objects
}

// The member has no Secret here, so the values can come only from the keys and the places in the record.
func TestWhatTheThirdReleaseHasDrawnIsFoundAgain(t *testing.T) {
	const installed, reordered = `{"accounts":["ann","bob"]}`, `{"accounts":["bob","ann"]}`
	w := newWorld(t, everySortOfDraw)
	w.held = true
	file := golden.Read(t, "release-3-install.json", func() []byte {
		w.deliver(installed)
		return must(json.MarshalIndent(keptInstall{w.archive, w.Now.UTC(), w.state, w.objects()}, "", " "))(t)
	})
	var kept keptInstall
	if err := json.Unmarshal(file, &kept); err != nil {
		t.Fatal(err)
	}
	w.archive = kept.Archive
	w.Now = kept.Time
	w.state = kept.State

	for _, values := range []string{installed, reordered} {
		w.deliver(values)
		if diff := cmp.Diff(kept.Objects, w.objects()); diff != "" {
			t.Errorf("with %s, the objects differ (-stored +now):\n%s", values, diff)
		}
		if values == installed && w.state.Begun != kept.State.Begun {
			t.Errorf("with no change, the chart begins an %s", w.state.Event)
		}
	}
}
