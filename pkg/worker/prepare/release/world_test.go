package release

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/hack/test/simulated"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestMain(m *testing.M) {
	sandbox.ServeIfChild()
	klog.SetLogger(klog.Logger{})
	os.Exit(m.Run())
}

const namespace = "shop"

// world delivers one chart to a simulated member. Of its objects, it applies and prunes only the Secrets.
type world struct {
	*Renderer
	t       *testing.T
	archive []byte
	spec    v1alpha1.Chart
	// state is what the record has, and release the last one that was delivered.
	state   record.Chart
	release *Release
	values  string
	secrets map[manifest.ID]*member.Object
	// held is true while the record is written and no object is, as when a hook fails.
	held bool
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newWorld(t *testing.T, archive []byte) *world {
	t.Parallel()
	fleet := must(simulated.Start("test", 1, func(simulated.Arrival) {}))(t)
	t.Cleanup(func() { _ = fleet.Close() })
	route := member.Kubeconfig{Data: must(fleet.Members[0].Kubeconfig())(t)}
	cluster := must(member.Connect(t.Context(), route, member.Options{Hub: "hub", Inflight: 4}))(t)
	if err := cluster.EnsureNamespace(t.Context(), namespace); err != nil {
		t.Fatal(err)
	}
	return &world{
		t: t, archive: archive, spec: v1alpha1.Chart{Name: "app"}, secrets: map[manifest.ID]*member.Object{},
		Renderer: &Renderer{
			Runner: sandbox.New(sandbox.DefaultLimits()), Cluster: cluster, Now: time.Now(),
			Turn: sandbox.Turn{Owner: manifest.Owner{Name: "app"}},
		},
	}
}

// try delivers the chart with some values, and returns why it is refused, or "".
func (w *world) try(values string) string {
	w.t.Helper()
	in := &template.ChartInput{
		Spec: &w.spec, Namespace: namespace, Archive: chart.Inline(w.archive),
		Values: []byte(values), StandInValues: []byte(values),
	}
	in.Declared = in.Digest()
	release, err := w.Render(w.t.Context(), in, w.state)
	w.KeepDraws, w.NewDraws = false, false
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		return refusal.Reason + ": " + refusal.Message
	}
	w.release = must(release, err)(w.t)
	w.values = values
	w.state = record.Chart{}
	if err := json.Unmarshal(must(json.Marshal(release.State.At(record.Done)))(w.t), &w.state); err != nil {
		w.t.Fatal(err)
	}
	if !w.held {
		w.applySecrets()
	}
	return ""
}

func (w *world) deliver(values string) {
	w.t.Helper()
	if refusal := w.try(values); refusal != "" {
		w.t.Fatalf("%s is refused with %s", values, refusal)
	}
}

func (w *world) expectRefusal(values string, words ...string) {
	w.t.Helper()
	refusal := w.try(values)
	for _, word := range append(words, v1alpha1.ReasonWouldReplaceSecret) {
		if !strings.Contains(refusal, word) {
			w.t.Fatalf("%s gives %q, want a refusal with %q", values, refusal, word)
		}
	}
}

// restart renders the same input again, as the server does when it starts.
func (w *world) restart() {
	w.t.Helper()
	before := w.release.Documents
	w.deliver(w.values)
	for i, document := range w.release.Documents {
		if !sameJSON(document.JSON, before[i].JSON) {
			w.t.Fatalf("with no change, %s becomes %s", before[i].JSON, document.JSON)
		}
	}
}

// asLegacy leaves of the record what the second release has stored.
func (w *world) asLegacy() {
	w.state.Located = false
	for key, draw := range w.state.Draws {
		w.state.Draws[key] = chart.Draw{Function: draw.Function, Value: draw.Value}
	}
}

func (w *world) applySecrets() {
	for id, live := range w.secrets {
		must(w.handle(member.Secrets, id.Namespace, id.Name).Delete(w.t.Context(), live))(w.t)
	}
	clear(w.secrets)
	data := map[manifest.ID]map[string][]byte{}
	for at, value := range secretValues(w.release.Documents, namespace) {
		if data[at.secret] == nil {
			data[at.secret] = map[string][]byte{}
		}
		data[at.secret][at.key] = []byte(value)
	}
	for id, values := range data {
		w.putSecret(id.Name, w.Turn.Owner.String(), values)
	}
}

func (w *world) putSecret(name, owner string, data map[string][]byte) {
	body := must(json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Secret", "data": data,
		"metadata": map[string]any{
			"name":        name,
			"labels":      map[string]string{v1alpha1.LabelHub: "hub"},
			"annotations": map[string]string{v1alpha1.AnnotationOwner: owner},
		},
	}))(w.t)
	id := manifest.ID{Kind: "Secret", Namespace: namespace, Name: name}
	w.secrets[id] = must(w.handle(member.Secrets, namespace, name).Apply(w.t.Context(), body))(w.t)
}

// secret returns the value that the last release gives a key of a Secret.
func (w *world) secret(name, key string) string {
	id := manifest.ID{Kind: "Secret", Namespace: namespace, Name: name}
	return secretValues(w.release.Documents, namespace)[secretKey{id, key}]
}

// field returns a field of the last release's first object of a kind.
func (w *world) field(kind, path string) string {
	for _, document := range w.release.Documents {
		if idOf(document, "").Kind == kind {
			return gjson.GetBytes(document.JSON, path).String()
		}
	}
	return ""
}
