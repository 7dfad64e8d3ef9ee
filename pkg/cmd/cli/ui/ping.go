package ui

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
)

// Together these let the page say within ten seconds that the hub hangs.
const (
	pingInterval = time.Second
	pingTimeout  = 5 * time.Second
)

var errSilent = errors.New("no answer has come for " + pingTimeout.String())

// keepPinging finds out whether the hub still answers, because a watch that hangs looks like a fleet at rest.
func (s *store) keepPinging(ctx context.Context, client *hub.Client) {
	for sleep(ctx, pingInterval) {
		target, found := s.pingTarget()
		if found {
			s.ping(ctx, client, target)
		}
	}
}

// pingTarget returns a collection that the user is not known to be forbidden.
func (s *store) pingTarget() (target hub.Collection, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.collections {
		if c.objects != nil || !c.tried || c.failure != nil {
			return c.Collection, true
		}
	}
	return hub.Collection{}, false
}

func (s *store) ping(ctx context.Context, client *hub.Client, target hub.Collection) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answer := make(chan error, 1)
	go func() { answer <- client.Ping(ctx, target) }()
	select {
	case err := <-answer:
		if apierrors.IsForbidden(err) || apierrors.IsTooManyRequests(err) {
			// A refusal is an answer too.
			err = nil
		}
		s.notePing(err)
	case <-time.After(pingTimeout):
		s.notePing(errSilent)
		cancel()
		// A plugin for credentials that waits for a login takes no notice of the context.
		<-answer
	}
}

// notePing records how a ping has ended. After a failure no watch is trusted, so each collection is out of date
// until it has been listed again.
func (s *store) notePing(err error) {
	s.mu.Lock()
	allIsWell := err == nil && s.silence == nil
	s.mu.Unlock()
	if allIsWell {
		return
	}
	s.update(func() {
		s.silence = err
		for _, c := range s.collections {
			if err != nil && c.stopWatch != nil {
				c.stopWatch(err)
			}
		}
	})
}
