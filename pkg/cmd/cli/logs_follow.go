package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// podInterval is how often --follow looks for new pods, and for members that are back.
	podInterval = 3 * time.Second
	// maxFollowed leaves a user half of the logs that the server lets them have open.
	maxFollowed = 50
)

// follow gives each member a loop of its own, so that one that is slow delays no other.
func (l *logsVerb) follow(ctx context.Context, members []string) error {
	defer l.reading.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	followed := map[string]context.CancelFunc{}
	// treeSlots limits how many trees are read at once.
	treeSlots := make(chan struct{}, parallelTrees)
	atStart := members
	// The Bundle is watched, because it may gain and lose members meanwhile.
	err := l.hub.Follow(ctx, l.bundle, func(b *v1alpha1.Bundle) bool {
		if len(l.members) == 0 {
			members = placedOn(b)
		}
		for _, member := range members {
			if followed[member] != nil {
				continue
			}
			memberCtx, end := context.WithCancel(ctx)
			followed[member] = end
			isNew := !slices.Contains(atStart, member)
			l.reading.Go(func() { l.followMember(memberCtx, member, treeSlots, isNew) })
		}
		for member, end := range followed {
			if _, stays := slices.BinarySearch(members, member); !stays {
				end()
				delete(followed, member)
			}
		}
		return false
	}, l.stillWaiting)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// followMember looks for logs to open in one member, again and again until the context ends.
//
// --tail and --since are meant only for the pods that were there at the start. So any pod that turns up is new if its
// member is new, or once all pods of the member have been seen.
func (l *logsVerb) followMember(ctx context.Context, member string, treeSlots chan struct{}, memberIsNew bool) {
	podsAreNew := memberIsNew
	look := func(ctx context.Context) {
		sawAll := l.takeUpPods(ctx, member, treeSlots, podsAreNew)
		if sawAll {
			podsAreNew = true
		}
	}
	wait.JitterUntilWithContext(ctx, look, podInterval, 0.5, true)
}

// takeUpPods opens the logs of a member that are not open, and have more to give.
// It reports whether it saw all of the member's pods.
func (l *logsVerb) takeUpPods(ctx context.Context, member string, treeSlots chan struct{}, podsAreNew bool) bool {
	treeSlots <- struct{}{}
	tree, err := l.hub.Tree(ctx, l.bundle, member)
	<-treeSlots
	if err != nil {
		l.warnUnlessStopped(ctx, member, err)
		return false
	}
	l.warnOfTree(tree)
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, state := range l.containersIn(tree) {
		p := l.streams[c]
		if p == nil {
			p = &progress{isNew: podsAreNew}
			l.streams[c] = p
		}
		// A log that has ended is opened again if its container still runs, as after a restart of its node.
		finished := !state.Running && p.endedAt != nil && *p.endedAt == state.Restarts
		if p.open || finished {
			continue
		}
		if l.open >= maxFollowed {
			l.warn("only %d containers are followed; choose with --member, --pod or --container", maxFollowed)
			continue
		}
		p.open = true
		p.endedAt = nil
		l.open++
		l.reading.Go(func() { l.followContainer(ctx, member, c, p, state.Restarts) })
	}
	return len(tree.Warnings) == 0
}

// followContainer prints a log until it ends or breaks off, and then records that it is closed.
func (l *logsVerb) followContainer(ctx context.Context, member string, c container, p *progress, restarts int32) {
	err := l.print(ctx, c, p)
	l.mu.Lock()
	defer l.mu.Unlock()
	p.open = false
	l.open--
	if err != nil {
		l.warnUnlessStopped(ctx, member, fmt.Errorf("%w; trying again", err))
		return
	}
	p.endedAt = &restarts
}
