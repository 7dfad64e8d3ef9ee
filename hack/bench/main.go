// Command bench measures Flotilla on the local fleet against a client that applies straight to the
// members. "bench scale" has many simulated members, and "bench git" delivers from a repository, beside
// the real Argo CD. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// The benchmarks other than the usual one are chosen by the first argument.
const (
	modeScale = "scale"
	modeGit   = "git"
)

// options are the flags of all benchmarks.
type options struct {
	only, profile, serverArgs, manifests string
	chart, chartValues                   string
	// against is the commit to compare with, in that many rounds.
	against         string
	rounds          int
	scale, requests bool
	timeout, rest   time.Duration
	// hostile chooses the parts of the row hostile by their names.
	hostile regexp.Regexp

	clients, samples, members, repeats int // several
	objects, perBundle                 int // bench
	bundles, count                     int // bench scale
	applications, folders              int // bench git
	// syncOptions are those of Argo CD's Applications.
	syncOptions string
}

// row is one part of a benchmark. It adds its results to the report.
type row struct {
	name string
	run  func(*bench, context.Context) error
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	o, rows, err := parseFlags(args)
	if err != nil {
		return err
	}
	fmt.Printf("%s/%s, %d cores, %s, flags %q\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), strings.Join(args, " "))
	if o.against != "" {
		return compare(ctx, o, rows)
	}
	_, err = runRows(ctx, o, fleet.Release{}, rows)
	return err
}

// runRows runs rows in a new fleet with that release, and prints their report.
func runRows(ctx context.Context, o options, release fleet.Release, rows []row) (_ *report, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("-timeout of %s is over", o.timeout))
	defer cancel()

	shape := fleet.Options{Fsync: true, Release: release, ServerArgs: strings.Fields(o.serverArgs)}
	if o.scale {
		shape.Members = []fleet.Member{}
	}
	progress("starting the fleet")
	f, err := fleet.Start(ctx, shape)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	// A broken watch ends the run at once, with its error.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	b, err := newBench(ctx, o, f, fail)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.close()) }()

	for _, r := range rows {
		b.report.row = r.name
		progress("%s", r.name)
		if err := r.run(b, ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", r.name, err), b.report.print(os.Stdout))
		}
	}
	// A copy lets go of the fleet's clients and all that they have seen.
	return new(b.report), b.report.print(os.Stdout)
}

func parseFlags(args []string) (o options, rows []row, err error) {
	mode := ""
	if len(args) > 0 && (args[0] == modeScale || args[0] == modeGit) {
		mode = args[0]
		args = args[1:]
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	sizes := map[string]*int{}
	size := func(value *int, name string, standard int, usage string) {
		flags.IntVar(value, name, standard, usage)
		sizes[name] = value
	}
	o.scale = mode == modeScale
	var setUp []row
	size(&o.rounds, "rounds", 1, "with -against, how often to run both")
	size(&o.clients, "clients", 16, "concurrent clients")
	switch mode {
	case modeScale:
		setUp = scaleRows[:2:2]
		rows = scaleRows[2:]
		size(&o.members, "members", 1000, "simulated members")
		size(&o.bundles, "bundles", 1000, "Bundles of one ConfigMap")
		size(&o.count, "count", 100, "members that each Bundle is placed on")
		size(&o.samples, "samples", 20, "further placements to time")
		size(&o.repeats, "repeats", 3, "restarts to take the median of, and times to open the web page")
	case modeGit:
		rows = gitRows
		size(&o.applications, "applications", 20, "applications of 35 objects, for Argo CD and for Flotilla")
		size(&o.folders, "folders", 500, "Bundles in the row folders, each with a folder of 40 files")
		size(&o.repeats, "repeats", 3, "commits of each sort to take the median of")
		flags.StringVar(&o.syncOptions, "sync-options", argoSyncOptions, "the sync `options` of Argo CD's Applications")
	default:
		setUp = speedRows[:1:1]
		rows = speedRows[1:]
		size(&o.objects, "objects", 1000, "ConfigMaps in a burst")
		size(&o.perBundle, "per-bundle", 100, "ConfigMaps in each Bundle of the row packed")
		size(&o.repeats, "repeats", 3, "bursts to take the median of")
		size(&o.samples, "samples", 50, "single changes to take the median of")
		size(&o.members, "members", 100, "simulated members that get the large Bundle")
		flags.StringVar(
			&o.manifests, "manifests", "", "a `folder` of manifests for the large Bundle, in place of generated ones",
		)
		flags.TextVar(&o.hostile, "hostile", regexp.MustCompile(""), "a `pattern` for the parts of that row to run")
		flags.StringVar(
			&o.chart, "chart", "", "the `archive` of a chart for the row chart, in place of a generated one",
		)
		flags.StringVar(&o.chartValues, "chart-values", "{}", "its values, in `JSON`. They should turn its hooks off")
	}
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	flags.StringVar(&o.only, "only", strings.Join(names, ","), "the `rows` to run")
	flags.StringVar(
		&o.profile, "profile", "", "a `folder` for CPU and heap profiles of the server, which slow it a little",
	)
	flags.StringVar(&o.serverArgs, "server-args", "", "further `flags` for the checkout's server")
	flags.StringVar(&o.against, "against", "", "the `commit` of an earlier release to run in turn with the checkout")
	flags.BoolVar(&o.requests, "requests", false, "print what the host and the members are asked in each measurement")
	flags.DurationVar(&o.rest, "rest", time.Minute, "how long to observe the server at rest")
	flags.DurationVar(&o.timeout, "timeout", 45*time.Minute, "when to give up on one fleet")
	if err := flags.Parse(args); err != nil {
		return o, nil, err
	}

	if flags.NArg() > 0 {
		return o, nil, fmt.Errorf("%q is not a flag", flags.Arg(0))
	}
	for name, value := range sizes {
		if *value < 1 {
			return o, nil, fmt.Errorf("-%s must be at least 1", name)
		}
	}
	if o.count > o.members {
		return o, nil, errors.New("-count must not exceed -members")
	}
	// A mistake in the manifests should not wait for the rows before theirs.
	if o.manifests != "" {
		if _, _, err := o.largeBundle(); err != nil {
			return o, nil, err
		}
	}
	only := strings.Split(o.only, ",")
	for _, name := range only {
		if !slices.Contains(names, name) {
			return o, nil, fmt.Errorf("-only: %q is none of %s", name, strings.Join(names, ", "))
		}
	}
	unwanted := func(r row) bool { return !slices.Contains(only, r.name) }
	return o, append(setUp, slices.DeleteFunc(slices.Clone(rows), unwanted)...), nil
}

func progress(format string, args ...any) {
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
