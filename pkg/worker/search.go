package worker

import (
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	// searchRate is how many members begin their search each second. A search takes about 60 lists.
	searchRate = 50
	// busySearchPause is how long each search waits while the hub has more urgent work. The pacer lets background
	// work trickle at a rate that suits single writes. At that rate, searches would delay the checks after a restart.
	busySearchPause = 500 * time.Millisecond
	// A search that fails is tried again after firstSearchRetry, and after twice as long each further time.
	firstSearchRetry = time.Second
	lastSearchRetry  = 5 * time.Minute
	// searchFlow is the flow of all searches in the pacer. No namespace can have that name.
	searchFlow = "(searches)"
)

// search is how far the present connection has been searched for strays.
type search struct {
	running, complete bool
	// done are the kinds that need not be searched again. It belongs to the search that is running.
	done    sets.Set[schema.GroupKind]
	failure string
	// notBefore is until when the member has asked to be left alone.
	notBefore time.Time

	// urgent has the kinds that a decision waits for, and is true of those that are being listed.
	urgent map[schema.GroupKind]bool
	// tried has the urgent kinds that have been listed, each with its failure or "".
	tried map[schema.GroupKind]string
}

// startSearches lets members begin their search one after the other, when nothing more urgent is going on.
func (d *Dispatcher) startSearches() {
	limiter := flowcontrol.NewTokenBucketRateLimiterWithClock(searchRate, searchRate/10, d.clock)
	for {
		w, closed := d.searches.Get()
		if closed || d.life.Err() != nil {
			return
		}
		limiter.Accept()
		d.yieldSearch()
		d.searches.Done(w)
		go w.searchAll()
	}
}

// yieldSearch returns when the next search may begin.
func (d *Dispatcher) yieldSearch() {
	if !d.pacer.IsOpen(pacing.Background) {
		select {
		case <-d.clock.After(busySearchPause):
		case <-d.life.Done():
		}
	}
	d.pacer.Wait(d.life, pacing.Background, searchFlow)
}

func (w *worker) startSearch() {
	w.dispatcher.searches.Add(w)
	w.searchNow(nil)
}

// searchAll searches the kinds that are left, and has itself called again if some fail. It takes the lock.
func (w *worker) searchAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	cluster := w.cluster
	s := &w.search
	if !w.active || s.running || s.complete {
		return
	}
	if s.done == nil {
		s.done = sets.New[schema.GroupKind]()
	}
	s.running = true
	done := s.done
	w.mu.Unlock()
	err := cluster.Search(cluster.Context(), done)
	w.mu.Lock()
	if w.cluster != cluster {
		return
	}
	if err == nil {
		w.resetSearch()
		s.complete = true
	} else {
		w.retrySearch(err)
	}
	w.reportSearch()
}

// resetSearch forgets how far the member has been searched, and how often that has failed.
func (w *worker) resetSearch() {
	w.search = search{}
	w.dispatcher.searchBackoff.Forget(w)
}

// retrySearch notes why a search has failed, and has it tried again later.
func (w *worker) retrySearch(err error) {
	now := w.dispatcher.clock.Now()
	w.search.running = false
	w.search.failure = message.Shorten(err.Error())
	w.search.noteDelay(err, now)
	wait := max(w.dispatcher.searchBackoff.When(w), w.search.notBefore.Sub(now))
	w.dispatcher.searches.AddAfter(w, wait)
}

// searchNow lists some kinds at once, or as soon as the member is connected.
func (w *worker) searchNow(kinds []schema.GroupKind) {
	s := &w.search
	if s.complete {
		return
	}
	for _, kind := range kinds {
		failure, tried := s.tried[kind]
		listed := tried && failure == ""
		if listed || s.urgent[kind] {
			continue
		}
		if s.urgent == nil {
			s.urgent = map[schema.GroupKind]bool{}
			s.tried = map[schema.GroupKind]string{}
		}
		s.urgent[kind] = false
		w.connectNow()
	}
	if !w.active || w.dispatcher.clock.Now().Before(s.notBefore) {
		return
	}
	cluster := w.cluster
	for kind, listing := range s.urgent {
		if !listing {
			s.urgent[kind] = true
			w.start(pacing.Change, func() { w.searchKind(cluster, kind) })
		}
	}
}

// searchKind takes the lock.
func (w *worker) searchKind(cluster *member.Cluster, kind schema.GroupKind) {
	err := cluster.SearchKind(cluster.Context(), kind)
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &w.search
	if w.cluster != cluster || s.complete {
		return
	}
	delete(s.urgent, kind)
	s.tried[kind] = ""
	if err != nil {
		s.tried[kind] = message.Shorten(err.Error())
		s.noteDelay(err, w.dispatcher.clock.Now())
	}
	w.reportSearch()
}

// noteDelay honours the Retry-After of an answer, up to lastSearchRetry.
func (s *search) noteDelay(err error, now time.Time) {
	if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
		s.notBefore = now.Add(min(time.Duration(seconds)*time.Second, lastSearchRetry))
	}
}

func (w *worker) reportSearch() {
	w.dispatcher.report(assignment.Searched{
		Member:   w.name,
		UID:      w.settings.UID,
		Complete: w.search.complete,
		Failure:  w.search.failure,
		Kinds:    maps.Clone(w.search.tried),
	})
}
