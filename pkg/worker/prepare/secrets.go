package prepare

import (
	"errors"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
)

// withoutSecrets returns what may be said of an error about the objects that charts rendered. If those depend on
// something secret, it is the error that the same objects give with stand-ins.
func (r *Rendering) withoutSecrets(meter *budget.Meter, cause error) error {
	if meter.Err() != nil {
		return meter.Err()
	}
	var documents []chart.Document
	for _, output := range r.outputs {
		documents = append(documents, output.Documents...)
	}
	dependsOnSecret := func(d chart.Document) bool { return len(d.Origin.Confidential)+len(d.Origin.Withheld) > 0 }
	if !slices.ContainsFunc(documents, dependsOnSecret) {
		return cause
	}
	objects, err := r.Shown(meter)
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(slices.Clone(objects), func(o *manifest.Object) bool { return o.Hook() != nil })
	if i, err := manifest.CheckOrder(objects); err != nil {
		return &template.Error{ID: objects[i].ID, Err: err}
	}
	return errors.New("what its charts render is not valid; " + release.Withheld)
}
