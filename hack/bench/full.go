package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/hack/test/etcddata"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	fullNamespace = "full"
	// fullBundles, each with a revision, take 2 GiB.
	fullBundles = 1024
)

// rowFull starts the server on a store that one namespace has filled, and empties that namespace.
func (b *bench) rowFull(ctx context.Context) error {
	if err := createNamespace(ctx, b.fleet.Host, fullNamespace); err != nil {
		return err
	}
	if err := etcddata.Edit(ctx, b.fleet.Server, func(data etcddata.Data) error { return fill(ctx, data) }); err != nil {
		return err
	}
	began := time.Now()
	if err := b.fleet.Server.Start(ctx); err != nil {
		return err
	}
	serving := time.Since(began)
	refusal := b.createBundles(ctx, b.newBatch(1, 1, b.realMembers()))
	if refusal == nil {
		return fmt.Errorf("a store with %d MiB in it took another Bundle", 2*fullBundles)
	}
	progress("  %v", refusal)
	// That is what `kubectl delete bundles --all` does.
	for i := range fullBundles {
		if err := b.api.Bundles(fullNamespace).Delete(ctx, fmt.Sprint("full-", i), metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	if err := b.awaitEmpty(ctx, fullNamespace); err != nil {
		return err
	}
	err := until(ctx, time.Second, func() (string, error) {
		if _, err := b.deliver(ctx, b.newBatch(1, 1, b.realMembers()), b.createBundles); err != nil {
			return err.Error(), nil
		}
		return "", nil
	})
	if err != nil {
		return err
	}
	metrics, err := b.fleet.Server.Metrics(ctx)
	if err != nil {
		return err
	}
	// The heap never gives back the addresses that it has used, so this is its peak.
	peak := metrics.Sum("go_memstats_heap_sys_bytes") / (1 << 20)
	b.report.limit("server's peak heap, recovering from 2 GiB of 1 MiB values", peak, 1024, "%.0f MiB")
	b.report.took("serving after", serving)
	b.report.took("emptied, and delivering again, after", time.Since(began))
	return b.clear(ctx)
}

// fill stores Bundles that do not compress, and raises the alarm with which etcd refuses all writes.
func fill(ctx context.Context, data etcddata.Data) error {
	random := rand.NewChaCha8([32]byte{})
	value := make([]byte, 1<<20-16<<10)
	for i := range fullBundles {
		_, _ = random.Read(value) // It never fails.
		bundle := &v1alpha1.Bundle{
			ObjectMeta: metav1.ObjectMeta{Namespace: fullNamespace, Name: fmt.Sprint("full-", i)},
		}
		bundle.Spec.Placement.Clusters = []string{"nowhere"}
		configMap := fmt.Appendf(nil,
			`{"apiVersion":"v1","data":{"value":%q},"kind":"ConfigMap","metadata":{"name":%q}}`,
			base64.StdEncoding.EncodeToString(value), bundle.Name)
		bundle.Spec.Resources = []runtime.RawExtension{{Raw: configMap}}
		if err := data.Store(ctx, bundle); err != nil {
			return err
		}
		revision := &v1alpha1.BundleRevision{Revision: 1, Content: bundle.Spec.Content, ObjectMeta: metav1.ObjectMeta{
			Namespace: fullNamespace, Name: history.Name(bundle.Name, 1),
			Labels: map[string]string{v1alpha1.LabelBundle: bundle.Name, v1alpha1.LabelBundleUID: string(bundle.UID)},
		}}
		if err := data.Store(ctx, revision); err != nil {
			return err
		}
	}
	return data.RaiseAlarm(ctx)
}
