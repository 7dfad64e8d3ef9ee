package prepare

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// markWorkloads gives pod templates the mark of restartOnChange, and the checksums that an adoption has kept.
func (r *Rendering) markWorkloads(meter *budget.Meter) error {
	m := &marker{Rendering: r, meter: meter, signed: map[manifest.ID]string{}}
	if r.bound.Restarts() {
		r.RestartsForHeld = sets.New[manifest.ID]()
		m.byID = make(map[manifest.ID]*manifest.Object, len(r.Objects))
		for _, o := range r.Objects {
			m.byID[o.ID] = o
		}
	}
	shared := true
	for i, o := range r.Objects {
		marked, err := m.mark(o)
		if err != nil {
			return &template.Error{ID: o.ID, Err: err}
		}
		if marked != o {
			if shared {
				r.Objects = slices.Clone(r.Objects)
				shared = false
			}
			r.Objects[i] = marked
			r.Bytes += len(marked.Body)
		}
	}
	return nil
}

type marker struct {
	*Rendering
	meter *budget.Meter
	// byID is nil without restartOnChange.
	byID map[manifest.ID]*manifest.Object
	// signed has the signature of each ConfigMap and Secret that was needed so far.
	signed map[manifest.ID]string
}

func (m *marker) mark(workload *manifest.Object) (*manifest.Object, error) {
	var aliases map[string]string
	if workload.Origin != nil {
		aliases = m.Chart(workload.Origin.Chart).State.Aliases
	}
	if m.byID == nil && len(aliases) == 0 || !manifest.Rolls(workload.ID.GroupKind()) {
		return workload, nil
	}
	if err := m.meter.Charge(2 * manifest.Weigh(workload.Body)); err != nil {
		return nil, err
	}
	config, err := m.configMark(workload)
	if err != nil || config == "" && len(aliases) == 0 {
		return workload, err
	}
	return workload.Edit(m.bound.Marks(), func(content map[string]any) {
		annotations := manifest.Map(content, "spec", "template", "metadata", "annotations")
		for key := range annotations {
			if alias := aliases[manifest.Text(annotations, key)]; alias != "" {
				annotations[key] = alias
			}
		}
		if config != "" {
			manifest.PodAnnotations(content)[v1alpha1.AnnotationConfig] = config
		}
	})
}

// configMark returns a text that changes with the data of the Bundle's objects that a workload reads,
// or "" if it reads none.
func (m *marker) configMark(workload *manifest.Object) (string, error) {
	var signatures []byte
	for _, id := range manifest.Configuration(workload.Content(), workload.ID.Namespace) {
		config := m.byID[id]
		if m.isHeld(id, config) {
			m.RestartsForHeld.Insert(workload.ID)
		}
		if config == nil {
			continue
		}
		if config.Wave > workload.Wave {
			return "", fmt.Errorf("restartOnChange would roll it before %s is written, which is in a later wave", id)
		}
		if m.signed[id] == "" {
			if err := m.meter.Charge(len(config.Body)); err != nil {
				return "", err
			}
			m.signed[id] = m.Record.Get().Sign([]byte(gjson.GetBytes(config.Body, "{data,binaryData}").Raw))
		}
		if m.Configuration == nil {
			m.Configuration = map[manifest.ID][]manifest.ID{}
		}
		m.Configuration[workload.ID] = append(m.Configuration[workload.ID], id)
		signatures = append(signatures, m.signed[id]...)
	}
	if signatures == nil {
		return "", nil
	}
	return m.Record.Get().Sign(signatures), nil
}

// isHeld reports whether a ConfigMap or a Secret is as it is only because of a held change in the host.
// config is nil if the Bundle does not have it.
func (m *marker) isHeld(id manifest.ID, config *manifest.Object) bool {
	if config == nil {
		return m.of.Held.MayHaveDropped(id)
	}
	return m.of.Held.Has(config)
}
