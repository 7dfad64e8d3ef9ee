package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// gitTool delivers the folders of a repository to the real members. It is Flotilla, Argo CD or the floor.
type gitTool interface {
	name() string
	pids() []int
	follow(ctx context.Context, namespace, url, folder string) error
	// announce tells the tool that there is a new commit, which has written some files.
	announce(ctx context.Context, files sources.Files) error
	// awaitCommit returns once the tool says that it has delivered a commit.
	awaitCommit(ctx context.Context, commit string) error
}

type flotillaTool struct{ *bench }

func (flotillaTool) name() string { return "flotilla" }

func (f flotillaTool) pids() []int { return []int{f.fleet.Server.PID()} }

func (f flotillaTool) follow(ctx context.Context, namespace, url, folder string) error {
	return f.followFolder(ctx, namespace, url, folder)
}

func (f flotillaTool) announce(ctx context.Context, _ sources.Files) error {
	return f.refresh(ctx, namespaceOf(f, applicationName(0)), applicationName(0))
}

// namespaceOf gives each tool its own namespace for each application.
func namespaceOf(tool gitTool, application string) string { return tool.name() + "-" + application }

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
	floor, err := b.race(ctx, floorTool{b}, repository)
	if err != nil {
		return fmt.Errorf("with the floor: %w", err)
	}
	for i, sort := range commitSorts {
		b.reportCommits(sort.work, flotilla.commits[i], argo.commits[i], floor.commits[i])
	}
	b.report.limit("peak memory, against a quarter of Argo CD's", flotilla.peak, argo.peak/4, "%.0f MiB")
	b.report.note("Argo CD's", figure("%.0f MiB", argo.peak))
	return nil
}

func (b *bench) reportCommits(work string, flotilla, argo, floor series) {
	speedUp := func(s series) float64 { return argo.delivered.median().Seconds() / s.delivered.median().Seconds() }
	b.report.ratio(work+", against Argo CD", flotilla.delivered, argo.delivered, 0.1)
	b.report.note("that is", figure("%.1f times as fast", speedUp(flotilla)))
	b.report.note("the floor", fmt.Sprintf("%s: %.1f times as fast", floor.delivered, speedUp(floor)))
	b.report.otherCost(work+": Argo CD, as SERVER", cpuOnly(argo.cost()))
	b.report.cost(work+": Flotilla", flotilla.cost())
	b.report.otherCost(work+": the floor", cpuOnly(floor.cost()))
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
	files := b.applicationFiles("warm-up", 1, configMapKind)
	commit, err := repository.Commit("Begin", files)
	if err != nil {
		return err
	}
	err = b.each(ctx, b.applications, func(ctx context.Context, i int) error {
		application := applicationName(i)
		for _, cluster := range append([]*fleet.Cluster{b.fleet.Host}, b.fleet.Members...) {
			if err := createNamespace(ctx, cluster, namespaceOf(tool, application)); err != nil {
				return err
			}
		}
		return tool.follow(ctx, namespaceOf(tool, application), repository.URL, application)
	})
	if err != nil {
		return err
	}
	if err := tool.announce(ctx, files); err != nil {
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
		usedBefore := cpuWithChildren(tool.pids())
		began := time.Now()
		if err := tool.announce(ctx, files); err != nil {
			return err
		}
		last, err := arrived.wait(ctx)
		if err != nil {
			return err
		}
		s.delivered = append(s.delivered, last.Sub(began))
		progress("  %s: %d deliveries in %s", tool.name(), deliveries, times{last.Sub(began)})
		err = tool.awaitCommit(ctx, commit)
		toolCPU = cpuWithChildren(tool.pids()) - usedBefore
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
