package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/hostile"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	hostileNamespace = "hostile"
	// attackTime is for how long the clients keep sending one input.
	attackTime = 15 * time.Second
)

// siege burdens the server until its context ends, and says what came of it.
type siege func(context.Context) (outcome string, _ error)

// hostility is one part of the row.
type hostility struct {
	name string
	// prepare does what is not to be measured.
	prepare func(context.Context) (siege, error)
}

func (b *bench) hostilities() []hostility {
	var all []hostility
	for _, input := range hostile.Inputs() {
		all = append(all, hostility{input.Name, func(context.Context) (siege, error) { return b.sending(input), nil }})
	}
	return append(all,
		hostility{"165 unread watches", b.leaveWatchesUnread},
		hostility{"a slow repository", b.useSlowRepository},
	)
}

// rowHostile times edits in one namespace while others burden the server, in one way after the other.
func (b *bench) rowHostile(ctx context.Context) error {
	if err := createNamespace(ctx, b.fleet.Host, hostileNamespace); err != nil {
		return err
	}
	if _, err := b.deliver(ctx, makeBatch("victim", "victim", 1, 1, b.realMembers()), b.createBundles); err != nil {
		return err
	}
	for _, h := range b.hostilities() {
		if !b.hostile.MatchString(h.name) {
			continue
		}
		if err := b.measureBeside(ctx, h); err != nil {
			return fmt.Errorf("%s: %w", h.name, err)
		}
	}
	return b.clear(ctx)
}

func (b *bench) measureBeside(ctx context.Context, h hostility) error {
	// A new process has a peak of its own.
	if err := errors.Join(b.fleet.Server.Stop(), b.fleet.Server.Start(ctx)); err != nil {
		return err
	}
	if err := b.editVictim(ctx, new(times)); err != nil {
		return err
	}
	besiege, err := h.prepare(ctx)
	if err != nil {
		return err
	}
	during, stop := context.WithTimeout(ctx, attackTime)
	defer stop()
	var (
		sieging errgroup.Group
		outcome string
		edits   times
	)
	sieging.Go(func() (err error) {
		outcome, err = besiege(during)
		return err
	})
	for err == nil && during.Err() == nil {
		err = b.editVictim(ctx, &edits)
	}
	stop()
	err = errors.Join(err, sieging.Wait())
	began := time.Now()
	if err := errors.Join(err, b.emptyNamespace(ctx, hostileNamespace)); err != nil {
		return err
	}
	b.report.limit("beside "+h.name+": the slowest edit", slices.Max(edits).Seconds(), 1, "%.2f s")
	b.report.limit("  server's peak memory", peakMiB(b.fleet.Server.PID()), 1024, "%.0f MiB")
	b.report.note(fmt.Sprintf("%d edits; %s; all gone after", len(edits), outcome), times{time.Since(began)}.String())
	return nil
}

// sending has all clients send one input.
func (b *bench) sending(input hostile.Input) siege {
	return func(ctx context.Context) (string, error) {
		var clients sync.WaitGroup
		var stored atomic.Int32
		for client := range b.clients {
			clients.Go(func() { b.attack(ctx, input, client, &stored) })
		}
		clients.Wait()
		return fmt.Sprintf("%d Bundles were stored", stored.Load()), nil
	}
}

func (b *bench) editVictim(ctx context.Context, into *times) error {
	b.batches++
	edit := makeBatch(fmt.Sprint("edit", b.batches), "victim", 1, 1, b.realMembers())
	took, err := b.deliver(ctx, edit, b.changeBundles)
	if err != nil {
		return err
	}
	*into = append(*into, took)
	return pause(ctx, gap)
}

// attack creates Bundles until ctx ends. One client in four previews them instead, and another lists them in between.
func (b *bench) attack(ctx context.Context, input hostile.Input, client int, stored *atomic.Int32) {
	requests := b.api.RESTClient()
	for round := 0; ctx.Err() == nil; round++ {
		name := fmt.Sprintf("hostile-%d-%d", client, round)
		post := requests.Post().UseProtobufAsDefault().Namespace(hostileNamespace).Resource("bundles").
			Body(&v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: input.Spec(name)})
		// Most of these are refused, which is the point.
		if client%4 == 0 {
			_ = post.Name(name).SubResource("preview").Do(ctx)
		} else if post.Do(ctx).Error() == nil {
			stored.Add(1)
		}
		if client%4 == 1 {
			_ = requests.Get().UseProtobufAsDefault().Namespace(hostileNamespace).Resource("bundles").Do(ctx)
		}
		_ = pause(ctx, gap)
	}
}

// emptyNamespace deletes a namespace's Bundles, and waits until they and their revisions are gone.
func (b *bench) emptyNamespace(ctx context.Context, name string) error {
	err := until(ctx, time.Second, func() (string, error) {
		err := b.api.Bundles(name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		if apierrors.IsTimeout(err) {
			return err.Error(), nil
		}
		return "", err
	})
	if err != nil {
		return err
	}
	return b.awaitEmpty(ctx, name)
}

func (b *bench) awaitEmpty(ctx context.Context, name string) error {
	return until(ctx, time.Second, func() (string, error) {
		left, err := b.api.Bundles(name).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil || len(left.Items) > 0 {
			return "Bundles are left", err
		}
		revisions, err := b.api.BundleRevisions(name).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil || len(revisions.Items) > 0 {
			return "revisions are left", err
		}
		return "", nil
	})
}
