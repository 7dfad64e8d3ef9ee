package worker

import (
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestMain(m *testing.M) {
	sandbox.ServeIfChild()
	os.Exit(m.Run())
}

// assignChart gives the first member a ClusterBundle whose chart has one template, of Secrets.
func (w *world) assignChart(text string) *assignment.Assignment {
	a := w.assignment(0, "app")
	compiled, err := template.Compile(template.Input{
		Marks: manifest.Marks{Hub: "hub", Owner: a.Owner},
		Content: &v1alpha1.Content{
			DefaultNamespace: "default", Charts: []v1alpha1.Chart{{Name: "app", Archive: charttest.Of(text)}},
		},
	})
	must(w.t, err)
	w.Templates.Add(a.Owner, compiled)
	a.TemplateDigest = compiled.Digest()
	a.LatestDigest = compiled.Digest()
	a.Wanted = &assignment.Wanted{Generated: true}
	a.Kinds = []schema.GroupKind{manifest.Secret}
	a.Recorded = true
	w.Assign(a)
	return a
}

func TestACertificateIsRenewedWhenItIsDue(t *testing.T) {
	w := newWorld(t, 1)
	clock := clocktesting.NewFakeClock(time.Now())
	w.fakeClock = clock
	w.restart()
	w.join(0)
	a := w.assignChart(`{{ $pair := genSelfSignedCert "web" nil nil 3 }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {tls.crt: {{ b64enc $pair.Cert }}, tls.key: {{ b64enc $pair.Key }} }`)
	w.awaitDone(a)
	w.requests[0].Take()

	clock.Step(49 * time.Hour)
	renewal := await(w, func(r assignment.Synced) bool { return len(r.Events) > 0 })
	if len(renewal.Events) != 1 || renewal.Events[0].Reason != "CertificateRenewed" {
		t.Errorf("the Events are %+v", renewal.Events)
	}
	if writes := w.requests[0].Take("apply"); len(writes) != 2 || writes[1] != "apply tls" {
		t.Errorf("the member got %q, want the record and then the Secret", writes)
	}

	// A further render finds nothing due, and has nothing to tell.
	w.Pause(w.name(0), true)
	w.Pause(w.name(0), false)
	again := await(w, func(r assignment.Synced) bool { return r.Result != nil })
	if writes := w.requests[0].Take("apply"); len(writes)+len(again.Events) > 0 {
		t.Errorf("then it got %q, with the Events %+v", writes, again.Events)
	}
}

func TestAMembersNewVersionIsRemarkedOnWithNoEdit(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	a := w.assignChart(`apiVersion: v1
kind: Secret
metadata: {name: version, labels: {minor: "{{ .Capabilities.KubeVersion.Minor }}"}}`)
	w.awaitDone(a)
	w.requests[0].Before("get version", func(response http.ResponseWriter, _ *http.Request) {
		const answer = `{"major":"1","minor":"35","gitVersion":"v1.35.0"}`
		response.Header().Set("Content-Length", strconv.Itoa(len(answer)))
		_, _ = response.Write([]byte(answer))
	})
	for range 2*measureEvery + 1 {
		w.probe(0)
	}
	got := w.awaitResult(a, func(r *assignment.Result) bool { return r.Reason == v1alpha1.ReasonCapabilitiesChanged })
	if got.State != v1alpha1.StateReady || !got.Running || !got.Exact || len(got.Objects) > 0 {
		t.Errorf("the result is %+v", got)
	}
	if writes := w.requests[0].Take("apply"); len(slices.DeleteFunc(writes, func(w string) bool { return w != "apply version" })) != 1 {
		t.Error("the Secret was written again")
	}
}

func TestALateRenderForAMembersEarlierLabelsHoldsUpNoPrune(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	a := w.assignChart("{apiVersion: v1, kind: Secret, metadata: {name: app}}")
	w.awaitDone(a)

	earlier := *a
	earlier.Member = new(*a.Member)
	earlier.Member.Labels = map[string]string{"home": "true"}
	var noteLate func()
	w.with(w.name(0), func(worker *worker) {
		d, cluster := worker.deliveries[a.Owner], worker.cluster
		noteLate = func() {
			rendering, done, err := w.renderer.Render(t.Context(), cluster, &earlier, worker.templateOf(a))
			done()
			must(t, err)
			worker.noteGenerated(d, &earlier, &rendering)
		}
	})
	noteLate()

	w.with(w.name(0), func(worker *worker) {
		if row, _ := worker.Row(a.Owner); row.Wanted.HasGenerators() || row.Delivered == nil {
			t.Errorf("what the chart yields is no longer known: %+v", row)
		}
	})
}
