package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/cmd/agent"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/access"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// rowAgents lets bursts by kubeconfigs and through agents take turns. The agents run throughout.
func (b *bench) rowAgents(ctx context.Context) error {
	var direct, called series
	peak := 0.0
	agents := map[*fleet.Agent]bool{}
	byAgent := func(ctx context.Context, member *fleet.Cluster) error {
		running, err := b.fleet.JoinByAgent(ctx, member)
		agents[running] = true
		return err
	}
	burst := func(s *series, join func(context.Context, *fleet.Cluster) error) error {
		for _, member := range b.fleet.Members {
			if err := join(ctx, member); err != nil {
				return err
			}
		}
		if err := errors.Join(b.warmUp(ctx), b.awaitSearches(ctx)); err != nil {
			return err
		}
		return b.bundleBurst(ctx, s, b.objects, 1)
	}
	for range b.repeats {
		if err := burst(&called, byAgent); err != nil {
			return err
		}
		if err := burst(&direct, b.fleet.JoinByKubeconfig); err != nil {
			return err
		}
	}
	for running := range agents {
		peak = max(peak, peakMiB(running.PID()))
	}
	b.report.ratio("a burst through agents, against without", called.delivered, direct.delivered, 1.3)
	b.report.limit("an agent's peak memory", peak, 40, "%.0f MiB")
	b.report.cost("agents: without", direct.cost())
	b.report.cost("agents: with, their own CPU aside", called.cost())
	return nil
}

// scaleAgents moves every member to an agent in this process, and restarts the server.
func (b *bench) scaleAgents(ctx context.Context) error {
	pool := b.pools[scalePool]
	err := b.each(ctx, len(pool.Members), func(_ context.Context, i int) error {
		member := pool.Members[i]
		kubeconfig, err := member.Kubeconfig()
		if err != nil {
			return err
		}
		api, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
		if err != nil {
			return err
		}
		described, err := b.fleet.DescribeAgent(ctx, member.Name)
		if err == nil {
			err = described.Install(ctx, api)
		}
		if err != nil {
			return err
		}
		options := agent.Options{
			Member:    member.Name,
			API:       api,
			Namespace: access.Namespace,
			Secret:    described.SecretName(),
			Log:       slog.New(slog.DiscardHandler),
		}
		go agent.Run(ctx, options) //nolint:errcheck // It fails only for a kubeconfig that has just been used.
		patch := []byte(`{"spec":{"agent":{},"kubeconfigSecretRef":null}}`)
		_, err = b.api.MemberClusters().Patch(ctx, member.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	err = errors.Join(err, b.awaitTunnels(ctx), b.awaitMembers(ctx, v1alpha1.ConditionReady), b.awaitSearches(ctx))
	if err != nil {
		return err
	}
	var back time.Duration
	began := time.Now()
	before := pool.Writes.Load()
	took, c, err := b.restart(ctx, b.bundles, len(b.arrivals.members()), func() error {
		defer func() { back = time.Since(began) }()
		return b.awaitTunnels(ctx)
	})
	if err != nil {
		return err
	}
	b.report.limit(fmt.Sprintf("%d agents back, from stopping the server", b.members), back.Seconds(), 60, "%.1f s")
	b.report.took("resynchronised through them, from its start", took)
	b.report.limit("hub and member writes meanwhile", c.hubWrites+float64(pool.Writes.Load()-before), 0, "%.0f")
	b.report.note("server's peak memory", figure("%.0f MiB", c.peak))
	return nil
}

func (b *bench) awaitTunnels(ctx context.Context) error {
	return until(ctx, 500*time.Millisecond, func() (string, error) {
		metrics, err := b.fleet.Server.Metrics(ctx)
		open := metrics.Sum("flotilla_tunnels")
		if err == nil && open < float64(b.members) {
			return fmt.Sprintf("only %.0f tunnels are open", open), nil
		}
		return "", err
	})
}
