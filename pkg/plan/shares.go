package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file divides each revision that is in use. division.go divides one of its workloads.

const (
	// maxRecords and maxKinds keep the largest status within what etcd takes beside the largest spec.
	maxRecords = 20000
	maxKinds   = 500

	// remeasureAfter is how soon a division that depends on the members is tried again.
	remeasureAfter = 5 * time.Second
)

var errTooManyKinds = &Problem{
	v1alpha1.ReasonStatusTooLarge, fmt.Sprintf("the inventory would have more than %d kinds; split the Bundle",
		maxKinds),
}

// divide gives each placed member its shares. Each revision is divided among all
// placed members, and a member takes its share of the revision that it runs.
// A member on its way out keeps the shares that it has.
func (d *decision) divide() error {
	kinds := len(d.stored.Inventory.Kinds)
	for _, revision := range d.revisionsInUse() {
		template := revision.Template
		err := d.divideRevision(revision)
		if _, waiting := errors.AsType[*Wait](err); waiting {
			return err
		}
		problem, ok := errors.AsType[*Problem](err)
		if err != nil && !ok {
			problem = &Problem{v1alpha1.ReasonDivisionFailed, message.Shorten(err.Error())}
			d.recheck(d.Now.Add(remeasureAfter))
		}
		if kinds+len(template.Kinds()) > maxKinds && len(mergeKinds(d.stored.Inventory.Kinds, template)) > maxKinds {
			problem = errTooManyKinds
		}
		for _, m := range d.members {
			if m.template.Shared() == template && problem != nil {
				m.template = nil
				m.blocked = problem
				m.entry.Replicas = m.was.Replicas
				m.moved = false
			}
		}
	}
	if err := d.awaitAnswers(); err != nil {
		return err
	}
	d.handOver()
	for i := 0; !d.moves.again && i < len(d.members); i++ {
		d.members[i].offered = d.members[i].entry.Replicas
	}
	return nil
}

// revisionsInUse returns the revisions whose templates members are to have, each template once.
func (d *decision) revisionsInUse() []Revision {
	var revisions []Revision
	for _, m := range d.members {
		isIts := func(r Revision) bool { return r.Template == m.template.Shared() }
		if m.template != nil && !slices.ContainsFunc(revisions, isIts) {
			revisions = append(revisions, d.Revisions[m.entry.Revision])
		}
	}
	return revisions
}

// workloadsOf returns those that the rules divide in a template.
func (d *decision) workloadsOf(
	t *template.Template, scale map[schema.GroupKind]manifest.Pointer,
) ([]placement.Workload, error) {
	if len(d.spec.Replicas) == 0 || d.deleting() {
		return nil, nil
	}
	if known, ok := d.workloads[t]; ok {
		return known, nil
	}
	// Work has counted this, so it needs no meter.
	workloads, err := t.Generic().Workloads(nil, d.spec.Replicas, scale)
	if err != nil {
		return nil, err
	}
	if d.workloads == nil {
		d.workloads = map[*template.Template][]placement.Workload{}
	}
	d.workloads[t] = workloads
	return workloads, nil
}

func (d *decision) divideRevision(revision Revision) error {
	template := revision.Template
	scale, err := d.scalePaths(template.Generic())
	if err != nil {
		return err
	}
	workloads, err := d.workloadsOf(template, scale)
	if err != nil {
		return err
	}
	expiring := 0
	for _, m := range d.members {
		if m.template.Shared() == template {
			expiring = max(expiring, m.template.Expiring())
		}
	}
	if records := (len(workloads) + 2*expiring) * len(d.members); records > maxRecords {
		return &Problem{v1alpha1.ReasonStatusTooLarge, fmt.Sprintf(
			"divided workloads plus twice the Jobs with a TTL, times members, come to %d, "+
				"and status holds at most %d; split the Bundle",
			records, maxRecords)}
	}
	for _, m := range d.members {
		if m.template.Shared() == template {
			m.scale = scale
		}
	}
	if d.spec.Suspend || d.deleting() {
		return nil
	}

	placed := d.placed()
	if err := checkDivisionWork(workloads, len(placed)); err != nil {
		return err
	}
	// The shares of all members lie in one list, member after member.
	shares := make([]v1alpha1.ReplicaShare, len(placed)*len(workloads))
	for _, m := range placed {
		m.gains = false
	}
	clear(d.moves.promised)
	for n, workload := range workloads {
		divided, err := d.divideWorkload(revision, n, workload, placed)
		if err != nil {
			return err
		}
		for i := range placed {
			shares[i*len(workloads)+n] = divided[i]
		}
	}
	for i, m := range placed {
		if m.template.Shared() == template && !m.fixedShares {
			m.entry.Replicas = nil
			if len(workloads) > 0 {
				m.entry.Replicas = slices.Clip(shares[i*len(workloads):][:len(workloads)])
			}
		}
	}
	return nil
}
