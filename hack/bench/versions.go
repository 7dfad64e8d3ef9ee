package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	followedImages  = 20
	listingInterval = 10 * time.Second
	// idleIntervals is for how many intervals the row versions counts listings and writes.
	idleIntervals = 3
)

// rowVersions has many Bundles follow a few images. It counts what that costs at rest, and times one new tag.
func (b *bench) rowVersions(ctx context.Context) error {
	registry, err := b.fleet.StartRegistry(ctx)
	if err != nil {
		return err
	}
	defer registry.Stop()
	if err := b.followImages(ctx, registry); err != nil {
		return err
	}
	if err := b.countListings(ctx); err != nil {
		return err
	}
	if _, err := sources.PushImage(ctx, registry, imageName(0), "1.1.0", "second"); err != nil {
		return err
	}
	began := time.Now()
	if err := b.refresh(ctx, namespace, followerName(0)); err != nil {
		return err
	}
	if err := b.awaitVersion(ctx, registry.Address+"/"+imageName(0), "1.1.0"); err != nil {
		return err
	}
	b.report.took("a new tag, from refresh until its Bundles say Ready", time.Since(began))
	return b.clear(ctx)
}

func imageName(i int) string { return fmt.Sprint("bench/image-", i%followedImages) }

func followerName(i int) string { return fmt.Sprint("follower-", i) }

func (b *bench) followImages(ctx context.Context, registry *fleet.Registry) error {
	if err := b.offerRegistry(ctx, registry); err != nil {
		return err
	}
	for i := range followedImages {
		if _, err := sources.PushImage(ctx, registry, imageName(i), "1.0.0", "first"); err != nil {
			return err
		}
	}
	err := b.each(ctx, b.objects, func(ctx context.Context, i int) error {
		const configMap = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"image":%q}}`
		image := registry.Address + "/" + imageName(i)
		bundle := &v1alpha1.Bundle{}
		bundle.Name = followerName(i)
		bundle.Labels = map[string]string{batchLabel: b.report.row}
		bundle.Spec.Placement = b.realMembers().placement
		bundle.Spec.Resources = []runtime.RawExtension{{Raw: fmt.Appendf(nil, configMap, bundle.Name, image)}}
		bundle.Spec.Images = []v1alpha1.Image{{Name: image, Version: "^1", Paths: []string{"/data/image"}}}
		bundle.Spec.Follow = &v1alpha1.FollowPolicy{Interval: &metav1.Duration{Duration: listingInterval}}
		_, err := b.api.Bundles(namespace).Create(ctx, bundle, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	return b.awaitVersion(ctx, "", "")
}

func (b *bench) offerRegistry(ctx context.Context, registry *fleet.Registry) error {
	data, dataErr := sources.RegistrySecret(registry)
	named := metav1.ObjectMeta{Name: b.report.row}
	secret := &corev1.Secret{ObjectMeta: named, Data: data}
	_, secretErr := b.fleet.Host.Client.CoreV1().Secrets(fleet.Namespace).Create(ctx, secret, metav1.CreateOptions{})
	_, err := b.api.Integrations().Create(ctx, &v1alpha1.Integration{ObjectMeta: named, Spec: v1alpha1.IntegrationSpec{
		Type: v1alpha1.IntegrationRegistry, URL: "oci://" + registry.Address,
		SecretRef: &v1alpha1.SecretReference{Name: named.Name}, NamespaceSelector: &metav1.LabelSelector{},
	}}, metav1.CreateOptions{})
	return errors.Join(dataErr, secretErr, err)
}

// awaitVersion returns once all Bundles of the row are Ready, and those that follow an image have a version of it.
func (b *bench) awaitVersion(ctx context.Context, image, version string) error {
	return until(ctx, 250*time.Millisecond, func() (string, error) {
		list, err := b.api.Bundles("").List(ctx, metav1.ListOptions{LabelSelector: batchLabel + "=" + b.report.row})
		if err != nil {
			return "", err
		}
		for _, bundle := range list.Items {
			status := &bundle.Status
			follows := bundle.Spec.Images[0].Name == image
			if !ready(bundle.Generation, status) || (follows && status.Versions[0].Version != version) {
				return fmt.Sprintf("%s is not Ready at its version: %v", bundle.Name, status.Conditions), nil
			}
		}
		return "", nil
	})
}

func (b *bench) countListings(ctx context.Context) error {
	var listings float64
	c, err := b.measure(ctx, func() error {
		before, beforeErr := b.fleet.Server.Metrics(ctx)
		pauseErr := pause(ctx, idleIntervals*listingInterval)
		after, afterErr := b.fleet.Server.Metrics(ctx)
		listings = after.Sum("flotilla_source_polls_total") - before.Sum("flotilla_source_polls_total")
		return errors.Join(beforeErr, pauseErr, afterErr)
	})
	if err != nil {
		return err
	}
	work := fmt.Sprintf("listings in each interval, for %d Bundles that follow %d images", b.objects, followedImages)
	b.report.limit(work, listings/idleIntervals, followedImages, "%.0f")
	b.report.limit("hub and member writes meanwhile", c.hubWrites+c.memberWrites, 0, "%.0f")
	b.report.cost("versions: at rest", c)
	return nil
}
