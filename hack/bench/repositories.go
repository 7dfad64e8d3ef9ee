package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const slowNamespaces, slowBundlesEach = 4, 2

// useSlowRepository has Bundles of several namespaces fetch from a repository that sends a byte a second.
// Meanwhile it times new charts of another tenant, which come from another repository on the same server.
func (b *bench) useSlowRepository(ctx context.Context) (siege, error) {
	var namespaces []string
	for i := range slowNamespaces {
		namespaces = append(namespaces, fmt.Sprint("slow-", i))
		if err := createNamespace(ctx, b.fleet.Host, namespaces[i]); err != nil {
			return nil, err
		}
	}
	return func(during context.Context) (string, error) {
		repositories := &repositories{}
		server := httptest.NewServer(repositories)
		defer server.Close()
		defer server.CloseClientConnections()
		if err := b.startSlowFetches(ctx, server.URL, namespaces); err != nil {
			return "", err
		}
		err := until(during, gap, func() (string, error) {
			if repositories.slowFetches.Load() < slowNamespaces*slowBundlesEach {
				return "not all slow fetches have begun", nil
			}
			return "", nil
		})
		if err != nil {
			return "", err
		}
		charts, err := b.timeCharts(ctx, during, server.URL)
		if err != nil {
			return "", err
		}
		b.report.limit("beside a slow repository: the slowest new chart", slices.Max(charts).Seconds(), 1, "%.2f s")
		for _, name := range namespaces {
			err = errors.Join(err, b.emptyNamespace(ctx, name))
		}
		err = errors.Join(err, b.api.Integrations().Delete(ctx, "repositories", metav1.DeleteOptions{}))
		return fmt.Sprintf("%d charts; %d slow fetches began", len(charts), repositories.slowFetches.Load()), err
	}, nil
}

func (b *bench) startSlowFetches(ctx context.Context, server string, namespaces []string) error {
	_, err := b.api.Integrations().Create(ctx, &v1alpha1.Integration{
		ObjectMeta: metav1.ObjectMeta{Name: "repositories"},
		Spec: v1alpha1.IntegrationSpec{
			Type: v1alpha1.IntegrationChartRepository, URL: server, NamespaceSelector: &metav1.LabelSelector{},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	for _, name := range namespaces {
		for i := range slowBundlesEach {
			bundle := b.chartBundle(fmt.Sprint("slow-", i), server+"/slow")
			if _, err := b.api.Bundles(name).Create(ctx, bundle, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// timeCharts delivers one new chart after the other, until during ends.
func (b *bench) timeCharts(ctx, during context.Context, server string) (all times, _ error) {
	for len(all) == 0 || pause(during, time.Second) == nil {
		name := fmt.Sprint("fetched-", len(all))
		load := &batch{name: name, configMaps: []configMap{{name: name}}, copies: len(b.fleet.Members)}
		load.bundles = append(load.bundles, b.chartBundle(name, server+"/"+name))
		took, err := b.deliver(ctx, load, b.createBundles)
		if err != nil {
			return nil, err
		}
		all = append(all, took)
	}
	return all, nil
}

func (b *bench) chartBundle(name, repository string) *v1alpha1.Bundle {
	spec := v1alpha1.BundleSpec{Placement: b.realMembers().placement}
	spec.Charts = []v1alpha1.Chart{{Name: name, Repository: repository, Chart: "app", Version: "1.0.0"}}
	return &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

// repositories serves a chart in each folder, but for the folder slow, whose index never ends.
type repositories struct{ slowFetches atomic.Int32 }

func (s *repositories) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	folder, file, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case folder == "slow":
		s.slowFetches.Add(1)
		for r.Context().Err() == nil {
			fmt.Fprint(w, "#")
			_ = http.NewResponseController(w).Flush()
			_ = pause(r.Context(), time.Second)
		}
	case file == "index.yaml":
		fmt.Fprint(w, "entries: {app: [{version: 1.0.0, urls: [app.tgz]}]}")
	default:
		const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s, labels: {%[2]s: %[1]s}}}"
		_, _ = w.Write(charttest.Of(fmt.Sprintf(configMap, folder, batchLabel)))
	}
}
