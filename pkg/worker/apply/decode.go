package apply

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// A decoded object can take tens of megabytes, and a sync works on many at once. So each is decoded
// under a meter, which is closed before the next request: a slow member must not keep a namespace's turn.

// pathsPerPass is how many ignored paths take as long to try on an object as decoding it does.
const pathsPerPass = 16

func (s *syncer) newMeter() *budget.Meter {
	if s.NewMeter == nil {
		return nil
	}
	return s.NewMeter()
}

// decode returns the content of an object that has its body. The charge covers comparing it with its manifest.
func decode(meter *budget.Meter, t *task, whole *member.Object) (map[string]any, error) {
	if err := meter.Charge(manifest.Weigh(whole.Raw) * (1 + len(t.want.Ignored)/pathsPerPass)); err != nil {
		return nil, err
	}
	return whole.Content()
}

// compare returns how an object that has its body differs from its manifest, and its content.
func compare(meter *budget.Meter, t *task, whole *member.Object) ([]drift.Difference, map[string]any, error) {
	content, err := decode(meter, t, whole)
	if err == nil {
		err = meter.Charge(manifest.Weigh(t.want.Body))
	}
	if err != nil {
		return nil, nil, err
	}
	return drift.Compare(t.want.Content(), content, t.ignored()), content, nil
}

// contentOf returns the content of an object, which it reads if it has to.
func (s *syncer) contentOf(ctx context.Context, t *task, live *member.Object) (map[string]any, error) {
	whole, err := s.withBody(ctx, t, live)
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
