package bundle

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/dispatch"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan"
)

const (
	askTimeout = 8 * time.Second
	// answerLife outlasts askTimeout, so that a decision can have all its answers at once.
	answerLife = 10 * time.Second
)

// answers asks members questions in the background, so that no worker ever waits for one.
type answers struct {
	dispatcher *dispatch.Dispatcher
	answered   func(manifest.Owner)

	mu     sync.Mutex
	paths  map[question]*inquiry[manifest.Pointer]
	usages map[question]*inquiry[*placement.Usage]
}

type question struct {
	member string
	kind   schema.GroupKind
}

type answer[T any] struct {
	value T
	err   error
}

type inquiry[T any] struct {
	answer[T]
	// at is when the answer came. Until then, waiting are the Bundles that asked.
	at      time.Time
	waiting []manifest.Owner
}

func (i *inquiry[T]) expired() bool { return !i.at.IsZero() && time.Since(i.at) > answerLife }

func newAnswers(dispatcher *dispatch.Dispatcher, answered func(manifest.Owner)) *answers {
	return &answers{
		dispatcher: dispatcher, answered: answered,
		paths: map[question]*inquiry[manifest.Pointer]{}, usages: map[question]*inquiry[*placement.Usage]{},
	}
}

func (a *answers) scalePath(owner manifest.Owner, name string, kind schema.GroupKind) (manifest.Pointer, error) {
	return ask(a, a.paths, owner, question{name, kind}, func(ctx context.Context, cluster *member.Cluster) (manifest.Pointer, error) {
		return cluster.ScalePath(ctx, kind)
	})
}

func (a *answers) usage(owner manifest.Owner, name string) (*placement.Usage, error) {
	return ask(a, a.usages, owner, question{member: name}, func(ctx context.Context, cluster *member.Cluster) (*placement.Usage, error) {
		return cluster.Usage(ctx)
	})
}

// ask returns a recent answer, or else plan.ErrUndecided; the Bundle is then told when there is one.
func ask[T any](a *answers, inquiries map[question]*inquiry[T], owner manifest.Owner, q question,
	fetch func(context.Context, *member.Cluster) (T, error),
) (none T, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := inquiries[q]
	if i == nil || i.expired() {
		cluster := a.dispatcher.Cluster(q.member)
		if cluster == nil {
			return none, plan.ErrUndecided
		}
		maps.DeleteFunc(inquiries, func(_ question, i *inquiry[T]) bool { return i.expired() })
		i = &inquiry[T]{}
		inquiries[q] = i
		go func() {
			ctx, cancel := context.WithTimeout(cluster.Context(), askTimeout)
			defer cancel()
			value, err := fetch(ctx, cluster)
			a.mu.Lock()
			waiting := i.waiting
			i.value, i.err, i.at, i.waiting = value, err, time.Now(), nil
			a.mu.Unlock()
			for _, owner := range waiting {
				a.answered(owner)
			}
		}()
	}
	if i.at.IsZero() {
		i.waiting = append(i.waiting, owner)
		return none, plan.ErrUndecided
	}
	return i.value, i.err
}
