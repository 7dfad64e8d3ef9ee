package bundle

import (
	"fmt"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// roomRecheck is how soon a Bundle for which its namespace has no room is tried again.
const roomRecheck = 10 * time.Second

// limits bound what the controller keeps for a namespace. These are the amounts that cannot
// be known when a Bundle is written, because they depend on the fleet and on the host.
type limits struct {
	quota.Limits
	turns *budget.Gate
	// templates counts the bytes of compiled revisions.
	templates *budget.Allowance[manifest.Owner]
	// delivered counts each object once for every member that gets it.
	delivered *budget.Allowance[manifest.Owner]
}

func newLimits(l quota.Limits, turns *budget.Gate) *limits {
	return &limits{
		Limits: l, turns: turns,
		templates: budget.NewAllowance[manifest.Owner](l.Decoded),
		delivered: budget.NewAllowance[manifest.Owner](l.DeliveredObjects),
	}
}

func (l *limits) forget(owner manifest.Owner) {
	l.templates.Set(owner.Namespace, owner, 0)
	l.delivered.Set(owner.Namespace, owner, 0)
}

func exceeded(format string, arguments ...any) error {
	return &plan.Problem{Reason: v1alpha1.ReasonLimitExceeded, Message: fmt.Sprintf(format, arguments...)}
}

func (l *limits) noMemory(owner manifest.Owner) error {
	return exceeded("the Bundles of namespace %s would take more than %s of memory; delete or shrink some, or have --namespace-decoded-size raised",
		owner.Namespace, quota.Format(l.Decoded))
}

// holdTemplates takes room for a Bundle's templates, with size bytes for one of them, which may be nil.
func (l *limits) holdTemplates(s *snapshot, one *compiledRevision, size int) error {
	owner := plan.OwnerOf(s.bundle)
	for _, r := range s.compiled {
		if r != one && r.Template != nil {
			size += r.size
		}
	}
	if !l.templates.Set(owner.Namespace, owner, int64(size)) {
		return l.noMemory(owner)
	}
	return nil
}

// holdDeliveries takes room for what the workers will keep for the assignments.
func (l *limits) holdDeliveries(owner manifest.Owner, p *plan.Plan) error {
	inEachMember := make(map[template.Digest]int, len(p.Templates))
	for _, t := range p.Templates {
		inEachMember[t.Digest()] = t.Delivered()
	}
	objects := 0
	for _, a := range p.Assignments {
		objects += inEachMember[a.TemplateDigest]
	}
	if !l.delivered.Set(owner.Namespace, owner, int64(objects)) {
		return exceeded("with this Bundle's %d, namespace %s would have more than %d objects in all members; "+
			"place it on fewer members, or have --namespace-delivered-objects raised", objects, owner.Namespace, l.DeliveredObjects)
	}
	return nil
}

// admitArtifact returns an error unless a Bundle has room for a stored artifact of some size.
func (c *Controller) admitArtifact(owner manifest.Owner, bytes int64) error {
	key := quota.Key{Owner: owner}
	record := c.Usage.Get(key)
	record.Stored += bytes
	return c.Usage.Admit(key, record, true)
}
