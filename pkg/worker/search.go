package worker

import (
	"maps"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	// searchRate is how many members begin their search each second. A search takes about 60 lists.
	searchRate = 50
	// A search that fails is tried again after firstSearchRetry, and after twice as long each further time.
	firstSearchRetry = time.Second
	lastSearchRetry  = 5 * time.Minute
)

// search is how far the present connection has been searched for strays.
type search struct {
	running, complete bool
	// done are the kinds that need not be searched again. It belongs to the search that is running.
	done    sets.Set[schema.GroupKind]
	failure string
	backoff time.Duration
	// notBefore is until when the member has asked to be left alone.
	notBefore time.Time

	// urgent has the kinds that a decision waits for, and is true of those that are being listed.
	urgent map[schema.GroupKind]bool
	// tried has the urgent kinds that have been listed, each with its failure or "".
	tried map[schema.GroupKind]string
}

// startSearches lets members begin their search one after the other, when nothing more urgent is going on.
func (d *Dispatcher) startSearches() {
	limiter := rate.NewLimiter(searchRate, searchRate/10)
	for {
		w, closed := d.searches.Get()
		if closed || limiter.Wait(d.life) != nil {
			return
		}
		d.Yield(d.life)
		d.searches.Done(w)
		go w.searchAll()
	}
}

func (w *worker) startSearch() {
	w.dispatcher.searches.Add(w)
	w.searchNow(nil)
}

// searchAll searches the kinds that are left, and has itself called again if some fail. It takes the lock.
func (w *worker) searchAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	cluster, s := w.cluster, &w.search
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
	switch {
	case w.cluster != cluster:
		return
	case err == nil:
		*s = search{complete: true}
	default:
		s.running, s.failure, s.backoff = false, message.Shorten(err.Error()), min(max(2*s.backoff, firstSearchRetry), lastSearchRetry)
		s.noteDelay(err)
		w.dispatcher.searches.AddAfter(w, max(s.backoff, time.Until(s.notBefore)))
	}
	w.reportSearch()
}

// searchNow lists some kinds at once, or as soon as the member is connected.
func (w *worker) searchNow(kinds []schema.GroupKind) {
	s := &w.search
	if s.complete {
		return
	}
	for _, kind := range kinds {
		if failure, tried := s.tried[kind]; (!tried || failure != "") && !s.urgent[kind] {
			if s.urgent == nil {
				s.urgent, s.tried = map[schema.GroupKind]bool{}, map[schema.GroupKind]string{}
			}
			s.urgent[kind] = false
			w.connectNow()
		}
	}
	for kind, listing := range s.urgent {
		if cluster := w.cluster; w.active && !listing && time.Now().After(s.notBefore) {
			s.urgent[kind] = true
			w.dispatcher.changes.run(func() { w.searchKind(cluster, kind) })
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
	if s.tried[kind] = ""; err != nil {
		s.tried[kind] = message.Shorten(err.Error())
		s.noteDelay(err)
	}
	w.reportSearch()
}

// noteDelay honours the Retry-After of an answer, up to lastSearchRetry.
func (s *search) noteDelay(err error) {
	if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
		s.notBefore = time.Now().Add(min(time.Duration(seconds)*time.Second, lastSearchRetry))
	}
}

func (w *worker) reportSearch() {
	w.dispatcher.report(assignment.Searched{
		Member: w.name, UID: w.settings.UID, Complete: w.search.complete, Failure: w.search.failure, Kinds: maps.Clone(w.search.tried),
	})
}
