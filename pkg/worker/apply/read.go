package apply

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// A decoded object can take tens of megabytes, and a sync works on many at once. So each is decoded
// under a meter, which is closed before the next request: a slow member must not keep a namespace's turn.

const (
	// pathsPerPass is how many ignored paths take as long to try on an object as decoding it does.
	pathsPerPass = 16
	// attempts is how often a sync tries a write to an object that keeps changing under it.
	attempts = 4
)

// errChanged starts an action again, with the object as it is now.
var errChanged = apierrors.NewConflict(
	schema.GroupResource{}, "", errors.New("the object changed while it was being read"))

// action does something about one state of an object. live is nil if there is no such object.
type action func(ctx context.Context, t *task, live *member.Object) (outcome, error)

// withFreshest acts on what is known of an object. If a precondition shows
// that to be out of date, it reads the object and acts again.
func (s *scope) withFreshest(
	ctx context.Context, t *task, live *member.Object, readFirst bool, act action,
) (result outcome, err error) {
	for attempt := range attempts {
		if readFirst || attempt > 0 {
			live, err = s.read(ctx, t, live)
			if err != nil {
				return outcome{}, err
			}
		}
		result, err = act(ctx, t, live)
		if !stale(err) {
			break
		}
	}
	return result, err
}

// read gets the object from the member, and corrects what was known of it.
func (s *scope) read(ctx context.Context, t *task, known *member.Object) (*member.Object, error) {
	live, err := t.Get(ctx)
	if err != nil {
		return nil, err
	}
	if live != nil {
		s.cluster.Observe(live)
	} else if known != nil {
		s.cluster.Forget(known)
	}
	return live, nil
}

// withBody returns an object with its body, in the version of its manifest.
// That takes a request only if the cached object has lost its body or is of another version.
func (t *task) withBody(ctx context.Context, live *member.Object) (*member.Object, error) {
	if live.Raw != "" && live.Version == t.Resource.Version {
		return live, nil
	}
	whole, err := t.Get(ctx)
	if err != nil {
		return nil, err
	}
	if whole == nil || whole.ResourceVersion != live.ResourceVersion {
		return nil, errChanged
	}
	return whole, nil
}

// contentOf returns the content of an object, which it reads if it has to.
func (s *scope) contentOf(ctx context.Context, t *task, live *member.Object) (map[string]any, error) {
	whole, err := t.withBody(ctx, live)
	if err != nil {
		return nil, err
	}
	meter := s.newMeter()
	defer meter.Close()
	if err := meter.Charge(manifest.Weigh(whole.Raw)); err != nil {
		return nil, err
	}
	return whole.Content()
}

func (s *scope) newMeter() *budget.Meter {
	if s.NewMeter == nil {
		return nil
	}
	return s.NewMeter()
}

// decode returns the content of an object that has its body. The charge covers comparing it with its manifest.
func decode(meter *budget.Meter, t *task, whole *member.Object) (map[string]any, error) {
	passes := 1 + len(t.want.Ignored)/pathsPerPass
	if err := meter.Charge(passes * manifest.Weigh(whole.Raw)); err != nil {
		return nil, err
	}
	return whole.Content()
}

// compare returns how an object that has its body differs from its manifest, and its content.
func compare(meter *budget.Meter, t *task, whole *member.Object) ([]drift.Difference, map[string]any, error) {
	content, err := decode(meter, t, whole)
	if err != nil {
		return nil, nil, err
	}
	if err := meter.Charge(manifest.Weigh(t.want.Body)); err != nil {
		return nil, nil, err
	}
	return drift.Compare(t.want.Content(), content, t.ignored()), content, nil
}
