package sandbox

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/builder/build"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestMain(m *testing.M) {
	ServeIfChild()
	os.Exit(m.Run())
}

const endless = "{{ range 100000000000 }}{{ end }}"

func withValues(values string) *chart.Request {
	return &chart.Request{Name: "app", Values: []byte(values)}
}

func TestATemplateThatPassesALimitFailsAlone(t *testing.T) {
	for template, want := range map[string]string{
		endless:                       "templates/all.yaml: rendering takes more than 2s of CPU time",
		`{{ repeat 2000000000 "x" }}`: "templates/all.yaml: rendering takes more than 768 MiB of memory",
		`{{ until 500000000 | len }}`: "templates/all.yaml: rendering takes more than 768 MiB of memory",
		`{{ tpl .Values.again . }}`:   "templates/all.yaml",
		`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ print $d }}`: "templates/all.yaml: it calls itself without end",
	} {
		if underRaceDetector && template != endless {
			continue
		}
		t.Run(template, func(t *testing.T) {
			t.Parallel()
			limits := DefaultLimits()
			if template == endless {
				limits.CPU = 2 * time.Second
			}
			output, err := New(limits).Render(t.Context(), Turn{}, chart.Inline(charttest.Of(template)), withValues(`{"again":"{{ tpl .Values.again . }}"}`))
			if err != nil || output.Failure == nil || !strings.Contains(output.Failure.Message, want) {
				t.Errorf("got %+v, %v; want %q", output, err, want)
			}
		})
	}
}

func TestAChildOpensNoFile(t *testing.T) {
	schema := t.TempDir() + "/schema.json"
	if err := os.WriteFile(schema, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	archive := charttest.With(charttest.Files{"values.schema.json": `{"$ref": "file://` + schema + `"}`})
	output, err := New(DefaultLimits()).Render(t.Context(), Turn{}, chart.Inline(archive), withValues("{}"))
	if err != nil || output.Failure == nil || !strings.Contains(output.Failure.Message, "too many open files") {
		t.Errorf("got %+v, %v", output, err)
	}
}

// counted returns an archive that counts how often it is read, which is once for each render.
func counted(template string) (chart.Archive, *atomic.Int32) {
	data, reads := charttest.Of(template), &atomic.Int32{}
	return chart.Archive{Digest: chart.Digest(data), Read: func(context.Context) ([]byte, error) { reads.Add(1); return data, nil }}, reads
}

func TestEqualRequestsShareARenderUnlessItDraws(t *testing.T) {
	for template, want := range map[string]int{"a: {{ .Values.a }}": 2, "a: {{ uuidv4 }}": 6} {
		runner, results := New(DefaultLimits()), sync.Map{}
		archive, reads := counted(template)
		var group sync.WaitGroup
		for _, values := range strings.Fields(strings.Repeat(`{"a":1} {"a":2} `, 3)) {
			group.Go(func() {
				output, err := runner.Render(t.Context(), Turn{}, archive, withValues(values))
				if err != nil || output.Failure != nil {
					t.Errorf("got %+v, %v", output, err)
					return
				}
				results.Store(string(output.Documents[0].JSON), true)
			})
		}
		group.Wait()
		distinct := 0
		for range results.Range {
			distinct++
		}
		if int(reads.Load()) != want || distinct != want {
			t.Errorf("%s: %d renders gave %d results, want %d", template, reads.Load(), distinct, want)
		}
	}
}

func TestARoutineRenderDelaysNoChangeAndEndsWithItsContext(t *testing.T) {
	runner, begun, ended := New(Limits{CPU: time.Hour, Memory: DefaultLimits().Memory}), make(chan struct{}), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, err := runner.Render(ctx, Turn{Routine: true}, chart.Archive{Read: func(context.Context) ([]byte, error) { close(begun); return charttest.Of(endless), nil }}, withValues("{}"))
		ended <- err
	}()
	<-begun
	if output, err := runner.Render(t.Context(), Turn{}, chart.Inline(charttest.Of("a: b")), withValues("{}")); err != nil || len(output.Documents) != 1 {
		t.Errorf("got %+v, %v", output, err)
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
}

func TestAChildIsUsedAgainForItsOwnShareAlone(t *testing.T) {
	var idle idleChildren
	stopped := make(chan string, 2)
	keep := func(share string, spent time.Duration) *child {
		c := &child{limits: Limits{CPU: smallCPU}, spent: spent, stop: func() error { stopped <- share; return nil }}
		idle.keep(share, c)
		return c
	}
	const young = smallCPU / 10
	kept := keep("shop", young)
	if idle.take("bank") != nil || idle.take("shop") != kept || idle.take("shop") != nil {
		t.Error("a child has gone to another share, or to two jobs")
	}
	keep("old", smallCPU/2)
	if got := <-stopped; got != "old" {
		t.Errorf("the child of %s is stopped", got)
	}
	keep("in the way", young)
	done := idle.makeRoom()
	keep("in the way", young)
	done()
	if first, second := <-stopped, <-stopped; first != "in the way" || second != first {
		t.Errorf("the children of %s and %s are stopped", first, second)
	}
}

func TestTenantsShareAProcessOnlyForFilesThatBothMayRead(t *testing.T) {
	treeWith := func(text string) tree.ID {
		var draft tree.Draft
		err := draft.Add("app/a.yaml", tree.NewFile(tree.File, []byte(text)))
		top, treeErr := draft.Tree()
		if err := errors.Join(err, treeErr); err != nil {
			t.Fatal(err)
		}
		return top.ID
	}
	share := func(namespace string, kind build.Kind, text string) string {
		job := &build.Job{Target: build.Target{Kind: kind}, Tree: treeWith(text)}
		return shareOf(manifest.Owner{Namespace: namespace, Name: "app"}, job)
	}
	if share("shop", build.Folder, "same") != share("bank", build.Folder, "same") {
		t.Error("the folders of one commit need a process for each tenant")
	}
	if share("shop", build.Folder, "one") == share("bank", build.Folder, "other") {
		t.Error("a process has the files of two repositories")
	}
	if share("shop", build.Chart, "same") == share("bank", build.Chart, "same") {
		t.Error("a process has the dependencies of two tenants")
	}
}
