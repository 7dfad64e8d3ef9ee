package sandbox

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const mebibyte = 1 << 20

func machineWith(files map[string]string) machine {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return machine{root}
}

// container is a machine on which the server is limited to some MiB, and holds some of them.
func container(limit, server int) machine {
	return machineWith(map[string]string{
		"proc/self/cgroup":         "0::/\n",
		"sys/fs/cgroup/memory.max": fmt.Sprintln(limit * mebibyte),
		"proc/self/status":         fmt.Sprintf("Name:\tserver\nRssAnon:\t  %d kB\n", server<<10),
	})
}

func needsMemoryLimits(t *testing.T) {
	if underRaceDetector || runtime.GOOS != "linux" {
		t.Skip("a child's memory is limited exactly only on Linux, and without the race detector")
	}
}

func TestTheLimitAndWhatItLeavesAreReadFromEitherKindOfCgroup(t *testing.T) {
	const meminfo = "MemTotal:  8388608 kB\nMemAvailable:  2097152 kB\n"
	for name, c := range map[string]struct {
		files       map[string]string
		limit, left int64
	}{
		"version 2, in a container": {map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "536870912\n",
		}, 512, 284},
		"version 2, with the limit on the pod": {map[string]string{
			"proc/self/cgroup":                    "0::/pod/server\n",
			"sys/fs/cgroup/pod/server/memory.max": "max\n",
			"sys/fs/cgroup/pod/memory.max":        "536870912\n",
		}, 512, 284},
		"version 1, which names a folder that the container lacks": {map[string]string{
			"proc/self/cgroup":                           "5:cpu:/pod\n4:memory:/pod\n0::/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "536870912\n",
		}, 512, 284},
		"no limit but the machine": {map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n",
		}, 8192, 1920},
	} {
		c.files["proc/meminfo"], c.files["proc/self/status"] = meminfo, "RssAnon:\t102400 kB\n"
		m := machineWith(c.files)
		if limit, left := m.limit()/mebibyte, m.left()/mebibyte; limit != c.limit || left != c.left {
			t.Errorf("%s: a limit of %d MiB leaves %d, want %d and %d", name, limit, left, c.limit, c.left)
		}
	}
}

func TestChildrenTogetherGetHalfOfTheLimitAndAtMostAGibibyte(t *testing.T) {
	type shape struct {
		Sizes []int64
		Total int64
	}
	for limit, want := range map[int64]shape{
		256 * mebibyte:  {[]int64{64, 64}, 128},
		512 * mebibyte:  {[]int64{64, 192}, 256},
		1024 * mebibyte: {[]int64{64, 256, 384}, 512},
		unlimited:       {[]int64{64, 256, 768}, 1024},
	} {
		var got shape
		for _, s := range newPool(DefaultLimits(), limit, nil).sizes {
			got.Sizes = append(got.Sizes, s.Memory/mebibyte)
			for s.lane.TryAcquire(mebibyte) {
				got.Total++
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with a limit of %d MiB: %s", limit/mebibyte, diff)
		}
	}
}

func TestAChildWaitsForOthersWhenTheServerLeavesTooLittleForBoth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(DefaultLimits(), 512*mebibyte, func() int64 { return 200 * mebibyte })
		_, giveBack, err := p.take(t.Context(), p.sizes[1])
		if err != nil {
			t.Fatal(err)
		}
		granted := make(chan int64, 1)
		go func() {
			bytes, _, _ := p.take(t.Context(), p.sizes[0])
			granted <- bytes
		}()
		synctest.Wait()
		if len(granted) > 0 {
			t.Fatal("256 MiB are granted where 200 are left")
		}
		giveBack()
		if got := <-granted; got != smallMemory {
			t.Errorf("it got %d bytes", got)
		}
	})
}

// eaters take memory at once, in large steps, in small ones, and on the stack.
var eaters = []string{
	`{{ repeat 400000000 "x" | len }}`,
	`{{ $s := "x" }}{{ range 40 }}{{ $s = print $s $s }}{{ end }}`,
	`{{ $l := list }}{{ range 100000 }}{{ $l = append $l (repeat 500000 "x") }}{{ end }}`,
	`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ print $d }}`,
}

// peakOf returns the most memory that a child held, with the pages of the program that it shares with the server.
func peakOf(t *testing.T, template string, limits Limits) int64 {
	var input bytes.Buffer
	encoder := gob.NewEncoder(&input)
	large := job{Archive: charttest.Of(template), Request: withValues("{}")}
	err := errors.Join(encoder.Encode(limits), encoder.Encode(large))
	if err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stdin = []string{childVariable + "=1", "GOMAXPROCS=1", "GOTRACEBACK=none"}, &input
	if err := child.Run(); child.ProcessState == nil {
		t.Fatal(err)
	}
	return child.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
}

func TestAChildNeverHoldsMoreThanItsLimit(t *testing.T) {
	needsMemoryLimits(t)
	for _, memory := range []int64{leastMemory, smallMemory, 192 * mebibyte} {
		limits := Limits{CPU: DefaultLimits().CPU, Memory: memory}
		idle := peakOf(t, "a: b", limits)
		for _, template := range eaters {
			grown := peakOf(t, template, limits) - idle
			if grown > memory-startMemory {
				t.Errorf("with %d MiB, %s adds %d to an idle child", memory/mebibyte, template, grown/mebibyte)
			}
		}
	}
}

func TestInASmallContainerAChartThatEatsMemoryFailsAndOthersRender(t *testing.T) {
	needsMemoryLimits(t)
	runner := newRunner(DefaultLimits(), container(512, 100))
	for template, want := range map[string]string{
		eaters[0]:                            "app/templates/all.yaml: rendering takes more than 192 MiB of memory",
		`a: {{ repeat 90000000 "x" | len }}`: "",
		"a: b":                               "",
	} {
		output, err := runner.Render(t.Context(), Turn{}, chart.Inline(charttest.Of(template)), withValues("{}"))
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if output.Failure != nil {
			got = output.Failure.Message
		}
		if got != want {
			t.Errorf("%s fails with %q, want %q", template, got, want)
		}
	}
}

func TestAChartThatLacksMemoryOnlyForNowIsRenderedLater(t *testing.T) {
	needsMemoryLimits(t)
	archive := chart.Inline(charttest.Of(`a: {{ repeat 90000000 "x" | len }}`))
	runner := newRunner(DefaultLimits(), container(512, 100))
	for _, server := range []int{500, 300} {
		runner.pool.left = container(512, server).left
		if _, err := runner.Render(t.Context(), Turn{}, archive, withValues("{}")); !errors.Is(err, errNoMemory) {
			t.Errorf("beside a server of %d MiB, got %v", server, err)
		}
	}
	runner.pool.left = container(512, 100).left
	output, err := runner.Render(t.Context(), Turn{}, archive, withValues("{}"))
	if err != nil || output.Failure != nil {
		t.Errorf("got %+v, %v", output, err)
	}
}

func TestInASmallContainerAChartThatNeverEndsLetsOthersRender(t *testing.T) {
	runner := newRunner(DefaultLimits(), container(512, 100))
	ctx, cancel := context.WithCancel(t.Context())
	begun, ended := make(chan struct{}), make(chan error)
	archive := chart.Archive{Read: func(context.Context) ([]byte, error) {
		close(begun)
		return charttest.Of(endless), nil
	}}
	go func() {
		_, err := runner.Render(ctx, Turn{Owner: manifest.Owner{Namespace: "other"}}, archive, withValues("{}"))
		ended <- err
	}()
	<-begun
	// The first may still overtake the endless one.
	for _, values := range strings.Fields(`{"a":1} {"a":2}`) {
		output, err := runner.Render(t.Context(), Turn{}, chart.Inline(charttest.Of("a: b")), withValues(values))
		if err != nil || output.Failure != nil {
			t.Errorf("got %+v, %v", output, err)
		}
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the endless one ended first, with %v", err)
	}
}
