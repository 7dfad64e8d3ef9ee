package apply

import (
	"net/http"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/simulated"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	expiringJob = `{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"job"},
		"spec":{"ttlSecondsAfterFinished":0,"suspend":true}}`
	onceJob = `{"apiVersion":"batch/v1","kind":"Job",
		"metadata":{"name":"job","annotations":{"flotilla.dev/run":"Once"}},"spec":{"ttlSecondsAfterFinished":0}}`
	jobComplete = `{"status":{"conditions":[{"type":"Complete","status":"True"}]}}`
	jobFailed   = `{"status":{"conditions":[{"type":"Failed","status":"True"}]}}`
)

// render reads the record, as the worker does for a new assignment and after a restart.
func (w *world) render() {
	w.t.Helper()
	w.in.Recorded = true
	renderer := prepare.NewRenderer(nil, nil)
	rendering, done, err := renderer.Render(w.t.Context(), w.cluster, w.in.Assignment, w.in.Template)
	done()
	must(w.t, err)
	w.in.Rendering = rendering
	must(w.t, w.cluster.EnsureNamespace(w.t.Context(), member.RecordNamespace))
	w.requests.Take()
}

// assignJob assigns a Job that needs a record, and returns how a write of the record is spelt.
func (w *world) assignJob(job string) string {
	w.t.Helper()
	w.assign(job)
	w.render()
	return "apply " + prepare.RecordID(w.cluster, w.in.Owner).Name
}

func (w *world) job(name string) member.Handle {
	w.t.Helper()
	id := manifest.ID{Group: "batch", Kind: "Job", Namespace: "shop", Name: name}
	resource, err := w.cluster.Resolve(w.t.Context(), id.GroupKind(), "")
	must(w.t, err)
	return member.Handle{Client: w.cluster.Client, Resource: resource, ID: id}
}

func (w *world) endJob(name, status string) {
	w.t.Helper()
	ended, err := w.job(name).Merge(w.t.Context(), []byte(status))
	must(w.t, err)
	w.cluster.Observe(ended)
	w.requests.Take()
}

// expire deletes a Job as the member would, and fails if it has no TTL.
func (w *world) expire(name string) {
	w.t.Helper()
	live, err := w.job(name).Get(w.t.Context())
	must(w.t, err)
	if !strings.Contains(live.Raw, "ttlSecondsAfterFinished") {
		w.t.Fatalf("the Job has no TTL: %s", live.Raw)
	}
	_, err = w.job(name).Delete(w.t.Context(), live)
	must(w.t, err)
	w.cluster.Forget(live)
	w.requests.Take()
}

func (w *world) restartWithRecord() {
	w.t.Helper()
	w.restart()
	w.render()
}

func TestAJobWithATTLIsNotRunAgainThoughStatusNeverHeardOfIt(t *testing.T) {
	w := newWorld(t)
	writeRecord := w.assignJob(expiringJob)
	w.expectReady(writeRecord, "apply job", writeRecord, "apply job")
	w.expire("job")
	w.restartWithRecord()
	if jobs := w.expectReady().Jobs; len(jobs) != 1 {
		t.Errorf("status gets %+v", jobs)
	}
}

func TestAJobGetsItsTTLOnlyOnceTheLedgerHasIt(t *testing.T) {
	w := newWorld(t)
	writeRecord := w.assignJob(expiringJob)
	w.requests.Before("apply job", func(http.ResponseWriter, *http.Request) {
		w.requests.Before(writeRecord, simulated.Fail(http.StatusInternalServerError, "down"))
	})
	w.expect(v1alpha1.StatePending, v1alpha1.ReasonRecordUnavailable, writeRecord, "apply job", writeRecord)
	live, err := w.job("job").Get(t.Context())
	must(t, err)
	if strings.Contains(live.Raw, "ttlSecondsAfterFinished") {
		t.Fatal("the Job could vanish unrecorded")
	}
	w.requests.Before("apply job", nil)
	w.requests.Before(writeRecord, nil)
	w.restartWithRecord()
	w.expectReady(writeRecord, "apply job")
	w.expire("job")
}

func TestAFailedJobWithATTLIsRemembered(t *testing.T) {
	w := newWorld(t)
	writeRecord := w.assignJob(expiringJob)
	w.expectReady(writeRecord, "apply job", writeRecord, "apply job")
	w.endJob("job", jobFailed)
	w.expect(v1alpha1.StateFailed, v1alpha1.ReasonUnhealthy, writeRecord)
	w.expire("job")
	w.restartWithRecord()
	if jobs := w.expect(v1alpha1.StateFailed, v1alpha1.ReasonUnhealthy).Jobs; len(jobs) != 1 || !jobs[0].Failed {
		t.Errorf("status gets %+v", jobs)
	}
}

func TestAJobThatOnlyStatusKnowsMovesIntoTheLedger(t *testing.T) {
	w := newWorld(t)
	writeRecord := w.assignJob(expiringJob)
	hash := record.Run{Key: record.ExpiringKey(w.in.Objects[0])}.Status("").Hash
	w.in.Past = &assignment.Past{Jobs: []v1alpha1.JobRecord{{Hash: hash}}}
	if jobs := w.expectReady(writeRecord, writeRecord).Jobs; len(jobs) != 1 || jobs[0].Cluster == "" {
		t.Errorf("an entry of the first release became %+v", jobs)
	}
	w.in.Past = nil
	w.restartWithRecord()
	w.expectReady()
}

func TestAJobRunsAgainInAClusterThatReplacedTheMember(t *testing.T) {
	w := newWorld(t)
	writeRecord := w.assignJob(expiringJob)
	w.in.Past = &assignment.Past{Jobs: []v1alpha1.JobRecord{record.Run{Key: record.ExpiringKey(w.in.Objects[0])}.Status("another")}}
	w.expectReady(writeRecord, "apply job", writeRecord, "apply job")
}

func TestAJobThatRunsOnceGetsItsTTLWhenItHasSucceeded(t *testing.T) {
	w := newWorld(t)
	writeRecord := w.assignJob(onceJob)
	w.expect(v1alpha1.StateProgressing, v1alpha1.ReasonNotReady, writeRecord, "apply job")
	w.endJob("job", jobComplete)
	w.expectReady(writeRecord, "get job", "patch job")
	w.expire("job")
	w.restartWithRecord()
	w.expectReady()
}

// addChart gives the rendering a chart with some Jobs as its pre-install hooks.
func (w *world) addChart(hooks ...string) {
	chart := prepare.Chart{Release: &release.Release{Name: "app"}}
	for _, name := range hooks {
		hook, err := manifest.Seal(manifest.Manifest{
			ID:      manifest.ID{Group: "batch", Kind: "Job", Namespace: "shop", Name: name},
			Version: "v1",
			Content: map[string]any{"apiVersion": "batch/v1", "kind": "Job", "metadata": map[string]any{"name": name}},
			Origin:  &manifest.Origin{Chart: "app", Hook: &manifest.Hook{Events: []string{"pre-install"}}},
		}, manifest.Marks{Hub: "hub", Owner: w.in.Owner}, nil)
		must(w.t, err)
		chart.Hooks = append(chart.Hooks, hook)
	}
	w.in.Charts = []prepare.Chart{chart}
}

func TestAHookThatHasPassedDoesNotRunAgainAfterARestart(t *testing.T) {
	w := newWorld(t)
	writeRecord := w.assignJob(expiringJob)
	w.expectReady(writeRecord, "apply job", writeRecord, "apply job")
	must(t, w.in.Record.Update(t.Context(), func() error { return nil }, func(r *record.Record) {
		r.Charts["app"] = record.Chart{}.Begin(record.Install)
	}))
	w.addChart("first", "second")
	w.expect(v1alpha1.StatePending, v1alpha1.ReasonWaitingForHook, writeRecord, "apply first")
	w.endJob("first", jobComplete)
	w.expect(v1alpha1.StatePending, v1alpha1.ReasonWaitingForHook, writeRecord, "apply second")

	first, err := w.job("first").Get(t.Context())
	must(t, err)
	_, err = w.job("first").Delete(t.Context(), first)
	must(t, err)
	w.restartWithRecord()
	w.addChart("first", "second")
	w.expect(v1alpha1.StatePending, v1alpha1.ReasonWaitingForHook)
	w.endJob("second", jobComplete)
	w.expectReady(writeRecord)
	if runs := w.in.Record.Get().Ledger; len(runs) != 1 {
		t.Errorf("after the install, the ledger has %+v", runs)
	}
}

func TestAJobWithATTLDoesNotRunAgainInARollback(t *testing.T) {
	w := newWorld(t)
	later := strings.Replace(expiringJob, `"job"`, `"later"`, 1)
	writeRecord := w.assignJob(expiringJob)
	w.expectReady(writeRecord, "apply job", writeRecord, "apply job")
	w.expire("job")
	w.assignJob(later)
	w.expectReady("get job", "apply later", writeRecord, "apply later")

	// The later Job is cut short, and so has not run.
	w.assignJob(expiringJob)
	w.expectReady(writeRecord, "delete later")
	w.assignJob(later)
	w.expectReady("apply later", writeRecord, "apply later")
}
