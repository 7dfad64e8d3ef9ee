package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const rendersMetric = "flotilla_chart_renders_total"

// generatedChart has a dozen ConfigMaps and no draws.
var generatedChart = charttest.Of(`{{ range until 12 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $.Release.Name }}-{{ . }}}
data: {value: {{ quote $.Values.value }}}
{{ end }}`)

// drawingChart has to be rendered for each member.
var drawingChart = charttest.Of(`apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {password: {{ randBytes 16 }}}`)

func values(format string, arguments ...any) *v1alpha1.Values {
	return &v1alpha1.Values{Raw: fmt.Appendf(nil, format, arguments...)}
}

// deliverChart returns the time until a new ClusterBundle says Applied. The chart's name is also that of the Bundle.
func (b *bench) deliverChart(ctx context.Context, chart v1alpha1.Chart, to v1alpha1.Placement) (time.Duration, error) {
	bundles := b.api.ClusterBundles()
	began := time.Now()
	created, err := bundles.Create(ctx, &v1alpha1.ClusterBundle{
		ObjectMeta: metav1.ObjectMeta{Name: chart.Name},
		Spec: v1alpha1.BundleSpec{
			Placement: to,
			Content:   v1alpha1.Content{DefaultNamespace: namespace, Charts: []v1alpha1.Chart{chart}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return 0, err
	}
	changes, err := bundles.Watch(ctx, metav1.SingleObject(created.ObjectMeta))
	if err != nil {
		return 0, err
	}
	defer changes.Stop()
	for event := range changes.ResultChan() {
		bundle, ok := event.Object.(*v1alpha1.ClusterBundle)
		switch {
		case ok && meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionApplied):
			return time.Since(began), nil
		case ok && meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionStalled):
			return 0, errors.New(meta.FindStatusCondition(bundle.Status.Conditions, v1alpha1.ConditionStalled).Message)
		}
	}
	return 0, errors.Join(context.Cause(ctx), fmt.Errorf("the watch on %s ended", chart.Name))
}

func (b *bench) removeChart(ctx context.Context, name string) error {
	if err := b.api.ClusterBundles().Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return until(ctx, 200*time.Millisecond, func() (string, error) {
		left, err := b.api.ClusterBundles().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		if err != nil || len(left.Items) == 0 {
			return "", err
		}
		return name + " is still there", nil
	})
}

// helm runs a command in all real members at once, and returns how long that took. folder is for Helm's own files.
func (b *bench) helm(ctx context.Context, folder string, arguments ...string) (time.Duration, error) {
	helm, err := fleet.Tool("helm", "")
	if err != nil {
		return 0, err
	}
	var group errgroup.Group
	began := time.Now()
	for _, member := range b.fleet.Members {
		command := exec.CommandContext(ctx, helm, arguments...)
		command.Env = []string{"HOME=" + folder, "KUBECONFIG=" + member.Kubeconfig, "HELM_NAMESPACE=" + namespace}
		command.Stdin = strings.NewReader(b.chartValues)
		group.Go(func() error {
			if out, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("helm %s: %w: %s", arguments[0], err, out)
			}
			return nil
		})
	}
	err = group.Wait()
	return time.Since(began), err
}

// rowChart gives each release a name of its own, so that the server has rendered none before.
func (b *bench) rowChart(ctx context.Context) (err error) {
	archive := generatedChart
	if b.chart != "" {
		archive, err = os.ReadFile(b.chart)
		if err != nil {
			return fmt.Errorf("-chart: %w", err)
		}
	}
	folder, err := os.MkdirTemp("", "flotilla-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	file := filepath.Join(folder, "chart.tgz")
	if err := os.WriteFile(file, archive, 0o600); err != nil {
		return err
	}
	helm := make(times, b.repeats)
	flotilla := make(times, b.repeats)
	for i := range b.repeats {
		name := fmt.Sprint("release-", i)
		if _, err := b.measure(ctx, func() (err error) {
			helm[i], err = b.helm(ctx, folder, "install", name, file, "--values=-", "--no-hooks")
			return err
		}); err != nil {
			return err
		}
		if _, err := b.helm(ctx, folder, "uninstall", name, "--no-hooks", "--wait"); err != nil {
			return err
		}
		c, err := b.measure(ctx, func() (err error) {
			chart := v1alpha1.Chart{Name: name, Archive: archive, Values: values("%s", b.chartValues)}
			flotilla[i], err = b.deliverChart(ctx, chart, b.realMembers().placement)
			return err
		})
		if err != nil {
			return err
		}
		b.report.cost("chart: "+name, c)
		if err := b.removeChart(ctx, name); err != nil {
			return err
		}
	}
	b.report.ratio("a chart until Applied, against helm install in each member", flotilla, helm, 1)
	return nil
}

func (b *bench) renders(ctx context.Context) (float64, error) {
	metrics, err := b.fleet.Server.Metrics(ctx)
	return metrics.Sum(rendersMetric), err
}

// scaleChart delivers a chart that members share renders of and one that they cannot, and then restarts the server.
func (b *bench) scaleChart(ctx context.Context) error {
	pool := b.pools[scalePool]
	everywhere := inPool(scalePool, b.members).placement
	everywhere.Count = nil
	shared := v1alpha1.Chart{Name: "shared", Archive: generatedChart}
	for i := range 3 {
		entry := v1alpha1.MemberValues{Name: fmt.Sprint("third-", i), Values: values(`{"value":%d}`, i)}
		for m := i; m < b.members; m += 3 {
			entry.Clusters = append(entry.Clusters, pool.Members[m].Name)
		}
		shared.MemberValues = append(shared.MemberValues, entry)
	}
	before, err := b.renders(ctx)
	if err != nil {
		return err
	}
	took, err := b.deliverChart(ctx, shared, everywhere)
	if err != nil {
		return err
	}
	after, err := b.renders(ctx)
	if err != nil {
		return err
	}
	b.report.limit(
		fmt.Sprintf("renders of a chart with three sets of values for %d members", b.members), after-before, 5, "%.0f",
	)
	b.report.took("until Applied", took)
	took, err = b.deliverChart(ctx, v1alpha1.Chart{Name: "drawing", Archive: drawingChart}, everywhere)
	if err != nil {
		return err
	}
	b.report.took("a chart that draws a password for each, until Applied", took)
	return b.restartWithCharts(ctx)
}

// restartWithCharts times new Bundles while the chart that draws is being rendered again for every member.
func (b *bench) restartWithCharts(ctx context.Context) error {
	if err := b.fleet.Server.Stop(); err != nil {
		return err
	}
	began := time.Now()
	if err := b.fleet.Server.Start(ctx); err != nil {
		return err
	}
	awaitRenders := func(count int) error {
		return until(ctx, 250*time.Millisecond, func() (string, error) {
			renders, err := b.renders(ctx)
			if err != nil || int(renders) >= count {
				return "", err
			}
			return "charts are being rendered again", nil
		})
	}
	if err := awaitRenders(b.members / 10); err != nil {
		return err
	}
	var plain times
	to := inPool(scalePool, b.count)
	if err := b.single(ctx, &plain, to, b.createBundles); err != nil {
		return err
	}
	took, err := b.deliverChart(ctx, v1alpha1.Chart{Name: "later", Archive: generatedChart}, to.placement)
	if err != nil {
		return err
	}
	b.report.limit("a new Bundle during the renders after a restart", plain[0].Seconds(), 2, "%.2f s")
	b.report.took("a new chart meanwhile, until Applied", took)
	err = awaitRenders(b.members)
	if err == nil {
		b.report.took("all are rendered again after", time.Since(began))
	}
	return err
}
