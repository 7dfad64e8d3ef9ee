package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// gitTool delivers the folders of a repository to the real members. It is Flotilla or Argo CD.
type gitTool interface {
	name() string
	pids() []int
	follow(ctx context.Context, namespace, url, folder string) error
	// announce tells the tool that there is a new commit.
	announce(ctx context.Context) error
	// awaitCommit returns once the tool says that it has delivered a commit.
	awaitCommit(ctx context.Context, commit string) error
}

type flotillaTool struct{ *bench }

func (flotillaTool) name() string { return "flotilla" }

func (f flotillaTool) pids() []int { return []int{f.fleet.Server.PID()} }

func (f flotillaTool) follow(ctx context.Context, namespace, url, folder string) error {
	return f.followFolder(ctx, namespace, url, folder)
}

func (f flotillaTool) announce(ctx context.Context) error {
	return f.refresh(ctx, namespaceOf(f, 0), applicationName(0))
}

// namespaceOf gives each tool its own namespace for each application.
func namespaceOf(tool gitTool, i int) string { return tool.name() + "-" + applicationName(i) }

// commitSort is a sort of commit that is timed. It writes the objects of some kinds, in some parts of each application.
type commitSort struct {
	work  string
	parts int
	kinds []partKind
	// once is set if only the first such commit is of that sort.
	once bool
}

var commitSorts = []commitSort{
	{work: "the first install", parts: partsPerApplication, kinds: partKinds, once: true},
	{work: "a new image in each application", parts: 1, kinds: []partKind{deploymentKind}},
	{work: "a change to every object", parts: partsPerApplication, kinds: partKinds},
}

// laps are the results of one tool.
type laps struct {
	// commits has an entry for each of commitSorts.
	commits []series
	// peak is in MiB.
	peak float64
}

// rowArgoCD lets Argo CD go first, so that it has none of Flotilla's objects to keep in its cache.
func (b *bench) rowArgoCD(ctx context.Context) error {
	ctx, stopWatches := context.WithCancel(ctx)
	defer stopWatches()
	for _, member := range b.fleet.Members {
		if err := b.arrivals.followParts(ctx, member); err != nil {
			return err
		}
	}
	repository, err := b.serveRepository(ctx)
	if err != nil {
		return err
	}
	defer repository.server.Stop()
	argo, err := b.raceArgoCD(ctx, repository)
	if err != nil {
		return fmt.Errorf("with Argo CD: %w", err)
	}
	flotilla, err := b.race(ctx, flotillaTool{b}, repository)
	if err != nil {
		return err
	}

	for i, sort := range commitSorts {
		ours := flotilla.commits[i]
		theirs := argo.commits[i]
		b.report.ratio(sort.work+", against Argo CD", ours.delivered, theirs.delivered, 0.1)
		factor := theirs.delivered.median().Seconds() / ours.delivered.median().Seconds()
		b.report.note("that is", figure("%.1f times as fast", factor))
		b.report.otherCost(sort.work+": Argo CD, as SERVER", cpuOnly(theirs.cost()))
		b.report.cost(sort.work+": Flotilla", ours.cost())
	}
	b.report.limit("peak memory, against a quarter of Argo CD's", flotilla.peak, argo.peak/4, "%.0f MiB")
	b.report.note("Argo CD's", figure("%.0f MiB", argo.peak))
	return nil
}

// race times one tool for each sort of commit.
func (b *bench) race(ctx context.Context, tool gitTool, repository *servedRepository) (*laps, error) {
	result := &laps{commits: make([]series, len(commitSorts))}
	finishWatching := watchFootprint(ctx, tool.pids())
	defer func() { result.peak = finishWatching() }()
	if err := b.warmUpTool(ctx, tool, repository); err != nil {
		return nil, err
	}
	for i, sort := range commitSorts {
		repeats := b.repeats
		if sort.once {
			repeats = 1
		}
		for n := range repeats {
			version := fmt.Sprintf("%s-%d-%d", tool.name(), i, n)
			files := b.applicationFiles(version, sort.parts, sort.kinds...)
			if err := b.timeCommit(ctx, &result.commits[i], tool, repository, version, files); err != nil {
				return nil, fmt.Errorf("%s: %w", sort.work, err)
			}
		}
	}
	return result, nil
}

// warmUpTool has a tool deliver one ConfigMap of each application, so that it has connected and filled its caches.
func (b *bench) warmUpTool(ctx context.Context, tool gitTool, repository *servedRepository) error {
	if _, err := repository.Git("rm", "-r", "--quiet", "--ignore-unmatch", "."); err != nil {
		return err
	}
	commit, err := repository.Commit("Begin", b.applicationFiles("warm-up", 1, configMapKind))
	if err != nil {
		return err
	}
	err = b.each(ctx, b.applications, func(ctx context.Context, i int) error {
		for _, cluster := range append([]*fleet.Cluster{b.fleet.Host}, b.fleet.Members...) {
			if err := createNamespace(ctx, cluster, namespaceOf(tool, i)); err != nil {
				return err
			}
		}
		return tool.follow(ctx, namespaceOf(tool, i), repository.URL, applicationName(i))
	})
	if err != nil {
		return err
	}
	return tool.awaitCommit(ctx, commit)
}

// timeCommit measures from the end of a commit until the members have been seen to hold all objects that it writes.
func (b *bench) timeCommit(
	ctx context.Context, s *series, tool gitTool, repository *servedRepository, version string, files sources.Files,
) error {
	deliveries := len(files) * len(b.fleet.Members)
	var toolCPU float64
	c, err := b.measure(ctx, func() error {
		arrived := b.arrivals.expect(version, deliveries)
		commit, err := repository.Commit(version, files)
		if err != nil {
			return err
		}
		usedBefore := cpuSeconds(tool.pids()...)
		began := time.Now()
		if err := tool.announce(ctx); err != nil {
			return err
		}
		last, err := arrived.wait(ctx)
		if err != nil {
			return err
		}
		s.delivered = append(s.delivered, last.Sub(began))
		progress("  %s: %d deliveries in %s", tool.name(), deliveries, times{last.Sub(began)})
		err = tool.awaitCommit(ctx, commit)
		toolCPU = cpuSeconds(tool.pids()...) - usedBefore
		return err
	})
	c.cpu.server = toolCPU
	s.costs = append(s.costs, c)
	return err
}

// cpuOnly leaves out the figures of a cost that only Flotilla's server gives.
func cpuOnly(c cost) cost {
	none := math.NaN()
	return cost{cpu: c.cpu, hubWrites: none, hubReads: none, memberWrites: none, memberOthers: none, peak: none}
}
